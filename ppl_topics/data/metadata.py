"""The documents' other columns, and the groups that they put documents in."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.authors import folded, name_key
from ppl_topics.data.dates import (
    date_parts,
    dating_column,
    holds_dates,
    holds_years,
    in_iso_form,
    in_years,
)
from ppl_topics.data.ids import as_text, id_key, locate
from ppl_topics.data.matrices import compact
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.io.citations import venue_words
from ppl_topics.io.columns import (
    cell_text,
    column_named,
    find_column,
    name_words,
    odd_cells,
    plain_name,
    typed,
    ungrouped,
)
from ppl_topics.io.exports import usual_names

_MOST_COMPARED = 50  # journals with the same initials


def _role_column(metadata: pd.DataFrame, columns: Mapping[str, Any], role: str) -> Any:
    """The column that was read for this role, or else one that is named for it; or None."""
    if role in columns and columns[role] is None:
        return None
    named = {plain_name(name): name for name in reversed(metadata.columns)}
    names = [columns.get(role), *map(named.get, [plain_name(role), *usual_names(role)])]
    found = next((name for name in names if np.isscalar(name) and name in metadata), None)
    if found is None and role == "year":
        date = _role_column(metadata, columns, "date")
        return dating_column(metadata, holds_years) if date is None else date
    return dating_column(metadata, holds_dates) if found is None and role == "date" else found


def metadata_column(net: Any, name: Any) -> Any:
    """The column of that name, or the one with that role: "venue" finds "Source title"."""
    column = find_column(net.metadata, name)
    if column is None and isinstance(name, str):
        column = _role_column(net.metadata, net.columns, name)
    return column_named(net.metadata, name) if column is None else column


def role_values(metadata: pd.DataFrame, columns: Mapping[str, Any], role: str) -> pd.Series | None:
    name = _role_column(metadata, columns, role)
    values = None if name is None else metadata[name]
    if role == "doi":
        dois = as_text(metadata.index if values is None else values).map(id_key)
        dois = pd.Series(dois, metadata.index, name=role).where(dois.str.match(r"10\.\d+/"))
        return None if values is None and dois.isna().all() else dois
    if values is None or values.dtype.kind in "iuf" or role not in ("year", "citation_count"):
        return values
    cells = as_text(date_parts(values)[0]) if role == "year" else as_text(values).map(ungrouped)
    return pd.to_numeric(pd.Series(cells, metadata.index, name=name), errors="coerce")


def times_in(net: Any, name: Any) -> np.ndarray | None:
    """A column of years or dates, in years with their fractions. None for any other column."""
    if name is None:
        return None
    column = net.metadata[name]
    is_time = name in map(net.columns.get, ("year", "date")) or "year" in name_words(name)
    is_time = is_time or plain_name(name) in (*usual_names("year"), *usual_names("date"))
    if column.dtype.kind in "iuf":
        years = column.to_numpy(float, na_value=np.nan)
        is_time = is_time or (
            holds_years(column) and name == _role_column(net.metadata, net.columns, "year")
        )
        is_time = is_time and 2 * np.sum((years >= 1000) & (years < 2200)) > column.count()
        return years if is_time else None
    if not (is_time or holds_dates(column)):
        return None
    years = in_years(column)
    return years if 2 * np.isfinite(years).sum() >= max((as_text(column) != "").sum(), 1) else None


def time_column(net: Any, finest: bool = False) -> Any:
    """The column of years, or that of dates if the years are under three apart or `finest` is set.

    Dates stand for the years only if every document has one, within its year.
    """
    year = _role_column(net.metadata, net.columns, "year")
    years = times_in(net, year)
    if not finest and years is not None and np.nanmax(years) - np.nanmin(years) >= 3:
        return year
    date = _role_column(net.metadata, net.columns, "date")
    dates = times_in(net, date)
    if years is None:
        return None if dates is None else date
    return date if dates is not None and np.array_equal(dates // 1, years // 1) else year


def matched_metadata(metadata: Any, ids: pd.Index) -> pd.DataFrame:
    """Rows meet documents by id if the table is indexed by the ids, and otherwise in order."""
    table = pd.DataFrame(metadata)
    if table.shape[1] == 0:
        return pd.DataFrame(index=ids)
    if len(table) != len(ids):
        raise InputError(f"The metadata has {len(table):,} rows for {len(ids):,} documents.")
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The metadata has two columns named {name!r}.")
    # A sorted or shuffled table keeps its old row numbers, which are not ids.
    if table.index.name is not None or not pd.api.types.is_integer_dtype(table.index):
        index = as_text(table.index)
        if index.is_unique and ((rows := locate(index, ids)) >= 0).all():
            table = table.iloc[rows]
    return table.set_axis(ids)


def typed_metadata(
    table: pd.DataFrame, mended: Container[Any] = (), *, date: Any = None, like: Any = None
) -> pd.DataFrame:
    """Numbers as numbers, even with a few odd cells in the `mended` columns; dates as 2021-03-31.

    `date` is known to hold dates. A column is read as that of the network `like` was.
    """
    earlier = pd.DataFrame() if like is None else like.metadata
    columns: dict[Any, pd.Series] = {}
    for name in table:
        written = column = typed(table[name])
        spare = f"{name} (as written)"
        if (before := find_column(earlier, name)) is not None:
            is_date = as_text(earlier[before].dropna()[:100]).str.match(r"\d{4}-\d\d").any()
            is_date = is_date and holds_dates(earlier[before])
        else:
            is_date = not str(name).endswith("(as written)") and holds_dates(column, name == date)
        if is_date:
            column = in_iso_form(column, earlier.get(f"{before} (as written)", ()))
        elif name in mended and (odd := odd_cells(column)) is not None:
            column = typed(column.mask(odd))
            warnings.warn(
                f"The column {name!r} holds numbers, so {odd.sum():,} other cells, such as "
                f"{written[odd].iloc[0]!r:.40} for {odd.idxmax()!r}, count as missing; "
                f"{spare!r} keeps them.",
                DataWarning,
                stacklevel=4,
            )
        columns[name] = column
        if column is not written:
            columns[spare] = written
    return pd.DataFrame(columns, index=table.index)


def one_spelling(cells: Iterable[Any], *, are_journals: bool = True) -> list[str]:
    """Each name as it is best spelled: databases differ in capitals, brackets and abbreviations."""
    names = [cell_text(cell) for cell in cells]
    counts = Counter(filter(None, names))
    best = {}
    for name in sorted(counts, key=lambda name: (not name.isupper(), counts[name], name)):
        best[_title_key(name)] = name
    whole = _whole_titles(best) if are_journals else {}
    chosen = {name: best[_title_key(name)] for name in counts}
    return [whole.get(chosen[name], chosen[name]) if name else "" for name in names]


def _title_key(name: str) -> str:
    """Small words count: "Science & Education" is not "Science Education"."""
    return folded(re.sub(r"(?i)^the ", "", name).replace("&", "and")) or name


def _whole_titles(titles: dict[str, str]) -> dict[str, str]:
    """A journal -> the one other title that it abbreviates, or adds a place or a subtitle to."""
    words = {title: venue_words(title) for title in sorted(titles.values())}
    by_initials = defaultdict(list)
    for title, own in words.items():
        by_initials["".join(word[0] for word in own)].append(title)
    found = {}
    for title in words:
        bare = re.sub(r" [(\[][^\d()\[\]]*[)\]]$| : .*", "", title)
        short = venue_words(bare)
        alike = by_initials.get("".join(word[0] for word in short), [])[:_MOST_COMPARED]
        fuller = [other for other in alike if _is_short_for(short, words[other])]
        fullest = [a for a in fuller if not any(_is_short_for(words[a], words[b]) for b in fuller)]
        is_spelled_out = re.search(r"(?i) (?:of|and|for|on|in|&) ", bare)
        is_short = len(fullest) == 1 and not is_spelled_out
        found[title] = fullest[0] if is_short else titles.get(_title_key(bare), title)
    return found


def _is_short_for(short: tuple[str, ...], long: tuple[str, ...]) -> bool:
    """As "J Appl Phys" is. "Physical Review A" is not short for "Physical Review Applied"."""
    cut = [(word, whole) for word, whole in zip(short, long, strict=True) if word != whole]
    if len(short) < 2 or (len(short[-1]) == 1 < len(long[-1]) and short[-1] != "j"):
        return False
    # A word is cut at its end, or is contracted as "Natl" is.
    fits = (b.startswith(a) or a == b[:3] + b[-1] for a, b in cut)
    return all(fits) and any(len(b) > len(a) + 2 and b.isalpha() for a, b in cut)


def membership(lists: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, pd.Index]:
    """[rows, groups] of ones, and the groups' names as first spelled."""
    numbers: dict[str, int] = {}
    names: list[str] = []
    columns: list[int] = []
    starts = [0]
    for row in lists:
        groups = set()
        for name in row:
            if key := name_key(name):
                groups.add(numbers.setdefault(key, len(numbers)))
                if len(numbers) > len(names):
                    names.append(name)
        columns += groups
        starts.append(len(columns))
    entries = (np.ones(len(columns), dtype=np.int32), np.array(columns, dtype=np.int64), starts)
    matrix = sparse.csr_array(entries, shape=(len(starts) - 1, len(names)))
    return compact(matrix), pd.Index(names, dtype=str)
