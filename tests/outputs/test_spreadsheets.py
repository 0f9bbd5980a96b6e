import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_topics.io.spreadsheets import write_csv


def cells(table, delimiter=","):
    text = io.StringIO()
    write_csv(pd.DataFrame(table), text)
    return list(csv.reader(io.StringIO(text.getvalue(), newline=""), delimiter=delimiter))


@pytest.mark.parametrize(
    "text", ["=1+1", "@x", "-2+3", "+cmd|' /C calc'!A0", "\t1", " =1", "\u00a0=1", "＝1", "-5+"]
)
def test_a_formula_stays_text_in_cells_and_headers(text):
    assert cells({text: [text], "n": [-1.5]}) == [["'" + text, "n"], ["'" + text, "-1.5"]]
    assert cells({"id": pd.Categorical([text])})[1] == ["'" + text]


def test_ordinary_ids_and_numbers_come_back_unchanged(tmp_path):
    ids = ["007", "-5", "+1.5e3", "NA", "12345678901234567890", "a-b", "a@b", "'a", "Пчёлы"]
    ids += ["10.1002/(SICI)1097-4571(199009)41:6<391::AID-ASI1>3.0.CO;2-9", 'a, "b"', "a\r\nb"]
    for some in ids[3:9], ids:
        shares = np.random.default_rng(0).random(len(some)) ** 40
        table = pd.DataFrame({"id": some, "share": shares, "n": range(len(some))})
        write_csv(table, tmp_path / "t.csv")
        read = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
        read = read.assign(share=read["share"].map(float), n=read["n"].map(int))
        pd.testing.assert_frame_equal(read, table, check_exact=True)
        assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbfid,share,n\n")
        assert pd.read_csv(tmp_path / "t.csv").columns[0] == "id"


def test_missing_values_other_types_and_no_rows():
    table = {"a": [None, "x"], "b": [np.nan, 0.5], "c": [True, False], "d": [["=1"], -3], 0: [1, 2]}
    assert cells(table)[1:] == [["", "", "True", "['=1']", "1"], ["x", "0.5", "False", "-3", "2"]]
    assert cells(pd.DataFrame(table)[:0]) == [["a", "b", "c", "d", "0"]]


def test_a_long_table_is_written_whole_and_in_order():
    ids = [f"d{row}" for row in range(120_000)]
    assert [row[0] for row in cells({"id": ids, "n": 1})[1:]] == ids


@given(st.lists(st.text("=+-@;,\"'\t\r\n a1", max_size=8), min_size=2, max_size=2))
def test_no_cell_is_a_formula_whatever_the_readers_separator(texts):
    table = {"id": texts[:1], "title": texts[1:], "n": [1]}
    assert [cell.replace("'", "") for cell in cells(table)[1][:2]] == [
        text.replace("'", "") for text in texts
    ]
    for delimiter in ",;\t":
        for row in cells(table, delimiter):
            for cell in row:
                assert not re.match(r"[=+@-]", cell) or re.fullmatch(r'[+-]1+(,".*)?', cell, re.S)
