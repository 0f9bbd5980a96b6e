"""Dates as people write them, and years that lie far from all the others."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data.authors import unaccented
from ppl_topics.data.ids import as_text
from ppl_topics.errors import DataWarning
from ppl_topics.io.columns import name_words, plain_name

YEAR = re.compile(r"(?<!\d)(?<!\d\.)(1[0-9]{3}|2[01][0-9]{2})(?!\d)")
_TIME_OF_DAY = (
    r"(?i)T?\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]\.?m\b\.?)?"
    r"(?: ?(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?\b)?(?: ?\([^()]*\)|[ \[][a-z]+/[a-z_]+\]?)?"  # its zone
)
_LONGEST = 60  # characters
# A month may be cut short to three letters. English, German, French, Spanish, Portuguese, Italian,
# Dutch and the Scandinavian languages, without accents.
_MONTHS = [
    "january januar janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz mrz mars marts marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei maj",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus augusti",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre desember",
]
_MONTH = {
    name[:end]: month
    for month, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for end in range(3, len(name) + 1)
}
# Weekdays, ordinals, time zones and the like.
_FILLER = re.compile(
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|st|nd|rd|th|er|of|at|de|z"
    r"|utc|gmt|uhr|[a-z]{1,2}[sed]t|[年月日년월일]"
)
_WEEKDAY = re.compile(r"^([^\d, ]{2,14}), *(?=\d\d?\D)")  # in any language: "Montag, 14. Mai"
_NAMED_FOR_TIME = re.compile(
    r"\w*(?:date|datum|timestamp)|datetime|time|day|utc|ts|when|created|published|posted|issued"
    r"|sent|submitted|fecha|dato|tarih|дата|日期|日付"
)
# A year alone, or after a day and the name of a month in any language.
_YEAR_CELL = r"(?:\D{0,16}\d\d?\.? \D{3,20} )?(?:1[89]\d|20[0-4])\d(?:\.0| \D{1,5})?"
_FIRST_EVENT = re.compile(r"(?i)creat|publi|post|sent|issue|submi|first")
_LATER_EVENT = re.compile(r"(?i)updat|modif|edited|revis|last|added|accession|index|scrap|crawl")
_NOT_THE_DOCUMENTS = re.compile(
    r"birth\w*|born|[dy]ob|death|died|written|query\w*|access\w*|export\w*"
)
_OTHER_NUMBERS = re.compile(
    r"ids?|no|num|number|\w*code|zip|phone|user|parent|count|length|size|score|rating|pages?|volume"
)
# The range of numbers that stand for 1954 to 2064 or so, how many make a day, and day 0.
_CLOCKS = [
    (20_000, 60_000, 1, "1899-12-30"),  # Excel
    # Unix times, in seconds and on to nanoseconds
    *((1e8 * n, 3e9 * n, 86_400 * n, "1970-01-01") for n in (1, 1e3, 1e6, 1e9)),
]
# From 1995 to 2034. Few other numbers keep within the first two; prices may within the last.
_RECENT_UNIX_TIMES = (7.9e8, 2.05e9), (7.9e11, 2.05e12)
RECENT_SERIALS = 34_700, 49_300
_QUARTER = re.compile(r"(?:(\d{4})\W?)?q([1-4])(?(1)|\W?(\d{4}))")
_SHORT_DATE = re.compile(r"^(\d\d)[-/.](\d\d)[-/.](\d\d)\s*$")
_NO_DATE = (np.nan, np.nan, np.nan, False)


def _read(cell: str) -> tuple[float, float, float, bool]:
    """The year, month and day as far as they are given, and whether the last two may be swapped."""
    if len(cell) > _LONGEST:
        return _NO_DATE
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(?:t\d{4,6}|\d{6})?(?!\d)", r"\1-\2-\3", unaccented(cell))
    if quarter := _QUARTER.fullmatch(text):  # it counts as its first month
        return int(quarter[1] or quarter[3]), 3 * int(quarter[2]) - 2, np.nan, False
    if (weekday := _WEEKDAY.match(text)) and weekday[1].rstrip(".") not in _MONTH:
        text = text[weekday.end() :]
    numbers = re.findall(r"[0-9]+", text)
    words = [word for word in re.findall(r"[^\W\d]+", text) if not _FILLER.fullmatch(word)]
    if not numbers:
        return _NO_DATE
    is_one = len(numbers) + bool(words) in (2, 3) and sum(len(n) > 2 for n in numbers) < 2
    if not (is_one and all(word in _MONTH for word in words)):
        year = YEAR.search(text)  # as in "Spring 2019" and "2019 Dec-2020 Jan"
        return (int(year[1]), np.nan, np.nan, False) if year else _NO_DATE
    year_first = len(numbers[0]) == 4
    written = numbers.pop(0 if year_first else -1)
    rest = [_MONTH[word] for word in words[:1]] + [int(number) or np.nan for number in numbers]
    is_month_and_year = re.fullmatch(r"[a-z]+-\d\d", text)  # as Excel shows it; "Jun 15" is a day
    if len(written) != 4 and (len(written) != 2 or not (is_month_and_year or len(rest) == 2)):
        return _NO_DATE
    whole = int(written) + (len(written) == 2) * (2000 if int(written) < 50 else 1900)
    month, day = (*rest, np.nan)[:2]
    if len(rest) == 1 and month > 12 and year_first:  # a span, such as 2019-20
        return whole, np.nan, np.nan, False
    return whole, month, day, len(rest) == 2 and not (year_first or words)


def _open_with_years(first: np.ndarray, last: np.ndarray) -> bool:
    """For dates such as 21-03-29: the first numbers are too large for days, or the last ones fill
    a month as days do.
    """
    fill_a_month = 28 <= last.max() <= 31 and len(set(last)) > len(set(first))
    return fill_a_month or (first > 31).sum() > (last > 31).sum()


def _parts(values: Any) -> tuple[np.ndarray, str]:
    """[year, month, day] by cell, NaN where not given; and how doubtful dates were taken."""
    cells = as_text(values)
    if any(":" in cell for cell in cells.tolist()):
        cells = cells.str.replace(_TIME_OF_DAY, " ", regex=True)
    codes, cells = pd.factorize(cells)
    short = [match.group(1, 3) for match in map(_SHORT_DATE.match, cells.tolist()) if match]
    if short and _open_with_years(*np.array(short, int).T):
        cells = cells.str.replace(_SHORT_DATE, r"\3.\2.\1", regex=True)
    year, month, day, swappable = np.array([*map(_read, cells.tolist())], float).reshape(-1, 4).T
    swappable = swappable > 0
    day_first, month_first = (swappable & (month > 12)).sum(), (swappable & (day > 12)).sum()
    doubtful = swappable & (month <= 12) & (day <= 12) & (month != day)
    dotted = cells[swappable].str.contains(".", regex=False).all()  # only ever day first
    # Monthly figures are dated on one day of each month.
    is_day_first = day_first > month_first
    if day_first == month_first:
        is_day_first = dotted or len(set(month[swappable])) == 1 < len(set(year[swappable]))
    doubt = ""
    if doubtful.any() and bool(day_first) == bool(month_first) and not dotted:
        order = "day first" if is_day_first else "month first"
        doubt = f"such as {cells[doubtful.argmax()].strip()!r}, which were read {order}"
    swapped = swappable & (month > 12) | doubtful & is_day_first
    parts = np.array([year, np.where(swapped, day, month), np.where(swapped, month, day)])
    parts[:, (parts[1] > 12) | (parts[2] > 31) | (year < 1)] = np.nan
    parts[:, _days(parts).astype("M8[M]") != _days(parts, in_month=1).astype("M8[M]")] = np.nan
    return parts[:, codes], doubt


def _days(parts: np.ndarray, in_month: int | None = None) -> np.ndarray:
    year, month, day = np.nan_to_num(parts, nan=1).astype(int)
    first = (12 * (year - 1970) + month - 1).astype("M8[M]").astype("M8[D]")
    return first + ((in_month or day) - 1)


def date_parts(values: Any) -> np.ndarray:
    """[3, cells]: the year, the month and the day, each NaN where it is not given."""
    return _parts(values)[0]


def in_years(values: Any) -> np.ndarray:
    """Dates as years with a fraction, from 0 on 1 January. Anything else is NaN."""
    days = _days(parts := date_parts(values))
    return parts[0] + (days - days.astype("M8[Y]")).astype(int) / 366


def is_named_for_time(name: Any) -> bool:
    is_month = plain_name(name) in ("month", "yearmonth")  # but not "income per month"
    return is_month or any(map(_NAMED_FOR_TIME.fullmatch, name_words(name)))


def _as_cells(column: Any, is_date: bool) -> pd.Index:
    """As text. Numbers count days or seconds only in a column that is known to hold dates."""
    cells = as_text(column)
    if not is_date:
        return cells
    # A spreadsheet leaves the dates that it could not read as text, among its serial numbers.
    numbers = cells.where(cells.str.fullmatch(r"\d+(\.\d+)?(e\+\d+)?")).to_numpy(float)
    for low, high, a_day, start in _CLOCKS:
        inside = (numbers > low) & (numbers < high)
        if inside.sum() > 0.9 * np.isfinite(numbers).sum():
            days = np.datetime64(start) + np.where(inside, numbers // a_day, 0).astype(int)
            return cells.where(~inside, days.astype(str))
    cells = cells.str.replace(r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", r"\1/\2/\3", regex=True)
    return cells.str.replace(r"^((?:19|20)\d\d)(0[1-9]|1[0-2])$", r"\1-\2", regex=True)


def _sample(column: pd.Series) -> list[Any]:
    filled = np.flatnonzero(pd.notna(column.array))
    return column.array.take(filled[:: len(filled) // 200 + 1]).tolist()


def is_within(column: pd.Series, *ranges: tuple[float, float]) -> bool:
    """Whether it has several numbers, all in one of these ranges, and no name such as "code"."""
    if any(map(_OTHER_NUMBERS.fullmatch, name_words(column.name))):
        return False
    try:
        numbers = {float(cell) for cell in _sample(column) if cell != ""}
    except (TypeError, ValueError):
        return False
    return len(numbers) > 4 and any(low < min(numbers) <= max(numbers) < up for low, up in ranges)


def holds_dates(column: pd.Series, is_date: bool = False) -> bool:
    """Whether half of the filled cells give a month and a year. `is_date`: the user said so."""
    is_date = is_date or is_named_for_time(column.name) or is_within(column, *_RECENT_UNIX_TIMES)
    cells = _as_cells(_sample(column), is_date)
    cells = cells[cells != ""]
    likely = sum(bool(re.search(r"\d\D|\D\d|\d{8}", cell[:_LONGEST])) for cell in cells.tolist())
    if not likely or (2 * likely < len(cells) and not is_date):  # most columns end here, quickly
        return False
    year, month, _ = date_parts(cells.str[: 2 * _LONGEST])
    dated = np.isfinite(month) & (is_date | (year > 1500))
    if cells.str.fullmatch(r"[-\d]\d*(\.\d+)?").all():  # other numbers, such as ids, may fit
        compact = cells.str.fullmatch(r"(19|20)\d{6}(\d{6})?") & dated
        return bool(compact.any() if is_date else compact.all() and cells.nunique() > 4)
    is_version = cells.str.fullmatch(r"\d\.\d\d?\.\d\d?").any() and not is_date
    seasons = {year for year, month in zip(year, month, strict=True) if month == (year + 1) % 100}
    is_season = len(seasons) == len(set(cells[dated])) > 1  # such as 2010-11 and 2011-12
    return 2 * dated.sum() >= max(len(cells), 1) and not is_version and not is_season


def holds_years(column: pd.Series) -> bool:
    """Whether nine in ten cells are years, from 1800 to 2049, and they are not all one year."""
    if any(map(_OTHER_NUMBERS.fullmatch, name_words(column.name))):
        return False
    cells = as_text(_sample(column))
    years = cells[cells.str.fullmatch(_YEAR_CELL)]
    return len(years) >= max(5, 0.9 * (cells != "").sum()) and years.nunique() > 1


def dating_column(table: pd.DataFrame, holds: Callable[[pd.Series], bool]) -> Any:
    """The column that says when the documents appeared, going by what it `holds`; or None."""
    names = [n for n in table if not any(map(_NOT_THE_DOCUMENTS.fullmatch, name_words(n)))]
    names.sort(key=lambda n: (bool(_LATER_EVENT.search(str(n))), not _FIRST_EVENT.search(str(n))))
    return next((name for name in names if holds(table[name])), None)


def in_iso_form(column: pd.Series, earlier: Any = ()) -> pd.Series:
    """A column of dates as 2021-03-31; itself, if it is so already. Other cells stay as they are.

    The `earlier` cells of the same column help to tell the day from the month.
    """
    is_iso = as_text(column).str.match(r"\d{4}-\d\d(?:-\d\d|$)|$")
    if is_iso.all():
        return column
    cells = _as_cells(column, is_date=True)
    parts, doubt = _parts([*cells, *earlier])
    if doubt:
        warnings.warn(
            f"Day and month cannot be told apart in dates of {column.name!r}, {doubt}. "
            "If that is wrong, write them as 2021-03-31.",
            DataWarning,
            stacklevel=5,
        )
    parts = parts[:, : len(cells)]
    dated = np.isfinite(parts[1])
    if is_iso[dated].all():
        return column
    written = [
        "-".join(f"{part:02.0f}" for part in date if part > 0) for date in parts.T[dated].tolist()
    ]
    rewritten = np.array(cells, object)
    rewritten[dated] = written
    return pd.Series(rewritten, column.index, name=column.name).replace("", np.nan).infer_objects()


_FEWEST_YEARS = 10
_FAR_SHARE = 0.01


def far(years: np.ndarray) -> np.ndarray:
    """Which years would sway a trend alone, as 1015 among 1990 to 2020 would.

    They are at most 1% of the years (or one) at either end, beyond a gap that is longer than the
    span of the rest, and than either ten years or five such spans and a year. Stand-ins for a
    missing year, such as 0 and 9999, are far however many they are.
    """
    known = np.sort(years[(years > 0) & (years < 2200)])
    if len(known) < _FEWEST_YEARS:
        return (years <= 0) | (years >= 2200)
    few = max(1, int(_FAR_SHARE * len(known)))
    span = known[-few - 1] - known[few]
    gaps = np.flatnonzero(np.diff(known) > max(span, min(10, 5 * span + 1)))
    first = known[gaps[gaps < few].max(initial=-1) + 1]
    last = known[gaps[gaps >= few].min(initial=len(known) - 1)]
    return (years < first) | (years > last)
