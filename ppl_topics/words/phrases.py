"""Runs of words that count as one word: finding them, and joining them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence

from ppl_topics.words.splitting import Splitter

_CLAUSE_END = re.compile(r"[,.;:!?()\[\]\"“”/\n，。；：！？、（）]")
_SAMPLE_LETTERS = 10_000_000
_FEWEST_TEXTS = 3
_LEAST_SHARE = 0.001  # of the texts
_LEAST_NPMI = 0.45


def joining(
    pieces: Splitter,
    replacements: Mapping[str, str],
    singular: Callable[[str], str],
    is_word: Callable[[str], bool],
) -> Splitter:
    """A splitter that replaces each listed run of words by one word, or by none if that is empty.

    The longest run wins, and its last word may be singular or plural.
    """
    runs = {}
    longest: dict[str, int] = {}
    for spelling, replacement in replacements.items():
        if words := list(pieces(spelling)):
            runs[(*words[:-1], singular(words[-1]))] = replacement
            longest[words[0]] = max(len(words), longest.get(words[0], 0))
    alone = {run[0]: replacement for run, replacement in runs.items() if len(run) == 1}

    def split_and_join(text: str) -> list[str]:
        words, joined, start = list(pieces(text)), [], 0
        while start < len(words):
            word, found, used = words[start], None, 1
            for length in range(min(longest.get(word, 0), len(words) - start), 1, -1):
                end = start + length - 1
                if (found := runs.get((*words[start:end], singular(words[end])))) is not None:
                    used = length
                    break
            if found is None and alone:
                found = alone.get(singular(word))
            if found or (found is None and is_word(word)):
                joined.append(found or word)
            start += used
        return joined

    return split_and_join


def find_phrases(
    texts: Sequence[str],
    prepare: Callable[[str], str],
    split: Splitter,
    stop_words: Container[str],
    singular: Callable[[str], str],
) -> list[str]:
    """Two or three words that stand together far more often than by chance, as mostly spelled."""
    texts = texts[:: sum(map(len, texts)) // _SAMPLE_LETTERS + 1]
    counts: Counter[tuple[str, ...]] = Counter()
    holding: Counter[tuple[str, ...]] = Counter()
    total = 0
    for text in texts:
        seen = []
        for clause in _CLAUSE_END.split(prepare(text)):
            run: tuple[str, ...] = ()
            for word in split(clause):
                total += 1
                is_content = len(word) > 1 and word not in stop_words and not word.isdigit()
                run = (*run[-2:], word) if is_content else ()
                seen += [run[start:] for start in range(len(run))]
        counts.update(seen)
        holding.update({run for run in seen if len(run) > 1})
    spellings = defaultdict(list)
    for run in counts:
        spellings[(*run[:-1], singular(run[-1]))].append(run)

    def count(run: tuple[str, ...], table: Counter[tuple[str, ...]] = counts) -> int:
        return sum(table[each] for each in spellings.get((*run[:-1], singular(run[-1])), ()))

    def holds_together(pair: tuple[str, ...]) -> bool:
        both, one, other = (count(run) / (total + 1) for run in (pair, pair[:1], pair[1:]))
        return math.log(both / (one * other)) >= _LEAST_NPMI * -math.log(both)

    def is_phrase(run: tuple[str, ...]) -> bool:
        if len(run) == 2:
            return holds_together(run)
        # Three words, if one of their pairs is hardly used without the third.
        pairs = run[:2], run[1:]
        return all(map(holds_together, pairs)) and 2 * count(run) > min(map(count, pairs))

    fewest = max(_FEWEST_TEXTS, _LEAST_SHARE * len(texts))
    common = (run for run in spellings if len(run) > 1 and count(run, holding) >= fewest)
    found = (max(spellings[run], key=counts.__getitem__) for run in common if is_phrase(run))
    return sorted(map(" ".join, found))
