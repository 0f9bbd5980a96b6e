"""stm's content, dynamic and author_topic."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.cli import main
from ppl_topics.inference import SVI
from tests.structured import planted

RNG = np.random.default_rng(0)
BASE, YEARS = planted.topics(RNG, 3, 120), 2000 + np.arange(360) % 3
RISING, FALLING = np.argsort(BASE.sum(0))[:6].reshape(2, 3)  # a word for each topic
BY_YEAR = np.stack([BASE] * 3)
BY_YEAR[2, range(3), RISING] = BY_YEAR[0, range(3), FALLING] = 0.15
BY_YEAR /= BY_YEAR.sum(-1, keepdims=True)
THETA = RNG.dirichlet([0.3] * 3, 360)
DRIFTING = planted.network(RNG, np.einsum("dk,dkw->dw", THETA, BY_YEAR[YEARS - 2000]), Year=YEARS)

NAMES = np.array([f"{a}{b}son, Ann" for a in "BCD" for b in ("al", "er", "in", "or", "ul", "ay")])
INTERESTS = RNG.dirichlet([0.4] * 3, 18)
TEAMS = np.array([RNG.choice(18, 2, replace=False) for _ in range(240)])
AUTHORED = planted.network(
    RNG, INTERESTS[TEAMS].mean(1) @ BASE, Authors=["; ".join(team) for team in NAMES[TEAMS]]
)

CASES = {
    "stm": (DRIFTING, {"content": "year", "prevalence": "year"}),
    "dynamic": (DRIFTING, {}),
    "author_topic": (AUTHORED, {}),
}


@pytest.fixture(scope="module")
def fits():
    built_in = pt.models.BUILT_IN
    return {n: pt.fit(built_in[n], net, topics=3, **given) for n, (net, given) in CASES.items()}


@pytest.mark.parametrize("name", ["stm", "dynamic"])
def test_each_years_own_words_are_found(fits, name):
    fit = fits[name]
    words, order = fit.top_words(6, by="year"), planted.order(fit, BASE)
    first, _, last = words.index.get_level_values("year").unique()
    for topic, rising, falling in zip(
        order, *map(fit.net.vocabulary.take, (RISING, FALLING)), strict=True
    ):
        early, late = (set(words.loc[topic, year]) for year in (first, last))
        assert rising in late - early
        assert falling in early - late
    assert np.abs(fit.theta[:, order] - THETA).mean() < 0.05


def test_rare_words_keep_their_topics_probability_and_the_kernel_agrees(fits):
    fit = fits["dynamic"]
    with fit.opened() as problem:
        words = problem.replay(fit.estimate.point).sites["words"]["fn"]
    beta = words.as_mixture().beta.numpy()
    rare = np.setdiff1d(range(120), words.words)
    assert len(rare)
    np.testing.assert_array_equal(beta[0][:, rare], beta[2][:, rare])
    np.testing.assert_allclose(beta.sum(-1), 1, rtol=1e-5)
    chances = np.einsum("dk,dkw->dw", fit.theta, beta[YEARS - 2000])
    assert fit.log_joint()["words"] == pytest.approx((fit.net.counts * np.log(chances)).sum())


@pytest.mark.parametrize("periods", [2, 3])
def test_the_common_topics_are_like_those_of_the_periods(periods):
    fit = pt.fit(pt.models.dynamic, DRIFTING.subset(slice(45)), topics=3, periods=periods)
    with fit.opened() as problem:
        words = problem.replay(fit.estimate.point).sites["words"]["fn"]
    mean = words.as_mixture().beta.numpy().mean(0)
    assert np.abs(fit.beta - mean).sum(1).max() < 0.25


def test_periods_hold_like_numbers_of_documents_and_take_dates():
    def cut(times, most):
        net = pt.DocumentNetwork.from_counts(np.ones((len(times), 1)), metadata={"when": times})
        return blocks.periods(net, "when", most)

    found = cut([1990, 1991, 1995, 2001, 2001, 2001], 2)
    assert (found.labels, found.codes.tolist()) == (["1990–1995", "2001"], [0, 0, 0, 1, 1, 1])
    assert cut(["2021-03-01", "2020-12-31"], 6).labels == ["2020-12-31", "2021-03-01"]
    with pytest.raises(pt.InputError, match="'soon' for '2'"):
        cut(["2001", "2002", "soon"], 2)


@pytest.mark.parametrize(
    ("name", "option"), [("stm", "content"), ("dynamic", "time"), ("author_topic", "authors")]
)
@pytest.mark.parametrize("given", [["Authors"], AUTHORED.metadata["Authors"]])
def test_a_column_is_given_by_its_name(name, option, given):
    with pytest.raises(pt.InputError, match="name of one metadata column"):
        pt.fit(pt.models.BUILT_IN[name], AUTHORED, topics=3, **{option: given})


def test_a_year_after_the_last_period_joins_it(fits):
    new = DRIFTING.subset([2])
    later = pt.DocumentNetwork.from_counts(new.counts, metadata={"year": [2030]})
    np.testing.assert_allclose(fits["dynamic"].transform(later), fits["dynamic"].transform(new))
    with pytest.raises(pt.InputError, match="differ by 'year'"):
        fits["dynamic"].top_words(by="venue")


def test_authors_interests_are_recovered_by_name(fits):
    fit = fits["author_topic"]
    found = fit.table("author_topics").loc[NAMES].to_numpy()[:, planted.order(fit, BASE)]
    assert np.abs(found - INTERESTS).mean() < 0.06


def test_the_field_draws_coauthors_together(fits):
    def gap(fit):
        rows = fit.table("author_topics").loc[NAMES].to_numpy()
        return np.abs(rows[TEAMS[:, 0]] - rows[TEAMS[:, 1]]).mean()

    tied = pt.fit(pt.models.author_topic, AUTHORED, topics=3, link_weight=30)
    assert gap(tied) < 0.7 * gap(fits["author_topic"])


def test_a_new_document_takes_after_authors_that_are_known(fits):
    fit, name = fits["author_topic"], NAMES[INTERESTS.max(1).argmax()]
    cells = [name, name.replace("Ann", "A."), "Stranger, Sam"]
    new = pt.DocumentNetwork.from_counts(np.eye(120)[[0] * 3], metadata={"authors": cells})
    known, shortened, stranger = fit.transform(new).to_numpy()
    np.testing.assert_allclose(known, shortened)
    np.testing.assert_allclose(known, fit.table("author_topics").loc[name], atol=0.2)
    assert np.abs(known - stranger).max() > 0.2


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_places_its_own_documents_again(fits, name, tmp_path):
    fits[name].save(tmp_path / "fit.npz")
    fit = pt.load(tmp_path / "fit.npz")
    assert fit.converged
    np.testing.assert_allclose(fit.transform(fit.net.subset([7, 3])), fit.theta[[7, 3]], atol=0.02)


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
def test_minibatches_find_the_same_topics(fits, name):
    (net, options), method = CASES[name], SVI(batch_size=120, max_iter=8)
    fit = pt.fit(pt.models.BUILT_IN[name], net, topics=3, method=method, **options)
    assert planted.likeness(fit.beta[planted.order(fit, fits[name].beta)], fits[name].beta) > 0.85


def test_the_command_names_a_blank_cell_and_a_flag_that_leaves_it_out(tmp_path, capsys):
    table = {"text": ["vole reed", "tide blade"] * 5, "Journal": ["a", "b"] * 4 + ["a", " "]}
    pd.DataFrame(table).to_csv(path := tmp_path / "documents.csv", index=False)
    command = ["fit", str(path), "--topics", "2", "--model", "stm", "--prevalence", "venue"]
    command += ["--out", str(tmp_path / "out")]
    assert main(command) != 0
    assert "with --skip-blank venue" in capsys.readouterr().err
    assert main([*command, "--skip-blank", "venue"]) == 0
    assert len(pt.load(tmp_path / "out").net) == 9


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "stm", "--prevalence", "year", "--content", "year", "--link-weight", "0"],
        ["--model", "dynamic", "--time", "year", "--periods", "2", "--link-weight", "1"],
        ["--model", "author_topic", "--potential", "hellinger"],
    ],
    ids=lambda flags: flags[1],
)
def test_the_command_fits_them(flags, tmp_path):
    net, words = AUTHORED.subset(slice(60)), np.array([f"word{n}x" for n in range(120)])
    texts = [" ".join(words.repeat(row)) for row in sparse.csr_array(net.counts).toarray()]
    table = {"text": texts, "year": YEARS[:60], "authors": net.metadata["Authors"].to_numpy()}
    pd.DataFrame(table).to_csv(path := tmp_path / "documents.csv", index=False)
    assert main(["fit", str(path), "--topics", "3", *flags, "--out", str(tmp_path / "out")]) == 0
    fit = pt.load(tmp_path / "out")
    assert fit.model_name == flags[1]
    truth = INTERESTS[TEAMS[:60]].mean(1)
    assert np.corrcoef(truth.T, fit.theta.T)[:3, 3:].max(1).min() > 0.85


@pytest.mark.parametrize("name", ["stm", "dynamic"])
def test_the_chosen_tie_is_among_the_options(fits, name):
    assert fits[name].options["tie"] > 0


def test_an_infinite_tie_is_refused():
    with pytest.raises(pt.InputError, match="tie must be a finite number"):
        pt.fit(pt.models.dynamic, DRIFTING, topics=3, tie=np.inf)
