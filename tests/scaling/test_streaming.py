import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_topics as pt
from ppl_topics.data import pieces, streaming
from ppl_topics.inference import EM, SVI
from tests.scaling import zoo

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")


def assert_same(one, other):
    assert (one.counts != other.counts).nnz == 0
    assert one.ids.equals(other.ids)
    assert one.vocabulary.equals(other.vocabulary)
    assert one.metadata.equals(other.metadata)
    assert one.networks.keys() == other.networks.keys()
    for name, table in one.networks.items():
        pd.testing.assert_frame_equal(table, other.networks[name])
        assert one.link_sets[name].directed == other.link_sets[name].directed


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("itopic", EM(max_iter=3)),
        *((name, SVI(batch_size=30, max_iter=2)) for name in ("itopic", "rtm", "slda", "guided")),
    ],
)
def test_a_mapped_network_fits_as_it_does_in_memory(name, method, tmp_path, monkeypatch):
    if method.in_batches:
        monkeypatch.setattr(pieces, "SAMPLE_DOCUMENTS", 60)
    pt.write_network(zoo.network(), tmp_path / "net")
    mapped = pt.open_network(tmp_path / "net")
    assert pieces.is_mapped(mapped)
    assert not pieces.is_mapped(zoo.network())
    assert_same(mapped, zoo.network())
    model, options = zoo.splittable()[name]
    one, other = (
        pt.fit(model, n, topics=3, method=method, **options) for n in (mapped, zoo.network())
    )
    np.testing.assert_allclose(one.theta, other.theta, atol=1e-4)
    np.testing.assert_allclose(one.history, other.history, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_blocks_give_the_network_that_from_counts_does(directed, weighted, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_LINKS_AT_ONCE", 64)
    rng, net = np.random.default_rng(0), zoo.network()
    links = pd.DataFrame(rng.integers(30, size=(400, 2)) * 3, columns=["source", "target"])
    links.loc[7, "target"] = 95
    links["weight"] = rng.integers(1, 5, 400) if weighted else None
    links["year"] = rng.uniform(size=400)
    with (
        pytest.warns(pt.DataWarning, match="Dropped"),
        pt.NetworkWriter(tmp_path / "net", net.vocabulary, directed=directed) as out,
    ):
        for rows, block in zip(np.split(np.arange(90), 2), (links[:150], links[150:]), strict=True):
            out.add_links(
                block.source, block.target, block.weight if weighted else None, year=block.year
            )
            out.add_documents(net.counts[rows], metadata=net.metadata.iloc[rows])
    with pytest.warns(pt.DataWarning):
        expected = net.with_links(links.dropna(axis=1), directed=directed)
    assert_same(pt.open_network(tmp_path / "net"), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["net"]


def test_a_failed_write_leaves_nothing_and_no_folder_is_overwritten(tmp_path):
    with (
        pytest.raises(pt.InputError, match="3 columns, not 2"),
        pt.NetworkWriter(tmp_path / "net", ["a", "b"]) as out,
    ):
        out.add_documents([[1, 2]])
        out.add_documents([[1, 2, 3]])
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(pt.InputError, match="already exists"):
        pt.write_network(zoo.network(), tmp_path)
    with pytest.raises(pt.InputError, match="holds no network"):
        pt.open_network(tmp_path)


def test_a_model_that_cannot_be_split_is_refused_on_disk_only(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "SAMPLE_DOCUMENTS", 8)
    pt.write_network(zoo.network(), tmp_path / "net")
    arguments = {"topics": 3, "method": SVI(max_iter=3), "init": "random"}
    with pytest.raises(pt.ModelError, match="cannot be read from disk in parts"):
        pt.fit(zoo.by_position, pt.open_network(tmp_path / "net"), **arguments)
    history = pt.fit(zoo.by_position, zoo.network(), **arguments).history
    assert history.iloc[-1] > history.iloc[0] + 100


def test_a_cut_file_is_refused(tmp_path):
    pt.write_network(zoo.network(), tmp_path / "net")
    largest = max((tmp_path / "net").glob("*.npy"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-100])
    with pytest.raises(pt.InputError, match="damaged"):
        pt.open_network(tmp_path / "net")


def test_memory_stays_far_below_the_data_from_writing_to_the_fitted_topics(tmp_path, monkeypatch):
    """NumPy reports to tracemalloc, and any copy of the counts or links would be NumPy's."""
    monkeypatch.setattr(pieces, "SAMPLE_DOCUMENTS", 150)
    monkeypatch.setattr(streaming, "_LINKS_AT_ONCE", 30_000)
    documents, words, rng = 6000, 1500, np.random.default_rng(0)
    communities = np.arange(documents) % 2
    rates = np.where(np.arange(words) % 2 == communities[:100, None], 0.8, 0.4)

    def write(folder, documents):
        with pt.NetworkWriter(folder, range(words), directed=True) as out:
            for first in range(0, documents, 100):
                out.add_documents(sparse.csr_array(rng.random(rates.shape) < rates))
                sources = np.repeat(np.arange(first, first + 100), 150)
                out.add_links(sources, (sources + 2 * rng.integers(1, 99, 15_000)) % documents)

    def fit(folder):
        method = SVI(batch_size=100, max_iter=1)
        return pt.fit(pt.models.itopic, pt.open_network(folder), topics=2, method=method)

    write(tmp_path / "small", 200)
    fit(tmp_path / "small")  # compiles and imports
    tracemalloc.start()
    try:
        write(tmp_path / "large", documents)
        writing = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        result = fit(tmp_path / "large")
        fitting = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    one_array = result.net.counts.data.nbytes
    assert max(writing, fitting) < one_array / 2
    assert pt.metrics.nmi(communities, result.theta.argmax(1)) > 0.99
    assert result.options["link_weight"] > 0
