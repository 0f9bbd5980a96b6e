"""The tables of a review, against pandas on the bibliography itself."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import ppl_topics as pt
from ppl_topics.report import trends
from ppl_topics.report.tables import pooled


@pytest.fixture
def known(papers, review):
    cited = papers["References"].str.split("; ").explode().value_counts()
    return papers.assign(
        topic=review.theta.argmax(axis=1), cited=cited.reindex(papers["DOI"], fill_value=0).array
    )


def over(fit, net):
    return replace(fit, problem=replace(fit.problem, net=net))


def test_documents_are_listed_under_the_topic_that_they_lead(review, known):
    tables = review.tables(top=5)
    every = tables["leading_topics"][["doi", "title", "year", "topic", "citations"]]
    assert (
        every.to_numpy().tolist()
        == known[["DOI", "Title", "Year", "topic", "cited"]].to_numpy().tolist()
    )
    top = tables["top_documents"].merge(known, left_on="id", right_on="DOI")
    assert len(top) == 30 and (top["topic_x"] == top["topic_y"]).all()
    for topic, own in known.groupby("topic"):
        listed = top[(top["list"] == "most cited") & (top["topic_x"] == topic)]
        assert listed["cited"].tolist() == own["cited"].nlargest(5).tolist()
    assert tables["topics"]["citations"].tolist() == known.groupby("topic")["cited"].sum().tolist()


def test_a_databases_own_counts_decide_the_most_cited(review, papers):
    net = pt.read_network(papers.assign(**{"Cited by": np.arange(150)}), text="Abstract")
    top = over(review, net).tables(top=1)["top_documents"].query("list == 'most cited'")
    assert sorted(top["citations"]) == [147, 148, 149] and (top["cited_in_collection"] < 9).all()


def test_authors_count_one_by_one_and_sources_whatever_their_case(review, known):
    tables = review.tables()
    each = known.assign(author=known["Authors"].str.split("; ")).explode("author")
    found = tables["top_authors"].set_index(["topic", "author"])["documents"]
    assert found.to_dict() == each.groupby(["topic", "author"]).size().to_dict()
    assert found.groupby("topic").is_monotonic_decreasing.all()
    journals = known["Journal"].replace("NORTH AND SOUTH", "North & South")
    found = tables["top_sources"].set_index(["topic", "source"])["documents"]
    assert found.to_dict() == known.groupby(["topic", journals]).size().to_dict()


def test_links_between_topics_are_ranked_counts_with_their_directions(review, known):
    topics = known.set_index("DOI")["topic"]
    cites = known.assign(to=known["References"].str.split("; ")).explode("to").query("to != ''")
    counts = pd.crosstab(cites["topic"].array, topics[cites["to"]].array)
    table = review.tables()["topic_links"]
    assert table["links"].sum() == len(cites)
    across = table[table["topic"] != table["other_topic"]]
    assert across.index.tolist() == [0, 1, 2] and across["links"].is_monotonic_decreasing
    for row in across.itertuples():
        assert row.cites_other == counts.loc[row.topic, row.other_topic]
        assert row.links == row.cites_other + counts.loc[row.other_topic, row.topic]


def test_trends_are_yearly_means_and_find_the_planted_rise_and_fall(review, known, truth):
    tables = review.tables()
    shares = tables["trends"].pivot(index="year", columns="topic", values="share")
    np.testing.assert_allclose(shares, review.doc_topics.groupby(known["Year"].to_numpy()).mean())
    assert tables["trends"].eval("0 <= lower <= share <= upper <= 1").all()
    planted = tables["topics"].loc[known["topic"][:3]]
    assert planted["trend"].str.split(";").str[0].tolist() == [
        "falling",
        "rose, then fell",
        "rising",
    ]
    slopes = review.effects("Year").query("term != 'Intercept'")["estimate"]
    np.testing.assert_allclose(tables["topics"]["change_per_year"], slopes)


def slopes(theta, years, links=None):
    none, clusters = np.zeros(0, int), None
    if links is not None:
        net = pt.DocumentNetwork.from_counts(np.ones((len(theta), 1)), links)
        clusters = trends.link_clusters(net, theta.argmax(axis=1))
    return trends.slopes(trends.Refits(theta, none, none, none), years, clusters)


def test_a_turn_is_named_and_ever_faster_growth_is_none():
    rng, years = np.random.default_rng(0), np.arange(2000) % 20
    means = np.c_[0.3 - 0.025 * abs(years - 8), 0.01 * 1.22**years]
    shares = np.c_[means, 1 - means.sum(axis=1)] + rng.normal(0, 0.1, (2000, 3))
    found = slopes(shares, years)
    assert found["trend"][:2].tolist() == ["rose, then fell; falling overall", "rising"]
    assert found["change_upper"][0] < 0


def test_all_or_nothing_documents_get_the_exact_binomial_interval():
    theta = np.eye(2)[[0] * 3 + [1] * 17]
    found = trends.shares(theta, np.zeros(20, int), 1, 0.9)
    expected = stats.binomtest(3, 20).proportion_ci(0.9)
    np.testing.assert_allclose([found.lower[0, 0], found.upper[0, 0]], expected)


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize("concentration", [0.3, 10])
def test_intervals_cover_the_planted_shares(size, concentration):
    rng, planted, years = np.random.default_rng(0), np.array([0.02, 0.08, 0.3, 0.6]), 400
    theta = rng.dirichlet(concentration * planted, size * years)
    found = trends.shares(theta, np.arange(size * years) // size, years)
    coverage = ((found.lower <= planted) & (planted <= found.upper)).mean(axis=0)
    assert coverage.min() > 0.925 and (size < 100 or coverage.mean() < 0.985)


def linked_projects(rng, planted, size, a_year=40, years=15):
    """The documents of a project are alike, of one year, and linked in a chain."""
    rows = np.arange(a_year * years)
    theta = rng.dirichlet(planted, len(rows) // size)[rows // size]
    links = sparse.diags_array(np.diff(rows // size) == 0, offsets=1, dtype=float)
    return theta, sparse.csr_array(links + links.T), rows // a_year


@pytest.mark.parametrize("size", [4, 10])
def test_intervals_and_trends_allow_for_linked_documents_of_one_year(size):
    planted, covered, said = np.array([0.1, 0.2, 0.3, 0.4]), [], []
    for rng in np.random.default_rng(0).spawn(30):
        theta, links, years = linked_projects(rng, planted, size)
        found = [trends.shares(theta, years, 15, links=each) for each in (None, links)]
        covered.append([((x.lower <= planted) & (planted <= x.upper)).mean() for x in found])
        lines = [slopes(theta, years, each) for each in (None, links)]
        said.append([(x["trend"] != "no clear trend").any() for x in lines])
    without, linked = np.mean(covered, axis=0)
    assert without < 0.8 and linked > 0.94
    without, linked = np.mean(said, axis=0)
    assert without > 0.4 and linked < 0.15


def test_links_between_alike_documents_of_any_year_leave_the_intervals_alone():
    rng, years = np.random.default_rng(0), np.arange(600) % 10 - 1  # some have no year
    theta = rng.dirichlet([0.1] * 4, 600)
    links = np.triu(rng.random((600, 600)) < 0.3 * theta @ theta.T, 1)
    found = trends.shares(theta, years, 9, links=sparse.csr_array(links + links.T, dtype=float))
    np.testing.assert_allclose(found, trends.shares(theta, years, 9))


def test_without_a_trend_few_fits_are_said_to_have_one():
    rng = np.random.default_rng(0)
    samples = ((rng.dirichlet([0.1] * 12, 150), rng.binomial(20, 0.8, 150)) for _ in range(200))
    said = [(slopes(*each)["trend"] != "no clear trend").any() for each in samples]
    assert np.mean(said) < 0.07


def test_what_is_not_known_is_left_out_or_blank(fit, truth):
    counts = truth.net.counts.toarray()
    counts[7] = 0
    bare = pt.fit(pt.models.lda, pt.DocumentNetwork.from_counts(counts), topics=3).tables()
    assert list(bare) == ["topics", "top_documents", "leading_topics"]
    assert bare["leading_topics"]["topic"].isna().tolist() == [row == 7 for row in range(150)]
    assert bare["topics"]["documents"].sum() == 149
    with pytest.raises(pt.InputError, match="level"):
        fit.tables(level=95)


def test_years_with_few_documents_are_pooled(review, known):
    table = review.tables()["trends_pooled"].query("topic == 0")
    assert known["Year"].value_counts().min() < 10 <= table["documents_in_period"].min()
    for row in table.itertuples():
        inside = known["Year"].between(row.first_year, row.last_year).to_numpy()
        assert row.share == pytest.approx(review.theta[inside, 0].mean())
    assert table["documents_in_period"].sum() == len(known)


def test_pooling_keeps_the_order_and_never_joins_two_full_years():
    for rng in np.random.default_rng(0).spawn(100):
        sizes = rng.choice([0, 1, 4, 10, 50], 8) + np.eye(8, dtype=int)[3]
        codes = rng.permutation(np.repeat(np.arange(-1, 8), [3, *sizes]))
        runs, ends = pooled(codes)
        known = codes >= 0
        assert (runs[~known] == -1).all() and (np.diff(ends.ravel()) >= 0).all()
        assert ((ends[runs, 0] <= codes) & (codes <= ends[runs, 1]))[known].all()
        assert np.bincount(runs[known]).min() >= min(10, sizes.sum())
        assert all((sizes[first : last + 1] >= 10).sum() <= 1 for first, last in ends)


def test_each_network_has_its_own_count_of_links(review, papers):
    net = pt.read_network(papers, text="Abstract", network="citations,coupling")
    totals = over(review, net).tables()["topic_links"].filter(like="links").sum()
    citations, coupling = (links.count for links in net.link_sets.values())
    assert totals.to_dict() == {
        "links": citations + coupling,
        "citation_links": citations,
        "coupling_links": coupling,
    }


def test_no_file_for_linked_notes_speaks_of_citations_years_or_dois(papers, tmp_path):
    notes = pd.DataFrame({"id": [f"n{row}" for row in range(150)], "text": papers["Abstract"]})
    links = pd.DataFrame({"source": notes["id"][3:].array, "target": notes["id"][:-3].array})
    fit = pt.fit(pt.models.lda, pt.read_network(notes, links), topics=3)
    folder = pt.write_results(fit, tmp_path)
    for path in [*folder.glob("*.csv"), folder / "methods.md"]:
        assert not re.search(r"(?i)\bcit|_cit|year|doi", path.read_text("utf-8")), path.name
    assert pd.read_csv(folder / "topics.csv")["linked_from"].sum() == 147
