"""Which references are one work, which records are one paper, and when coupling is added."""

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt

TITLE = "Burrow depth of marsh voles in flooded meadows"
CITED = {"Authors": "Brask T.A.; Olm R.", "Title": TITLE, "Year": 2018, "Volume": 12}
CITED |= {"Source title": "Journal of Invented Ecology", "Page start": 34, "EID": "a"}


def citing(*references):
    others = [{"Title": "Seals", "EID": f"c{n}", "References": r} for n, r in enumerate(references)]
    return pt.read_network(pd.DataFrame([CITED, *others]))


@pytest.mark.parametrize(
    ("reference", "matches"),
    [
        ("Brask TA, 2017, J INVENT ECOL, V12, P34", True),
        ("Brask A, 2018, J INVENT ECOL, V12, P34", True),
        (f"Brask A., {TITLE}, J. Invent. Ecol., (2017)", True),
        ("Brask, T., Olm, R., (2018) J. Invent. Ecol., 12", True),
        ("Brask TA, 2016, J INVENT ECOL, V12, P34", False),
        ("Brask TA, 2017, ANN OTHER BOT, V12, P34", False),
        ("Brask K, 2018, ANN OTHER BOT, V12, P34", False),
        ("Brask TA, 2018, J INVENT ECOL, V12, P35", False),
        ("Brask TA, 2018, J INVENT ECOL, V12", False),
        ("Brask, T., Venn, K., (2018) J. Invent. Ecol., 12", False),
        (f"Brask T., {TITLE}, Proceedings of a Meeting, pp. 1-5, (2017)", False),
        (f"Venn K., {TITLE}, J. Invent. Ecol., (2017)", False),
        (
            f"A Ministry of Rivers and Marshes of the Realm, {TITLE} (a policy paper in parts)",
            False,
        ),
    ],
)
def test_a_year_or_initial_may_be_off_if_the_rest_agrees(reference, matches):
    assert citing(reference).citations[1, 0] == matches


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Zed Q, 2001, ELSEWHERE, V9, P1", "Zed, Q., Tides (2001) Elsewhere, 9 (2), pp. 1-2", True),
        ("Zed Q, 2001, J APPL TIDES, V9, DOI 10.5555/z", "Zed Q., J. Appl. Tides, 9, (2001)", True),
        ("Zed Q., 2001, TIDAL POWER SYST", "Zed Q., Tidal power systems, (2001)", True),
        ("Zed Q, 2001, ELSEWHERE, V9, P1", "Zed Q., Tides, Nowhere, 9, pp. 1-2, (2001)", False),
        ("Zed Q, 2001, SCIENCE, V9", "Zed Q., Science Advances, 9, (2001)", False),
        ("Zed Q, 2001, J, V9, P5, DOI 10.5555/y", "Zed Q, 2001, J, V9, P5, DOI 10.5555/z", False),
    ],
)
def test_an_outside_work_is_one_node_in_either_databases_style(one, other, same):
    assert pt.link_builders.bibliographic_coupling(citing(one, other)).count == same


def test_papers_that_share_a_doi_are_cited_apart():
    rows = [CITED, CITED | {"Title": "Tidal noise", "Page start": 35, "EID": "b"}]
    cites = {
        "Title": "Seals",
        "EID": "c",
        "References": "Brask T, 2018, J, V12, P35, DOI 10.5555/s",
    }
    table = pd.DataFrame([*(row | {"DOI": "10.5555/s"} for row in rows), cites])
    net = pt.read_network([table, table])
    assert list(net.ids) == ["a", "b", "c"]
    assert net.citations.toarray()[2].tolist() == [0, 1, 0]


def collection(citing_share):
    references = [f"outside{n % 2}" + f";p{n - 1}" * (0 < n < 60 * citing_share) for n in range(60)]
    texts = np.tile(["vole reed marsh", "tide rotor seabed"], 30)
    return pd.DataFrame(
        {"id": [f"p{n}" for n in range(60)], "text": texts, "references": references}
    )


def test_coupling_is_added_where_citations_are_sparse():
    assert list(pt.read_network(collection(0.9)).link_sets) == ["links"]
    assert list(pt.read_network(collection(0.5), network="citations").link_sets) == ["citations"]
    net = pt.read_network(collection(0.5))
    assert list(net.link_sets) == ["links", "coupling"]
    assert "50% of the papers" in net.notes[-1]
    new = collection(1)[:4].assign(id=list("wxyz"))
    fit = pt.fit(pt.models.itopic, net, topics=2)
    assert fit.transform(new).shape == (4, 2)
    assert fit.transform({"n": "vole"}, links=[("n", "p0")]).shape == (1, 2)
    plain = pt.fit(pt.models.itopic, pt.read_network(collection(0.9)), topics=2)
    assert plain.transform(net).shape == (60, 2)


def test_references_that_are_not_parsed_cite_what_they_would_if_they_were(monkeypatch):
    random = np.random.default_rng(0)

    def reference():
        name, volume, page = (
            random.choice(["Brask TA", "Zed Q", "Olm R."]),
            *random.integers(1, 13, 2),
        )
        doi = f"10.5555/{name[0]}({volume}){page}"
        endings = [f", DOI {doi}"] * 40 + [f", DOI {doi}.", f", DOI [10.5555/x{page}, {doi}]", ""]
        return f"{name}, 2018, J INVENT ECOL, V{volume}, P{page + 28}{random.choice(endings)}"

    lists = [[reference() for _ in range(6)] for _ in range(100)]
    lists[0].append("Brask TA, 2018, J INVENT ECOL, V12, P34, DOI 10.5555/B(12)6")
    quick = citing(*lists)
    monkeypatch.setattr("ppl_topics.io.citations._PLAIN_REFERENCE", "(?P<a>~)(?P<b>~)(?P<c>~)")
    slow = citing(*lists)
    assert quick.citations[1, 0] == 1
    assert (quick.citations != slow.citations).nnz == 0
    one, other = quick.references.cited, slow.references.cited
    assert one.shape == other.shape
    assert (one @ one.T != other @ other.T).nnz == 0


@pytest.mark.parametrize(("volume", "page"), [("12.0", "34.0"), ("12,00", "3.40E+01")])
def test_a_volume_and_a_page_saved_as_decimals_are_still_cited(volume, page):
    cites = {"Title": "Seals", "EID": "c", "References": "Brask TA, 2018, J INVENT ECOL, V12, P34"}
    table = pd.DataFrame([CITED | {"Volume": volume, "Page start": page}, cites])
    assert pt.read_network(table).citations[1, 0] == 1
