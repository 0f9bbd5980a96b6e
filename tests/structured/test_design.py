import builtins
from contextlib import suppress
from unittest.mock import patch

import formulaic
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference.tracing import Choices
from ppl_topics.results.storage.values import decode, encode

YEARS = np.arange(2000, 2012)
VENUES = np.array(["b", "a", "c"] * 4)


def network(**columns):
    size = len(next(iter(columns.values())))
    return pt.DocumentNetwork.from_counts(np.ones((size, 2)), metadata=columns)


NET = network(Year=YEARS, Conference=VENUES, **{"page count": YEARS % 5})


def for_new(formula, new):
    """As after saving and loading a fit of NET."""
    with Choices(remembered := {}):
        blocks.design(NET, formula)
    arrays = {}
    with Choices(decode(encode(remembered, arrays), arrays)):
        return blocks.design(new, formula)


def test_names_and_roles_find_columns_and_text_is_a_category():
    design = blocks.design(NET, "~ year + venue")
    assert design.terms.tolist() == ["Intercept", "year", "venue[T.b]", "venue[T.c]"]
    assert np.array_equal(design.matrix.T, [YEARS > 0, YEARS, VENUES == "b", VENUES == "c"])
    assert np.array_equal(blocks.design(NET, None).matrix, np.ones((12, 1)))


@pytest.mark.parametrize("formula", ["year * venue", "0 + venue + log1p(`page count`)"])
def test_coefficients_in_own_units_give_the_same_predictions(formula):
    design = blocks.design(NET, formula)
    weights = torch.arange(2.0 * len(design.terms)).reshape(-1, 2)
    own = design.matrix @ design.in_own_units(weights).numpy()
    np.testing.assert_allclose(own, design.standardised @ weights, atol=1e-4)


@pytest.mark.parametrize("formula", ["s(year) + venue", "scale(year):venue", "C(year)", "1"])
def test_new_documents_are_coded_as_the_fitted_ones(formula):
    whole, part = blocks.design(NET, formula), for_new(formula, NET.subset([7, 1]))
    assert part.terms.equals(whole.terms)
    np.testing.assert_allclose(part.standardised, whole.standardised[[7, 1]], atol=1e-6)


def test_a_spline_stays_level_beyond_the_fitted_years():
    later = for_new("s(year)", network(Year=[2030]))
    np.testing.assert_allclose(later.matrix[0], blocks.design(NET, "s(year)").matrix[-1])


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("venue", {"Conference": ["a", "z"]}, "'venue' is 'z' in the document '1'.*'a', 'b'"),
        ("C(year)", {"Year": [1999]}, r"'C\(year\)' is '1999'"),
        ("C(year // 10)", {"Year": [2035]}, "is '203' .* knows only '200', '201'"),
        ("C(year > 1990):year", {"Year": [1980]}, "is 'False'"),
        ("I(venue)", {"Conference": ["z"]}, "is 'z'"),
        ("C(venue, levels=['a', 'b'])", {}, "is 'c'"),
        ("year venue", {}, "between `year` and `venue`"),
        ("I(year & 1)", {}, "not true or false"),
        ("I(year << 3)", {}, "but not I"),
        ("I(venue * 10**9)", {}, "arithmetic needs"),
        ("I([1] * 10**9)", {}, "arithmetic needs"),
        ("I(year + 9**9**9**9)", {}, "not finite"),
        ("bs(year, df=10**9)", {}, "df may be"),
        ("cr(year, 1000000000)", {}, "df may be"),
        ("poly(year, 1000000000)", {}, "a degree 20"),
        ("bs(bs(year, df=900), df=900)", {}, "arithmetic needs"),
        ("bs(year, knots=year)", {}, "one column"),
        ("(year + venue)^999999999", {}, "past the limit"),
        ("*".join(f"I(year + {n})" for n in range(40)), {}, "past the limit"),
        (":".join(f"C(year + {n})" for n in range(40)), {}, "past the limit"),
        (":".join(f"C(year + {n}, levels={[*range(900)]})" for n in range(3)), {}, "past the"),
        ("I(" + "-" * 5000 + "year)", {}, "cannot be"),
        ("year", {"Year": ["soon"]}, "'soon'.*numbers"),
        ("year", {"Year": [2001, np.nan]}, "'year' is missing for 1 .* such as '1'"),
        ("month", {}, "no column 'month'"),
        ("y ~ year", {}, "only the terms"),
        ("year +", {}, "cannot be used"),
        ("log(year - 2000)", {}, "not finite for '0'"),
        ("print(year)", {}, "not print"),
        ("I(year.max())", {}, "work that out as a column"),
    ],
    ids=lambda value: str(value)[:40],
)
@pytest.mark.filterwarnings("ignore")
def test_faults_are_named(formula, new, message):
    with pytest.raises(pt.InputError, match=message):
        for_new(formula, network(**new) if new else NET)


def test_dates_count_in_years_and_seasons_stay_categories():
    dates = ["2020-01-01", "2020-07-02T10:00:00Z", "2021-01", "2022"]
    net = network(date=dates, season=["2010-11", "2011-12", "2012-13", "2010-11"])
    assert blocks.design(net, "date").matrix[:, 1].tolist() == [2020, 2020.5, 2021, 2022]
    assert "C(date)[T.2021-01]" in blocks.design(net, "C(date)").terms
    with Choices({}):
        whole, part = (blocks.design(each, "date + season") for each in (net, net.subset([1])))
    assert part.matrix.tolist() == [whole.matrix[1].tolist()] == [[1, 2020.5, 1, 0]]
    with pytest.raises(pt.InputError, match="mostly dates but holds '2021-02-30'"):
        blocks.design(network(date=["2020-01-01", "2021-02-30"]), "date")


def test_a_column_of_ids_is_refused_before_it_is_expanded():
    with pytest.raises(pt.InputError, match="1,500 values"):
        blocks.design(network(name=pd.RangeIndex(1500).map("n{}".format)), "name")


X = YEARS.astype(float)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(year^2)", X**2),
        ("I(-year^2 * 3)", -3 * X**2),
        ("I((year * 2)^2)", 4 * X**2),
        ("I(year**7)", X**7),
        ("I(year^-1)", 1 / X),
        ("poly(year, 7, raw=True)", X**7),
        ("I((year > 2003) + (year > 2005))", 1 * (X > 2003) + (X > 2005)),
        ("I(year > 2003 & year < 2008 | !(year > 2000))", (X > 2003) & (X < 2008) | (X == 2000)),
        ("I(year %% 4 + year %/% 4)", X % 4 + X // 4),
        ("I(`venue` in ['a', 'venue^'])", VENUES == "a"),
        ("{log(`year`) * `page count`}", np.log(X) * (X % 5)),
    ],
)
def test_arithmetic_means_what_it_does_in_r(term, expected):
    np.testing.assert_allclose(blocks.design(NET, term).matrix[:, -1], expected)


def test_numbers_past_64_bits_keep_their_size():
    assert blocks.design(network(size=[1e30, 2.0]), "size").matrix[:, 1].tolist() == [1e30, 2]


def test_a_fit_from_release_0_2_keeps_its_own_meaning():
    with Choices(remembered := {}):
        blocks.design(NET.subset(slice(None)), "I(year^2)")
        del remembered["design:I(year^2)"]["as_python"]
        with pytest.warns(pt.DataWarning, match="XOR"):
            assert blocks.design(network(Year=[2017]), "I(year^2)").matrix[0, 1] == 2017 ^ 2


@pytest.mark.parametrize(
    "formula",
    [
        "venue * year - 1",
        "(year + venue + `page count`)^2",
        "venue / year + 2:`page count`",
        "year %in% venue",
        "0 + C(venue, Treatment('c')) + C(year // 10):scale(year)",
        "cr(year, df=3) + cc(`page count`, 3) + bs(year, knots=[2005], degree=2)",
        "poly(center(year), 2) + I(venue == 'a') + exp(`page count` / 2)",
    ],
)
def test_terms_and_values_are_those_of_formulaic(formula):
    table = pd.DataFrame({"year": YEARS, "venue": VENUES, "page count": YEARS % 5})
    expected, found = (
        formulaic.model_matrix(formula, table, context={}),
        blocks.design(NET, formula),
    )
    assert found.terms.tolist() == list(expected)
    np.testing.assert_allclose(found.matrix, expected.to_numpy(float), atol=1e-12)


BAITED = network(year=YEARS, **{"print RAN": YEARS})
PIECES = st.sampled_from(
    [
        *"`'\"()[]{}~+^,.%\\ #",
        "'`'",
        "==",
        "year",
        "print('RAN')",
        "I(",
        "C(",
        "s(",
        "lambda:",
        "f'",
    ]
)


@settings(max_examples=300)
@given(st.builds(str.format, st.sampled_from(["{}", "I({})"]), st.lists(PIECES).map("".join)))
@example("I(year + ('`' == print('RAN') == '`'))")
@example("scale(year, print('RAN')()) ~ year")
@example("""s(year, extrapolation='"]+[print(1)]#')""")
def test_no_formula_reaches_eval(formula):
    blocks.design(BAITED, "s(year) + C(year)")  # importing a module may call eval
    with patch.object(builtins, "eval") as evaluated, suppress(pt.InputError):
        assert np.isfinite(blocks.design(BAITED, formula).matrix).all()
    assert not evaluated.called
