"""What a corpus repeats: phrases, boilerplate sentences, and whole documents."""

import heapq
import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.word_options import Steps

_CLAUSE_END = re.compile(r"[,.;:!?()\[\]\"“”/\n，。；：！？、（）]")
_PHRASE_LETTERS = 10_000_000  # in the sample that phrases are found in
_PHRASE_TEXTS, _PHRASE_SHARE = 3, 0.001  # a phrase is in this many texts, and this share of them
_LEAST_NPMI = 0.45

_SENTENCE_END = re.compile(r"([.!?\n。！？](?:(?<=[.!?])\s+|(?<![.!?])(?![a-z])\s*))")
_NO_LETTERS = re.sub(rb"[^a-z\x80-\xff]", b" ", bytes(range(256)).lower())
_KEY_WORD = re.compile(r"[^\x00-@\[-`{-\x7f]+")  # a run of what `_NO_LETTERS` leaves
_SHORTEST_SENTENCE = 25  # bytes
_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE = 5, 0.005
_OWN_BYTES, _OWN_SHARE = 40, 0.2  # a text with less of its own is a near copy of others

_BANDS, _HASHES_A_BAND = 6, 3
_NEAR_COPY = 0.8  # the Jaccard similarity of two documents' word counts
_PAIRS_AT_ONCE = 20_000


def sample_of(texts: Iterable[str], size: int) -> list[str]:
    """Distinct texts, chosen and ordered by their checksums, so that row order plays no part."""
    checksums = ((zlib.crc32(text.encode(errors="replace")), text) for text in set(texts) if text)
    return [text for _, text in heapq.nsmallest(size, checksums)]


def find_phrases(texts: Sequence[str], steps: Steps) -> list[str]:
    """Two or three words that stand together far more often than by chance, as mostly spelled."""
    texts = sample_of(texts, len(texts) // (sum(map(len, texts)) // _PHRASE_LETTERS + 1) + 1)
    singular, stop_words = steps.singular, steps.stop_words
    counts: Counter[tuple[str, ...]] = Counter()
    holding: Counter[tuple[str, ...]] = Counter()
    total = 0
    for text in texts:
        seen = []
        for clause in _CLAUSE_END.split(steps.prepare(text)):
            run: tuple[str, ...] = ()
            for word in steps.pieces(clause):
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

    fewest = max(_PHRASE_TEXTS, _PHRASE_SHARE * len(texts))
    common = (run for run in spellings if len(run) > 1 and count(run, holding) >= fewest)
    found = (max(spellings[run], key=counts.__getitem__) for run in common if is_phrase(run))
    return sorted(map(" ".join, found))


def _sentence_key(sentence: str) -> bytes:
    """What a sentence shares with its repeats, whatever their case, spacing and years."""
    return b" ".join(sentence.encode(errors="replace").translate(_NO_LETTERS).split())


def find_boilerplate(sample: Sequence[str]) -> list[str]:
    """The sentences that many otherwise different texts hold, commonest first."""
    sentences = [{_sentence_key(s): s for s in _SENTENCE_END.split(text)[::2]} for text in sample]
    fewest = max(_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE * len(sample))
    holding = Counter(key for keys in sentences for key in keys if len(key) >= _SHORTEST_SENTENCE)
    repeated = {key for key, count in holding.items() if count >= fewest}
    found = defaultdict(list)
    for keys in sentences if repeated else ():
        own = sum(map(len, keys.keys() - repeated))
        if own >= max(_OWN_BYTES, _OWN_SHARE * sum(map(len, keys))):
            for key in keys.keys() & repeated:
                found[key].append(" ".join(keys[key].split()).rstrip("."))
    commonest = sorted(found, key=lambda key: (-len(found[key]), -len(key), key))
    return [found[key][0] for key in commonest if len(found[key]) >= fewest]


def boilerplate_note(sentences: list[str], texts: int) -> str:
    quoted = "; ".join(
        f'"{each[:120]}..."' if each[120:] else f'"{each}"' for each in sentences[:3]
    )
    more = f"; and {len(sentences) - 3:,} more" if len(sentences) > 3 else ""
    return (
        f"Left out of {texts:,} texts the sentences that many of them repeat: {quoted}{more}. "
        "keep_boilerplate=True (--keep-boilerplate) keeps them."
    )


def sentence_remover(sentences: Iterable[str]) -> Callable[[str], str]:
    """A function that returns the text itself if it has none of these sentences, or nothing else.

    A sentence is also found after words that lack their full stop.
    """
    by_ending = defaultdict(list)
    for key in sorted(filter(None, map(_sentence_key, sentences)), key=len, reverse=True):
        by_ending[key[-_SHORTEST_SENTENCE:]].append(b" " + key)

    def remove(text: str) -> str:
        parts, changed = _SENTENCE_END.split(text), False
        for place in range(0, len(parts), 2):
            whole = _sentence_key(parts[place])
            for key in by_ending.get(whole[-_SHORTEST_SENTENCE:], ()):
                if (b" " + whole).endswith(key):
                    first = [*_KEY_WORD.finditer(parts[place])][-key.count(b" ")]
                    parts[place], changed = parts[place][: first.start()], True
                    break
        return left if changed and re.search(r"[^\W\d]", left := "".join(parts)) else text

    return remove


def copy_groups(counts: sparse.csr_array) -> np.ndarray:
    """For each document, the first row among its copies and near copies: its own if it has none.

    Near copies share four fifths of their words. MinHash proposes pairs, and each is then checked,
    so the time grows with the size of `counts`, and about one pair in a hundred at the very
    threshold is missed. The groups do not depend on the order of the rows. Documents without words
    are not copies.
    """
    from scipy.sparse.csgraph import connected_components

    rows = np.flatnonzero(np.diff(counts.indptr))
    random = np.random.default_rng(0)
    content = (counts @ random.random(counts.shape[1]))[rows]  # the same for exact copies
    pairs = []
    for _ in range(_BANDS if len(rows) else 0):
        bucket = np.zeros(len(rows), np.uint64)
        for hashes in random.integers(
            2**32, size=(_HASHES_A_BAND, counts.shape[1]), dtype="uint32"
        ):
            least = np.minimum.reduceat(hashes.take(counts.indices), counts.indptr[rows])
            bucket = bucket * np.uint64(0x9E3779B97F4A7C15) + least
        order = np.lexsort((content, bucket))
        same = bucket[order[1:]] == bucket[order[:-1]]
        pairs.append(rows[order[:-1][same]] * counts.shape[0] + rows[order[1:][same]])
    one, other = np.divmod(np.unique(np.concatenate([rows[:0], *pairs])), counts.shape[0])
    lengths, alike = counts.sum(axis=1), np.zeros(len(one), bool)
    for start in range(0, len(one), _PAIRS_AT_ONCE):
        a, b = one[start : start + _PAIRS_AT_ONCE], other[start : start + _PAIRS_AT_ONCE]
        shared = counts[a].minimum(counts[b]).sum(axis=1)
        alike[start : start + len(a)] = shared >= _NEAR_COPY * (lengths[a] + lengths[b] - shared)
    graph = sparse.coo_array((alike[alike], (one[alike], other[alike])), (len(lengths),) * 2)
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def copies_notes(counts: sparse.csr_array, ids: pd.Index) -> list[str]:
    """A sentence that names the largest groups of copies, if there are any."""
    groups = copy_groups(counts)
    sizes = np.bincount(groups)
    if not (repeats := len(groups) - np.count_nonzero(sizes)):
        return []
    named = []
    for group in np.argsort(-sizes, kind="stable")[: min(3, (sizes > 1).sum())]:
        first, second, *more = ids[groups == group]
        named.append(f"{first!r} = {second!r}" + (f" and {len(more):,} more" if more else ""))
    return [
        f"Documents that are copies or near copies of another, and are kept: {repeats:,} "
        f"({'; '.join(named)}{'; ...' * int((sizes > 1).sum() > len(named))})."
    ]
