"""How each topic differs from the one with its number in an earlier fit."""

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.report.summary import Summary

_LEAST_WORDS_KEPT = 0.7  # of the top words
_LEAST_DOCUMENTS_KEPT = 0.7
_MOST_GROWTH, _LEAST_SHIFT = 1.5, 0.01  # of the share, as a factor and in itself


def changes(fit: Summary, earlier: Summary) -> pd.DataFrame:
    """`change` says in words what moved, and is blank for a topic that is much as it was."""
    if earlier.topics != fit.topics:
        raise InputError(f"The earlier fit has {earlier.topics} topics, not {fit.topics}.")
    gained, lost = _words_only_in(fit, earlier), _words_only_in(earlier, fit)
    kept, known = _documents_kept(fit, earlier)
    said = []
    for topic, (now, before) in enumerate(zip(fit.shares, earlier.shares, strict=True)):
        parts = []
        if len(gained[topic]) > round((1 - _LEAST_WORDS_KEPT) * fit.words.shape[1]):
            parts.append(f"has new top words ({', '.join(gained[topic][:5])})")
        if abs(now - before) > _LEAST_SHIFT and max(now, before) > _MOST_GROWTH * min(now, before):
            parts.append(f"{'grew' if now > before else 'shrank'} from {before:.1%} to {now:.1%}")
        if kept[topic] < _LEAST_DOCUMENTS_KEPT:
            parts.append(f"kept {kept[topic]:.0%} of its documents")
        said.append(" and ".join(parts))
    new = np.bincount(fit.main[~known], minlength=fit.topics)[: fit.topics]
    return fit.named(
        {
            "topic": np.arange(fit.topics),
            "changed": [bool(each) for each in said],
            "change": said,
            "share_before": earlier.shares,
            "share": fit.shares,
            "documents_kept": kept,
            "new_documents": new,
            "words_gained": [", ".join(words) for words in gained],
            "words_lost": [", ".join(words) for words in lost],
        }
    )


def sentences(table: pd.DataFrame) -> list[str]:
    changed = table[table["changed"]]
    count = (
        f"{len(changed) or 'None'} of the {len(table)} topics changed much since the earlier fit."
    )
    each = zip(changed["topic"], changed["change"], strict=True)
    return [count, *(f"Topic {topic} {change}." for topic, change in each)]


def _words_only_in(fit: Summary, other: Summary) -> list[list[str]]:
    """Of each topic's top words. One fit may show a word in the singular and one in the plural."""
    columns = other.net.word_positions(fit.words.ravel()).reshape(fit.words.shape)
    rows = zip(fit.words, columns, other.columns(other.words), strict=True)
    return [words[~np.isin(own, theirs)].tolist() for words, own, theirs in rows]


def _documents_kept(fit: Summary, earlier: Summary) -> tuple[np.ndarray, np.ndarray]:
    """The share of its documents in both fits that each topic still leads, and which those are."""
    rows = earlier.net.ids.get_indexer(fit.net.ids)
    known = rows >= 0
    # Ids such as 0, 1, 2 can name other documents now, and those have other lengths.
    lengths = [each.net.counts.sum(axis=1) for each in (fit, earlier)]
    alike = np.isclose(lengths[0], lengths[1][rows], rtol=0.05)
    if (
        fit.net.ids.equals(pd.RangeIndex(len(rows)).astype(str))
        and alike[known].sum() < known.sum() / 2
    ):
        known[:] = False
    before, now = earlier.main[rows[known]], fit.main[known]
    had, has = (np.bincount(x, minlength=fit.topics + 1)[:-1] for x in (before, now[now == before]))
    return has / np.where(had > 0, had, np.nan), known
