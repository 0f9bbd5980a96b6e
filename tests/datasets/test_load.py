import pickle

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt


def table(shared, name):
    file = next((shared / "data" / name).glob("documents.csv*"))
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def words_of(net, row):
    counts = net.counts[[row]]
    return sorted(net.vocabulary[counts.indices].repeat(counts.data.astype(int)))


def pairs(sources, targets):
    return {frozenset(pair) for pair in zip(sources, targets, strict=True) if pair[0] != pair[1]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["cora", "citeseer", "cora-abstracts", "cora-r", "poliblog"])
def test_a_set_matches_its_csv_form(name, server, shared):
    net, documents = pt.datasets.load(name), table(shared, name)
    assert net.ids.tolist() == documents["id"].tolist()
    if name == "cora-abstracts":
        assert (net.counts != pt.DocumentNetwork.from_texts(documents["text"]).counts).nnz == 0
    else:
        assert net.counts.sum(axis=1).tolist() == documents["text"].str.split().str.len().tolist()
        for row in range(0, len(net), 37):
            assert words_of(net, row) == sorted(documents["text"][row].split())
    for column in documents.columns.drop(["id", "text"]):
        ours = net.metadata[column]
        ours = ours.astype(int).astype(str) if column == "rating" else ours.fillna("")
        assert ours.tolist() == documents[column].tolist()
    if name != "poliblog":
        listed, ours = pd.read_csv(shared / "data" / name / "links.csv", dtype=str), net.networks
        assert pairs(ours["links"].source, ours["links"].target) == pairs(*listed.to_numpy().T)
        assert (net.links.data == 1).all()
    about = pt.datasets.about().loc[name]
    assert about["credit"] in net.notes[-1] and about["licence"] in net.notes[-1]


def test_newsgroups_match_and_are_labelled_by_their_subject(server, shared):
    net, documents = pt.datasets.load("newsgroups"), table(shared, "newsgroups")
    assert len(net) == len(documents)
    for row in range(0, len(net), 501):
        assert words_of(net, row) == sorted(documents["text"][row].split())
    labels = net.metadata["label"]
    assert labels.factorize()[0].tolist() == documents["label"].factorize()[0].tolist()
    hockey = net.counts[:, [net.vocabulary.get_loc("hockey")]].toarray().ravel()
    assert pd.Series(hockey).groupby(labels.to_numpy()).sum().idxmax() == "rec.sport.hockey"


def test_direction_is_kept_where_the_source_has_one(server):
    net = pt.datasets.load("cora-abstracts", directed=True)
    assert net.directed and net.links[2196, 143] == 1 and net.links[143, 2196] == 0
    cited = pt.datasets.load("cora-r", directed=True).links
    assert cited.sum(axis=1).max() == 5  # a paper cites a few of the others,
    assert cited.sum(axis=0).max() == 140  # and a classic is cited by many
    assert (pt.datasets.load("cora-r").citations != cited).nnz == 0
    with pytest.raises(pt.InputError, match="no directed links"):
        pt.datasets.load("cora", directed=True)


def test_files_are_fetched_once_and_again_if_damaged(server):
    first = pt.datasets.load("poliblog")
    assert len(server.requests) == 3
    pt.datasets.load("poliblog")
    assert len(server.requests) == 3
    next(server.cache.rglob("poliblog.ratings.rda")).write_bytes(b"cut short")
    assert pt.datasets.load("poliblog").metadata.equals(first.metadata)
    assert server.requests[3:] == ["poliblog.ratings.rda"]


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_with_another_checksum_is_neither_opened_nor_kept(server, tmp_path):
    server.replaced["ind.cora.allx"] = pickle.dumps(LeavesAMark(tmp_path / "opened"))
    with pytest.raises(pt.InputError, match="checksum"):
        pt.datasets.load("cora")
    assert not (tmp_path / "opened").exists()
    assert not [path for path in server.cache.rglob("*") if path.is_file()]


def test_a_failed_download_names_the_address(server, tmp_path):
    with pytest.raises(pt.InputError, match=r"Could not fetch http://127.*/elsewhere/.*404"):
        pt.datasets.load("cora", mirror=f"{server.url}/elsewhere", cache=tmp_path / "other")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(pt.InputError, match="cora, citeseer"):
        pt.datasets.load("pubmed")


def test_scipy_needs_no_download():
    net = pt.datasets.load("scipy")
    assert net.links[*net.positions(["linalg.eig", "linalg.eigh"])] == 1
    assert net.titles["linalg.eig"].startswith("linalg.eig")
    assert np.diff(net.counts.indptr).mean() > 10
