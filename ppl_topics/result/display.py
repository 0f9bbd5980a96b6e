"""How a fit shows itself in a terminal and in a notebook."""

from html import escape
from typing import Any

from ppl_topics.fitted.state import FittedState

_MOST_TOPICS_SHOWN = 50


def headline(fit: FittedState) -> str:
    net = fit.net
    links = sum(links.count for links in net.link_sets.values())
    state = "converged" if fit.converged else "interrupted" if fit.interrupted else "not converged"
    steps = max(len(fit.estimate.history) - 1, 0)
    return (
        f"{fit.model_name} by {fit.method.name}: {fit.topics} topics, {len(net):,} documents, "
        f"{len(net.vocabulary):,} words, {links:,} links; {state} after {steps:,} steps"
    )


def settings(fit: FittedState) -> str:
    def short(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key}: {short(item)}" for key, item in value.items()) + "}"
        if isinstance(value, float):
            return f"{value:.4g}"
        if isinstance(value, str | int | None):
            return str(value)
        return getattr(value, "__name__", type(value).__name__)

    return ", ".join(f"{k}={short(v)}" for k, v in {**fit.options, "seed": fit.seed}.items())


def _topics(fit: FittedState, most: int) -> list[tuple[int, float, str]]:
    words, shares = fit.top_words().to_numpy(), fit.prevalence.tolist()
    return [(k, shares[k], ", ".join(words[k])) for k in range(min(fit.topics, most))]


def as_text(fit: FittedState, most: int = _MOST_TOPICS_SHOWN) -> str:
    lines = [headline(fit), settings(fit)]
    lines += [f"{topic:>3} {share:>6.1%}  {words}" for topic, share, words in _topics(fit, most)]
    if fit.topics > most:
        lines.append(f"and {fit.topics - most} more topics")
    # A word from a user's tokeniser could hold a terminal's control characters.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def as_html(fit: FittedState) -> str:
    topics = _topics(fit, _MOST_TOPICS_SHOWN)
    widest = max(share for _, share, _ in topics)
    left = 'style="text-align:left;white-space:nowrap"'
    rows = "".join(
        f"<tr><th>{topic}</th><td {left}>"
        f'<span style="display:inline-block;height:.7em;width:{4 * share / widest:.2f}em;'
        f'background:#4c78a8"></span> {share:.1%}</td>'
        f'<td style="text-align:left">{escape(words)}</td></tr>'
        for topic, share, words in topics
    )
    more = fit.topics - len(topics)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(headline(fit))}</b><br>'
        f"{escape(settings(fit))}</p><table><thead><tr><th>topic</th><th {left}>share</th>"
        f"<th {left}>top words</th></tr></thead><tbody>{rows}</tbody></table>"
        + (f"<p>and {more} more topics</p>" if more else "")
        + "</div>"
    )
