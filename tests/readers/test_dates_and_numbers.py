"""Every way of writing a date or a count means the same, wherever it is used."""

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.data.dates import far, in_years
from ppl_topics.models import blocks, encodings
from ppl_topics.report.documents import groupings, times_of, years_of

DAYS = pd.date_range("1998-11-03", periods=40, freq="53D")
YEARS = (DAYS.year + (DAYS.day_of_year - 1) / 366).to_numpy()
SECONDS = (DAYS - pd.Timestamp("1970")).days * 86_400 + 36_000
SPELLINGS = {
    **{
        form: DAYS.strftime(form)
        for form in [
            *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"),
            *("%Y%m%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%Y %b %d", "%Y年%m月%d日"),
            *("%Y-%m-%dT23:30:00-05:00", "%d/%m/%Y 10:00:00", "%m/%d/%Y 9:05 PM"),
            *(
                "%a %b %d 08:00:00 +0000 %Y",
                "%a, %d %b %Y 08:00:00 GMT",
                "%Y%m%dT101500Z",
                "%Y%m%d101500",
            ),
            *("%y-%m-%d", "%Y/%m/%d 9:05:00 AM GMT+1", "%Y-%m-%d 10:00:00.5+00"),
            *(
                "%a %b %d %Y 10:00:00 GMT+0100 (Central European Time)",
                "%Y-%m-%d 10:00 Asia/Tokyo",
            ),
        ]
    },
    "timestamps": DAYS,
    "Excel": (DAYS - pd.Timestamp("1899-12-30")).days + 0.25,
    "Excel, some as text": np.where(
        DAYS.day > 12, DAYS.strftime("%d/%m/%Y"), (DAYS - pd.Timestamp("1899-12-30")).days
    ),
    "Unix": SECONDS,
    "Unix nanoseconds": SECONDS * 10**9,
    "Unix milliseconds": SECONDS * 1000,
}


def read(like=None, **columns):
    return pt.read_network(pd.DataFrame(columns).assign(text="voles dig"), like=like)


@pytest.mark.parametrize("form", SPELLINGS)
def test_a_date_means_the_same_in_trends_formulas_and_periods(form):
    net, plain = read(created_at=SPELLINGS[form]), read(created_at=SPELLINGS["%Y-%m-%d"])
    assert times_of(net) == pytest.approx(YEARS, abs=1e-9)
    assert net.column("year").tolist() == years_of(net).tolist() == DAYS.year.tolist()
    assert blocks.design(net, "created_at").matrix[:, 1] == pytest.approx(YEARS, abs=1e-9)
    periods, expected = (encodings.periods(each, "created_at") for each in (net, plain))
    assert (periods.labels, list(periods.codes)) == (expected.labels, list(expected.codes))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%Y%m%d", "%d-%b-%y"])
def test_dates_are_found_by_their_values(form):
    net = read(birthday=DAYS[::-1].strftime(form), wann=DAYS.strftime(form))
    assert times_of(net) == pytest.approx(YEARS, abs=1e-9)
    assert list(net.metadata["wann (as written)"].astype(str)) == list(DAYS.strftime(form))


@pytest.mark.parametrize(
    "cells",
    [
        [20150301, 20150999, 20151234],
        [42000, 43000, 44000],
        ["1.2.10", "3.10.12", "2.1.11"],
        ["2010-11", "2011-12", "2012-13"],
        ["May", "June 2", "room 2019"],
    ],
)
def test_other_things_are_not_dates(cells):
    net = read(code=cells)
    assert (net.metadata["code"].tolist(), times_of(net)) == (cells, None)


@pytest.mark.parametrize("cells", [[202101, 202110], ["2021-Q1", "2021Q4"], ["Q1 2021", "Q4/2021"]])
def test_months_and_quarters(cells):
    assert read(month=cells).column("date").tolist() == ["2021-01", "2021-10"]


def test_a_stand_in_does_not_turn_short_dates_round():
    years = in_years(["12/31/19", "01/15/20", "99/99/99"]) // 1
    assert np.array_equal(years, [2019, 2020, np.nan], equal_nan=True)


def test_a_document_is_dated_by_its_first_event():
    net = read(last_post=DAYS[::-1], filed=DAYS)
    assert times_of(net) == pytest.approx(YEARS, abs=1e-9)


def test_months_in_other_languages_and_impossible_days():
    years = in_years(["3. März 2015", "3 de marzo de 2015", "1er août 2015", "30/02/2015", ""])
    assert years[:3] == pytest.approx(2015 + np.array([61, 61, 212]) / 366)
    assert np.isnan(years[3:]).all()


def test_days_that_could_be_months_are_mentioned_or_read_as_before():
    cells = ["03/04/2015", "05/06/2016"]
    with pytest.warns(pt.DataWarning, match="cannot be told apart.*'03/04/2015'.*month first"):
        assert read(date=cells).metadata["date"].tolist() == ["2015-03-04", "2016-05-06"]
    new = read(like=read(date=SPELLINGS["%d/%m/%Y"]), date=cells)
    assert new.metadata["date"].tolist() == ["2015-04-03", "2016-06-05"]


def test_dates_within_a_year_are_grouped_by_month():
    net = read(year=[2022] * 3, date=["30/01/2022", "15/03/2022", "16/03/2022"])
    assert groupings(net)[0].labels == ["2022-01", "2022-02", "2022-03"]


@pytest.mark.parametrize("wrong", [1015, 215, 2105, 20155, 1900])
def test_a_year_far_from_the_others_sways_nothing(wrong):
    years = np.repeat(np.arange(1995, 2015), 3)
    net, right = read(Year=[wrong, *years]), read(Year=[np.clip(wrong, 1995, 2014), *years])
    assert any(str(wrong) in note and "far from" in note for note in net.notes)
    assert net.column("year").iloc[0] == wrong
    assert np.array_equal(times_of(net), [np.nan, *years], equal_nan=True)
    assert encodings.covariate(net, "year", complete=False).isna().tolist() == [True] + [False] * 60
    with pytest.warns(pt.DataWarning, match=str(wrong)):
        assert np.array_equal(*(blocks.design(each, "year").matrix for each in (net, right)))
    with pytest.warns(pt.DataWarning, match=str(wrong)):
        periods, expected = (encodings.periods(each, "year") for each in (net, right))
    assert (periods.labels, list(periods.times)) == (expected.labels, list(expected.times))


def test_stand_ins_for_a_missing_year_are_left_out_however_many():
    years = [0, 0, 0, 9999, *range(2000, 2012)]
    assert np.isnan(times_of(read(year=years))).tolist() == [True] * 4 + [False] * 12


def test_a_long_tail_or_a_second_era_is_not_far():
    tail = 2024 - np.random.default_rng(0).exponential(8, 3000).astype(int)
    assert not far(tail.astype(float)).any()
    assert not far(np.r_[np.full(10, 1900.0), np.arange(200) % 5 + 2000]).any()


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("mark", [",", ".", " ", "'"])
def test_citation_counts_with_their_thousands_marked(tmp_path, mark, separator):
    counts = [13235, 8850, 1200, 7]
    table = pd.DataFrame(
        {"text": "vole", "Cited by": [f"{n:,}".replace(",", mark) for n in counts]}
    )
    table.to_csv(tmp_path / "a.csv", sep=separator, index=False)
    assert pt.read_network(tmp_path / "a.csv").column("citation_count").tolist() == counts


@pytest.mark.parametrize(
    ("separator", "cells", "numbers"),
    [
        (",", '"13,235" 5 80 900', [13235, 5, 80, 900]),
        (";", "13.235 5 80 900", [13235, 5, 80, 900]),
        (";", "13,235 5 80 900", [13.235, 5, 80, 900]),
        (",", "13.235 5 80 900", [13.235, 5, 80, 900]),
        (";", "13.235 5.5 80 900", [13.235, 5.5, 80, 900]),
        (",", "１２００ ５．５ 80 ９", [1200, 5.5, 80, 9]),
    ],
)
def test_other_numbers_go_by_the_files_convention(tmp_path, separator, cells, numbers):
    rows = [f"text{separator}views", *(f"vole{separator}{cell}" for cell in cells.split())]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert pt.read_network(tmp_path / "a.csv").metadata["views"].tolist() == numbers


WAVES = [2001, 2004, 2004, 2009, 2013, 2015, 2015, 2018, 2020, 2021]


@pytest.mark.parametrize("name", ["wave", "Erscheinungsjahr", "Έτος", "V3"])
@pytest.mark.parametrize("cells", [WAVES, [*map(str, WAVES[:-1]), ""], [*WAVES[:-1], 1015]])
def test_a_column_of_years_is_found_by_its_values(name, cells):
    table = pd.DataFrame({"text": "voles dig", "born": 1950 + np.arange(10), name: cells})
    net = pt.read_network(table)
    assert f"the year from {name!r}" in net.notes[0]
    given = pt.DocumentNetwork.from_texts(table["text"], metadata=table.iloc[:, 1:])
    for each in net, given:
        assert times_of(each)[:-1].tolist() == WAVES[:-1]
    assert times_of(pt.read_network(table, year=False)) is None


@pytest.mark.parametrize(
    "column",
    [
        {"postcode": WAVES},
        {"word count": WAVES},
        {"V3": [1900, 1200, 2010, 2500, 1999, 3000, 1850, 2020, 700, 1950]},
        {"V3": [2000] * 10},
    ],
)
def test_other_numbers_are_not_years(column):
    assert pt.read_network(pd.DataFrame({"text": "voles dig", **column})).column("year") is None


def test_a_list_among_lone_numbers_is_not_a_missing_number():
    teams = [*map(str, range(30)), "1;2"]
    net = pt.read_network(pd.DataFrame({"text": "voles dig", "teams": teams}))
    assert net.metadata["teams"].tolist() == teams


@pytest.mark.parametrize(
    ("name", "cells", "years"),
    [
        ("V3", SECONDS, YEARS),
        ("V3", SECONDS * 1000, YEARS),
        ("date", DAYS.strftime("%d%m%Y"), YEARS),
        ("date", DAYS.strftime("%d%m%Y").astype(int), YEARS),
        ("V3", DAYS.strftime("segunda-feira, %d de %b de %Y"), YEARS),
        ("V3", DAYS.strftime("%d января %Y г."), DAYS.year),
    ],
)
def test_dates_need_no_familiar_name_or_language(name, cells, years):
    net = pt.read_network(pd.DataFrame({"text": "voles dig", name: cells}))
    assert times_of(net) == pytest.approx(np.asarray(years))


def test_numbers_that_may_not_be_dates_get_a_note():
    table = pd.DataFrame({"text": "voles dig", "V3": 43_000 + np.arange(9), "user": SECONDS[:9]})
    net = pt.read_network(table)
    assert times_of(net) is None and "date='V3'" in " ".join(net.notes)
    assert years_of(pt.read_network(table, date="V3")).tolist() == [2017] * 9
    net = pt.read_network(table.assign(year=range(91, 100)))
    assert "no trends, since 'year' holds cells such as '91'" in " ".join(net.notes)


def test_a_row_of_dashes_under_the_header_is_no_document():
    table = pd.DataFrame({"text": ["", "voles dig"], "year": ["-", "2019"], "score": ["-", "2"]})
    assert pt.read_network(table).column("year").tolist() == [2019]
