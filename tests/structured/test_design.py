import numpy as np
import pandas as pd
import pytest
import torch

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
        ("venue", {"Conference": ["a", "z"]}, "'venue' is 'z' in the new document '1'.*'a', 'b'"),
        ("C(year)", {"Year": [1999]}, "'year' is '1999'"),
        ("year", {"Year": ["soon"]}, "'soon'.*numbers"),
        ("year", {"Year": [2001, np.nan]}, "'year' is missing for 1 .* such as '1'"),
        ("month", {}, "no column 'month'"),
        ("y ~ year", {}, "only the terms"),
        ("year +", {}, "cannot be used"),
        ("log(year - 2000)", {}, "not finite for '0'"),
        ("print(year)", {}, "not print"),
        ("I(year.max())", {}, "work that out as a column"),
    ],
)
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
