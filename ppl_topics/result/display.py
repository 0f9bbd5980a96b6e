"""How a fit shows itself in a terminal and in a notebook."""

from collections.abc import Sequence
from html import escape

from ppl_topics._util.text import printable
from ppl_topics.fitted.state import FittedState
from ppl_topics.result.describing import headline, run_cautions, settings, summary_of
from ppl_topics.summaries.cautions import Caution

_MOST_TOPICS_SHOWN = 50


def _topics(fit: FittedState, most: int) -> list[tuple[int, float, str, str]]:
    """Number, share, the user's own name if there is one, and words."""
    summary = summary_of(fit)
    words, shares, names = summary.words, summary.shares, summary.own_names
    shown = range(min(fit.topics, most))
    return [
        (k, shares[k], f"{names[k]}: " if k in names else "", ", ".join(words[k])) for k in shown
    ]


def as_text(
    fit: FittedState, most: int = _MOST_TOPICS_SHOWN, cautions: Sequence[Caution] | None = None
) -> str:
    lines = [headline(fit), settings(fit)]
    lines += [
        f"{k:>3} {share:>6.1%}  {name}{words}" for k, share, name, words in _topics(fit, most)
    ]
    if fit.topics > most:
        lines.append(f"and {fit.topics - most} more topics")
    lines += map(str, run_cautions(fit) if cautions is None else cautions)
    # A word from a user's tokeniser could hold a terminal's control characters.
    return "\n".join(printable(line, "?") for line in lines)


def as_html(fit: FittedState) -> str:
    topics = _topics(fit, _MOST_TOPICS_SHOWN)
    widest = max(share for _, share, *_ in topics)
    left = 'style="text-align:left;white-space:nowrap"'
    rows = "".join(
        f"<tr><th>{topic}</th><td {left}>"
        f'<span style="display:inline-block;height:.7em;width:{4 * share / widest:.2f}em;'
        f'background:#4c78a8"></span> {share:.1%}</td>'
        f'<td style="text-align:left"><b>{escape(name)}</b>{escape(words)}</td></tr>'
        for topic, share, name, words in topics
    )
    more = fit.topics - len(topics)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(headline(fit))}</b><br>'
        f"{escape(settings(fit))}</p><table><thead><tr><th>topic</th><th {left}>share</th>"
        f"<th {left}>top words</th></tr></thead><tbody>{rows}</tbody></table>"
        + (f"<p>and {more} more topics</p>" if more else "")
        + "".join(f"<p>{escape(str(caution))}</p>" for caution in run_cautions(fit))
        + "</div>"
    )
