import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_topics.kernels import products, threads


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 80), st.integers(0, 99))
def test_product_matches_scipy(rows, inner, columns, seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((rows, inner), density=0.3, rng=rng, format="csr")
    dense = rng.standard_normal((inner, columns))
    np.testing.assert_allclose(products.times(matrix, dense), matrix @ dense, atol=1e-5)
    scales = rng.random((rows, 1))
    found = products.times(matrix, dense, scales)
    np.testing.assert_allclose(found, scales * (matrix @ dense), atol=1e-5)


def test_products_in_blocks_are_right_and_the_same_on_any_number_of_threads(monkeypatch):
    rng = np.random.default_rng(0)
    rows, matrix = rng.normal(size=(2500, 5)).astype(np.float32), rng.normal(size=(5, 2))
    found = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "available", lambda count=count: count)
        found.append((products.gram(rows, np.float64), products.transformed(rows, matrix)))
    exact = rows.astype(float)
    for alone, shared, expected in zip(*found, (exact.T @ exact, exact @ matrix), strict=True):
        np.testing.assert_array_equal(alone, shared)
        np.testing.assert_allclose(alone, expected, atol=1e-9)
