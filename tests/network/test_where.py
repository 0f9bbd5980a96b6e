import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.data.expressions import where

TABLE = pd.DataFrame(
    {
        "Year": [2005, 2010, np.nan, 2020],
        "Document Type": ["Article", "review ", None, "Letter & reply"],
        "language": pd.Categorical(["en", "de", "fr", "en"]),
        "date": ["2005-01-02", "2010-03-31T10:00:00", "", "2020-04"],
        "stamp": pd.to_datetime(["2005-01-02", "2010-03-31", None, "2020-04-01"]),
        "open": [True, False, None, True],
        "cited": pd.array([3_000_000, 0, None, 7], "Int64"),
        "keywords": [["Reed beds", "voles"], [], None, ["tides"]],
        "volume": ["1", "12", "", "in press"],
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("year >= 2010 and document_type != 'Review'", [3]),
        ("`document type` != 'REVIEW'", [0, 2, 3]),
        ("`Document Type` == 'letter & reply' OR year < 2006", [0, 3]),
        ("year > 2000 & year < 2015 | language == 'fr'", [0, 1, 2]),
        ("2005 < year <= '2020'", [1, 3]),
        ("language in ['EN', 'de']", [0, 1, 3]),
        ("language not in ('en',) and !(year > 0)", [2]),
        ("year in []", []),
        ("year == ''", [2]),
        ("keywords != ''", [0, 3]),
        ("'reed' in keywords", [0]),
        ("date <= '2010-03'", [0, 1]),
        ("date == '2010-03-31' and stamp == '2010'", [1]),
        ("open", [0, 3]),
        ("open == false", [1]),
        ("cited^3 > 2e19 or log1p(cited) == 0", [0, 1]),
        ("9**9**9**9 > year", [0, 1, 3]),
    ],
)
def test_a_condition_keeps_its_rows(condition, rows):
    kept = where(TABLE, condition)
    assert kept.dtype == bool and kept.shape == (4,)
    assert np.flatnonzero(kept).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("year = 2010", "Compare with =="),
        ("Document Type == 'a'", "backticks"),
        ("", "cannot be read"),
        ("month > 3", "no column 'month'"),
        ("year", "not true or false"),
        ("language == 'en' or 'de'", "'de' is not true or false"),
        ("language in 'en, de'", r"in \['a', 'b'\]"),
        ("language == ['en']", r"use in \["),
        ("year == None", "'' for a blank"),
        ("volume > 3", "'in press' is compared with a number"),
        ("date > 2010-11-15", "'2005-01-02' is compared with a number"),
        ("date > '31/03/2010'", "as '2021-03-31'"),
        ("language * 10**9 == ''", "arithmetic needs"),
        ("language.str.len() > 1", "but not language.str"),
        ("open('notes.txt', 'w')", "but not open"),
    ],
)
def test_a_fault_is_named(condition, message):
    with pytest.raises(pt.InputError, match=message):
        where(TABLE, condition)


NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "1", "3"]),
    lambda x: st.builds("({} {} {})".format, x, st.sampled_from("+-*"), x),
    max_leaves=4,
)
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, NUMBERS, st.sampled_from(["<", "<=", "==", "!=", ">"]), NUMBERS),
    lambda x: st.builds("{} {} {}".format, x, st.sampled_from(["and", "or", "and not"]), x),
    max_leaves=4,
)


@given(CONDITIONS)
def test_it_agrees_with_python_row_by_row(condition):
    rows = [{"a": a, "b": b} for a in range(-2, 3) for b in range(4)]
    expected = [eval(condition, {}, row) for row in rows]
    assert where(pd.DataFrame(rows), condition).tolist() == expected
