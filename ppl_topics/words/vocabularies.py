"""From the terms that were counted to the vocabulary."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.words.steps import Steps

_ALL_NUMBERS = 0.9  # past this share of the tokens, numbers stand for words


def merged_forms(
    counts: sparse.csr_array, terms: list[str], steps: Steps, keep_numbers: bool
) -> tuple[sparse.csr_array, list[str]]:
    """Without bare numbers, and with the forms of a word under the commonest of them."""
    totals = counts.sum(axis=0)
    phrases = set(steps.replacements.values())
    is_number = [term not in phrases and any(map(str.isdigit, term.split(" "))) for term in terms]
    keep_numbers = keep_numbers or totals[is_number].sum() > _ALL_NUMBERS * totals.sum()
    stopped = set(map(steps.key, steps.own_stop_words))
    shown: dict[str, str] = {}
    merged_into = {}
    for column in np.lexsort(([*map(len, terms)], -totals)).tolist():
        key = steps.key(terms[column])
        if key not in stopped and (keep_numbers or not is_number[column]):
            merged_into[column] = shown.setdefault(key, terms[column])
    words = {word: column for column, word in enumerate(sorted(shown.values()))}
    places = np.array([list(merged_into), [words[w] for w in merged_into.values()]], np.int32)
    ones = np.ones(len(merged_into), counts.dtype)
    return counts @ sparse.csr_array((ones, tuple(places)), (len(terms), len(words))), list(words)


def frequent_enough(counts: sparse.csr_array, options: Mapping[str, Any]) -> np.ndarray:
    """The words within `min_df`, `max_df` and `max_features`, as `CountVectorizer` chooses them."""
    least, most = (
        float(limit) * (1 if isinstance(limit, Integral) else counts.shape[0])
        for limit in (options.get("min_df", 1), options.get("max_df", 1.0))
    )
    holding = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = (holding >= least) & (holding <= most)
    if (room := options.get("max_features")) is not None and kept.sum() > room:
        order = (-counts.sum(axis=0)[kept]).argsort()
        kept[np.flatnonzero(kept)[order[room:]]] = False
    return kept
