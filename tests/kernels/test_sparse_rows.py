import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_topics.kernels.assignments import word_topics
from ppl_topics.kernels.sparse_rows import largest, pruned_product, row_dots

seeds = st.integers(0, 10_000)


def small_counts(rng, rows, columns):
    """Whole numbers, so that there are ties and sums are exact."""
    return rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) < rng.random())


@given(seeds, st.integers(1, 40))
def test_a_pruned_product_keeps_each_rows_largest_entries(seed, most):
    rng = np.random.default_rng(seed)
    left, right = small_counts(rng, 9, 7), small_counts(rng, 7, 30)
    kept = pruned_product(sparse.csr_array(left), sparse.csr_array(right), most).toarray()
    whole = left @ right
    assert ((kept == whole) | (kept == 0)).all()
    assert ((kept > 0).sum(axis=1) <= most).all()
    np.testing.assert_array_equal(np.sort(kept)[:, -most:], np.sort(whole)[:, -most:])


@given(seeds)
def test_row_dots_and_their_largest_terms(seed):
    rng = np.random.default_rng(seed)
    left, right = small_counts(rng, 5, 12), small_counts(rng, 8, 12)
    sources, targets = rng.integers(5, size=30), rng.integers(8, size=30)
    dots, places = row_dots(sparse.csr_array(left), sparse.csr_array(right), sources, targets, 3)
    terms = left[sources] * right[targets]
    np.testing.assert_array_equal(dots, terms.sum(axis=1))
    best = np.argsort(-terms, kind="stable")[:, :3]
    np.testing.assert_array_equal(places, np.where(np.take_along_axis(terms, best, 1), best, -1))


@given(seeds, st.integers(1, 150))
def test_largest_is_a_stable_sort_that_skips_minus_infinity(seed, top):
    rng = np.random.default_rng(seed)
    scores = rng.choice([-np.inf, -1, 0, 1, 2.5], (4, 150))
    _, places = largest(scores, top)
    for row, found in zip(scores, places, strict=True):
        expected = sorted(np.flatnonzero(row > -np.inf), key=lambda column: -row[column])[:top]
        assert found[found >= 0].tolist() == expected


def test_a_fitted_document_is_read_as_if_it_had_been_left_out():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (400, 50))
    counts[0, -1], counts[1:, -1] = 5, 0  # a word of its own, which must not vouch for it
    theta, beta = rng.dirichlet([0.2] * 3, 400), rng.dirichlet([0.3] * 50, 3)
    parts = theta[:, None] * beta.T * (counts / (theta @ beta))[..., None]
    counts = sparse.csr_array(counts)
    fitted = word_topics(counts, parts.sum(axis=0), (theta, beta))[0]
    unseen = word_topics(counts[[0]], parts[1:].sum(axis=0))[0]
    naive = word_topics(counts[[0]], parts.sum(axis=0))[0]
    assert abs(fitted - unseen).max() < 0.01 < abs(naive - unseen).max() / 3
