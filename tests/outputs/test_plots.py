import re

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt

import ppl_topics as pt
from ppl_topics.report.summary import Summary, colour


@pytest.fixture(autouse=True)
def no_windows():
    mpl.use("agg")
    yield
    plt.close("all")


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def test_bars_and_lines_are_the_fits_numbers(fit):
    _, given = plt.subplots()
    assert pt.plots.shares(fit, ax=given) is given
    np.testing.assert_allclose(widths(given), fit.prevalence)
    (ax,) = pt.plots.words(fit, 4, topics=[2]).axes
    expected = fit.topic_words.loc[2, fit.top_words(4).loc[2]]
    assert [label.get_text() for label in ax.get_yticklabels()] == expected.index.tolist()
    np.testing.assert_allclose(widths(ax), expected)
    np.testing.assert_allclose(pt.plots.history(fit).lines[0].get_ydata(), fit.history)
    assert pt.plots.disagreements(fit).get_yticklabels()[0].get_text() == "Paper 0 on Ants"


def test_prevalence_by_year_and_by_venue(fit):
    by_year = fit.doc_topics.groupby(fit.net.metadata["Year"]).mean()
    heights = [bar.get_height() for bar in pt.plots.prevalence(fit).axes[1].patches]
    np.testing.assert_allclose(heights, by_year[1].reindex(range(2000, 2005), fill_value=0))
    image = pt.plots.prevalence(fit, "venue").axes[0].images[0].get_array()
    np.testing.assert_allclose(image, fit.doc_topics.groupby(fit.net.metadata["Venue"]).mean().T)


def test_the_map_and_the_matrix_show_the_network(fit):
    lines, dots = pt.plots.network_map(fit).collections
    assert len(lines.get_segments()) == fit.net.links.nnz / 2
    drawn = [mpl.colors.to_hex(rgba) for rgba in dots.get_facecolors()]
    assert drawn == [colour(topic) for topic in fit.theta.argmax(axis=1)]
    member = np.eye(3)[fit.theta.argmax(axis=1)]
    counts, across = member.T @ fit.net.links @ member, ~np.eye(3, dtype=bool)
    image = pt.plots.topic_links(fit).images[0].get_array()
    np.testing.assert_array_equal(image[across], counts[across])


@pytest.mark.parametrize("name", ["shares", "words", "network_map", "topic_links", "prevalence"])
def test_own_names_reach_the_plots(review, name):
    review.topic_names = {1: "Bee keeping"}
    figure = getattr(pt.plots, name)(review).figure
    assert "1: Bee keeping" in {text.get_text() for text in figure.findobj(mpl.text.Text)}


@pytest.mark.parametrize("name", sorted(set(pt.plots.__all__) - {"history"}))
def test_dollar_signs_are_not_read_as_mathematics(hostile_fit, hostile, name):
    options = {"by": hostile} if name == "prevalence" else {}
    figure = getattr(pt.plots, name)(hostile_fit, **options).figure
    figure.draw_without_rendering()  # "$\x$" is no formula, so parsing it would raise
    assert any("\\$" in text.get_text() for text in figure.findobj(mpl.text.Text))


def test_what_cannot_be_plotted_is_named(truth):
    bare = pt.fit(pt.models.lda, truth.net.with_links(None), topics=3)
    with pytest.raises(pt.InputError, match="needs links"):
        pt.plots.topic_links(bare)
    with pytest.raises(pt.InputError, match="by="):
        pt.plots.prevalence(bare)
    with pytest.raises(pt.InputError, match="from 0 to 2"):
        pt.plots.words(bare, topics=[3])


def test_topics_are_a_list_of_whole_numbers(fit):
    assert len(pt.plots.words(fit, topics=[1.0]).axes) == 1
    with pytest.raises(pt.InputError, match="topics must list"):
        pt.plots.words(fit, topics=1)


def test_a_figure_too_tall_for_a_page_goes_on_in_further_files(review, tmp_path, monkeypatch):
    monkeypatch.setattr(pt.plots, "_PAGE_HEIGHT", 5.6)  # so that a few topics fill it
    rng, words = np.random.default_rng(0), len(review.net.vocabulary)
    many = Summary(review.net, rng.dirichlet([1] * 6, 150), rng.dirichlet([1] * words, 6))
    many.rename([f"Name{topic} " + "that goes on " * 12 for topic in range(6)])
    pt.plots.save_for_print(many, ["Year", "Journal"], ["svg"], tmp_path / "figure_")
    assert (tmp_path / "figure_words-2.svg").exists()
    for kind in ("shares", "words", "map", "topic_links", "by_year", "by_journal"):
        pages = [path.read_text("utf-8") for path in tmp_path.glob(f"figure_{kind}*")]
        assert sorted(re.findall(r": Name(\d)", "".join(pages))) == list("012345")
        heights = [float(re.search(r'height="([\d.]+)pt"', page)[1]) for page in pages]
        assert max(heights) / 72 < 0.8 * 5.6 + 0.2, kind


def test_some_topics_are_drawn_on_the_scale_of_all(review):
    smallest = [review.prevalence.argmin()]
    assert pt.plots.shares(review, topics=smallest).get_xlim()[1] > review.prevalence.max()
    scales = {pt.plots.topic_links(review, topics=[k]).images[0].get_clim() for k in range(3)}
    assert scales == {pt.plots.topic_links(review).images[0].get_clim()}
