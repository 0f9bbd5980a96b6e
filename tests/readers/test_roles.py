"""Each role is found as the formats name it, and a file's own structure is never a document."""

import json
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.cli import arguments, parser
from ppl_topics.data.metadata import one_spelling

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text, "utf-8")
        return pt.read_network(tmp_path if name.endswith("md") else tmp_path / name, **options)

    return read


def first(net, *roles):
    return [net.column(role).iloc[0] for role in roles]


def ris(**fields):
    lines = [f"{tag}  - {value}" for tag, value in {"TY": "JOUR", "TI": "Voles", **fields}.items()]
    return "\n".join([*lines, "ER  - ", ""])


@pytest.mark.parametrize("name", ["pubmed.xml", "endnote.xml"])
@pytest.mark.parametrize(("above", "encoding"), [("", "utf-8"), ("\n", "utf-16")])
def test_xml(name, above, encoding, tmp_path):
    (tmp_path / name).write_text(above + (CASES / name).read_text("utf-8"), encoding)
    net = pt.read_network(tmp_path)
    assert list(net.ids) == ["10.5555/burrows", "902", "903"]
    assert list(net.titles) == ["CO2 in burrows of marsh voles", "Seals", "Tides"]
    assert list(net.column("year")) == [2018, 2019, 2020]
    assert list(net.column("venue")[:2]) == ["Invented letters"] * 2
    assert list(net.authors.names) == ["Brask, Tilda", "Olm, R"]
    assert {"dig", "sway"} <= set(net.vocabulary) - {"publisher"} == set(net.vocabulary)
    assert name == "endnote.xml" or net.citations.toarray()[1].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "field",
    [
        {"L3": "10.5555/a"},
        {"M3": "doi: 10.5555/a"},
        {"N1": "doi: 10.5555/a"},
        {"L2": "http://dx.doi.org/10.5555/a"},
        {"UR": "https://doi.org/10.5555/a.", "N1": "Erratum in doi: 10.5555/b"},
        {"DO": "https://doi-org.library.example/10.5555/a"},
    ],
)
def test_a_doi_in_ris(read, field):
    assert first(read("a.ris", ris(**field)), "doi", "type") == ["10.5555/a", "JOUR"]


@pytest.mark.parametrize(
    "fields",
    [
        {"JA": "Invented Letters", "C3": "PUBMED 1,EMBASE 2"},
        {"JO": "Invented Letters", "T2": "A special issue on voles"},
        {"JO": "Invent. Lett.", "T2": "Invented Letters"},
    ],
)
def test_the_journal_in_ris(read, fields):
    assert first(read("a.ris", ris(**fields)), "venue") == ["Invented Letters"]


def test_what_ovid_writes_between_records(read):
    after = "NL  - Lett\n\nLink to the full text: https://example.org/seals\n\n"
    net = read("a.ris", "".join(f"{n}.\n{ris(ID=n, Y1='2020//')}{after}" for n in (1, 2)))
    assert (list(net.ids), list(net.vocabulary)) == (["1", "2"], ["voles"])
    assert list(net.column("year")) == [2020, 2020]


def test_ris_whose_records_do_not_open_with_their_type(read):
    assert len(read("a.ris", f"AB  - Seals\n{ris()}AB  - Tides\n{ris()}").vocabulary) == 3


def test_patents(read):
    header = "Lens ID,Publication Date,Title,Inventors,Cites Patent Count,Cited by Patent Count\n"
    row = "000-{0},2015-02-01,Folding rudder for a small dinghy,BRASK TILDA;;OLM RAVI,3,1{0}\n"
    net = read("a.csv", header + row.format(1) + row.format(2))
    assert list(net.column("citation_count")) == [11, 12]
    assert (list(net.authors.names), list(net.column("year"))) == (
        ["BRASK TILDA", "OLM RAVI"],
        [2015, 2015],
    )


def test_springers_names_and_pubmeds_full_stop(read):
    header = "Item Title,Publication Title,Item DOI,Authors,Content Type\n"
    net = read("a.csv", header + "Voles,Letters,10.5555/a,JoAnn McKayÉva OlmR. DeVenn,Article")
    assert list(net.authors.names) == ["JoAnn McKay", "Éva Olm", "R. DeVenn"]
    assert first(net, "title", "venue", "type") == ["Voles", "Letters", "Article"]
    net = read("b.csv", 'PMID,Title,Authors,Journal/Book\n1,Voles,"Olm R, Brask TK.",Lett')
    assert list(net.authors.names) == ["Olm R", "Brask TK"]


def test_a_plain_tables_roles_are_named_in_the_notes_and_can_be_chosen(tmp_path):
    table = pd.DataFrame({"Cites": [4], "Title": "Voles", "Year": 2001, "Source": "Letters"})
    table = table.assign(Type="Book", filed="31/01/1999", short="Seals", outlet="Notes")
    net = pt.read_network(table)
    assert first(net, "citation_count", "venue", "type") == [4, "Letters", "Book"]
    assert "the venue from 'Source'" in net.notes[0]
    assert net.notes[0].endswith("No column was found for: authors, DOI, references.")
    table.to_csv(tmp_path / "a.csv", index=False)
    flags = ["--date", "filed", "--title-column", "short", "--venue", "outlet", "--out", "out"]
    net = arguments.network(parser().parse_args(["fit", str(tmp_path / "a.csv"), *flags]))
    assert first(net, "title", "year", "venue") == ["Seals", 1999, "Notes"]


def test_an_exports_roles_can_be_chosen(read):
    text = ris(PY=2001, Y2="1999/05/31/", T2="Letters", PB="Press")
    for option in ("year", "date"):
        net = read("a.ris", text, venue="PB", **{option: "Y2"})
        assert first(net, "year", "venue") == [1999, "Press"]


def test_subtitles_and_the_dates_of_csl(read):
    dates = [{"date-parts": [[2019, 5]]}, "2017-05-01", {"literal": "2018"}, {"raw": "3 May 2016"}]
    works = [{"id": n, "type": "book", "title": "Voles", "issued": d} for n, d in enumerate(dates)]
    works[0]["subtitle"] = ["Burrows"]
    net = read("a.json", json.dumps(works))
    assert list(net.column("year")) == [2019, 2017, 2018, 2016]
    assert (net.titles.iloc[0], net.counts[[0]].sum()) == ("Voles: Burrows", 2)


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ("Journal of Applied Tides|J Appl Tides|J. APPL. TIDES|JOURNAL OF APPLIED TIDES", 1),
        ("Marshes|MARSHES|Marshes (Switzerland)|Marshes (Basel)", 1),
        ("Tides & Reeds|Tides and reeds : the journal of a society", 1),
        ("Tidal Review A|Tidal Review Applied|Tidal Review B", 3),
        ("Tides & Education|Tides Education|Tides in Education|The Tides and Education", 3),
        ("Water Res|Water Research|Water Resources", 3),
        ("Journal of Music|Journal of Musicology|Marine Biology|Marine Biotechnology", 4),
        ("Meeting|Meeting (2019)|Meeting (2020)|Marsh|Marshes", 5),
    ],
)
def test_one_journal_is_one_source(names, count):
    spelled = one_spelling(names := names.split("|"))
    assert (len(set(spelled)), spelled[0]) == (count, names[0])


def test_new_documents_take_the_earlier_spelling_of_a_journal():
    papers = pd.DataFrame({"text": "voles", "journal": ["Tidal Letters", "TIDAL LETTERS."]})
    net = pt.read_network(papers)
    new = pt.read_network(papers.assign(journal=["Tidal Lett", "Notes"]), like=net)
    assert [*net.column("venue"), *new.column("venue")] == ["Tidal Letters"] * 3 + ["Notes"]


def test_bibtex_inherits(read):
    text = """@inproceedings{a, title={Voles}, crossref={Conf}}
    @proceedings{conf, title={Wetland Meeting}, doi={10.5555/c}, xdata={when}, crossref={a}}
    @xdata{when, date={2019-05}}
    @set{s, entryset={a}}"""
    net = read("a.bib", text)
    assert list(net.ids) == ["a", "10.5555/c"]
    assert first(net, "title", "year", "venue") == ["Voles", 2019, "Wetland Meeting"]


def test_biblatexs_names_and_commands(read):
    text = r"""@article{a, author={family=Berg, given=Ann, prefix=van and {Olm, Inc.}},
    title={\texttt{volepy}: \href{https://example.org}{burrows} in \textsf{P\"{y}thon}\label{x}},
    subtitle={$\sqrt$ rushes}, note={\href{https://example.org}},
    abstract={{\textless}h2{\textgreater}Seals{\textless}/h2{\textgreater}Tides}}"""
    net = read("a.bib", text)
    assert list(net.authors.names) == ["van Berg, Ann", "Olm, Inc."]
    assert net.titles.iloc[0].startswith("volepy: burrows in Pÿthon: ")
    assert list(net.vocabulary) == ["burrows", "pÿthon", "rushes", "seals", "tides", "volepy"]


def test_a_fault_in_bibtex_names_its_entry(read):
    with pytest.raises(pt.InputError, match=r"entry 'deep' of a\.bib is nested"):
        read("a.bib", "@article{deep, title={" + "{" * 99 + "}" * 99 + "}}")


@pytest.mark.parametrize(
    "header",
    [
        'StartDate,ResponseId,Q1\nStart Date,Response ID,Why?\n"{""ImportId"":""a""}",x,y',
        "V1,V2,Q1\nStartDate,ResponseID,Why?",
        "Start Date,Respondent ID,What would you change about the town?\n,,Open-Ended Response",
    ],
)
def test_a_surveys_header_rows_are_not_respondents(read, tmp_path, header):
    net = read(
        "a.csv", f"{header}\n2024-03-01,R1,voles dig under reeds\n2024-03-02,R2,seals swim far out"
    )
    assert (len(net), {"open", "why", "y"} & set(net.vocabulary)) == (2, set())
    assert len(pt.read_network(pd.read_csv(tmp_path / "a.csv"))) == 2


@pytest.mark.parametrize(
    ("row", "documents"),
    [
        (",,,m", 3),
        ("(code),(words),yyyy,(m)", 3),
        ("Respondent,What would you change?,Q2. Which year?,How deep?", 3),
        ("R0,eels,in press,deep", 4),
        ("first,eels,unknown,unknown", 4),
        ("first,eels,NA,deep", 4),
        ("first,eels,2000,deep", 4),
    ],
)
@pytest.mark.filterwarnings("ignore:The column")
def test_a_row_of_units_or_labels_is_no_document(read, row, documents):
    rows = [f"R{n},voles,200{n},{n}.5" for n in (1, 2, 3)]
    assert len(read("a.csv", "\n".join(["id,text,year,depth", row, *rows]))) == documents


def test_surnames_and_given_names_that_are_all_parted_by_commas():
    names = ["Brask, Tilda", "Olm, Ravi", "Venn, Kaja Lis"]
    teams = [", ".join(team) for size in (1, 2, 3) for team in permutations(names, size)]
    net = pt.read_network(pd.DataFrame({"text": "voles", "authors": teams}))
    assert list(net.authors.names) == names


def test_ovids_type_and_astronomers_journals(read):
    assert first(read("a.ris", ris(M3="Learning [2343]", PT="Review")), "type") == ["Review"]
    net = read("a.bib", r"@article{a, title={Voles in \LaTeX\ and \TeX{}}, journal={\apj}}")
    assert first(net, "title", "venue") == ["Voles in LaTeX and TeX", "apj"]


def test_answers_that_repeat_their_columns_are_respondents():
    ticked = {name: name for name in ("Bus", "Train", "Ferry")}
    assert len(pt.read_network(pd.DataFrame({"id": [1], "text": "Response", **ticked}))) == 1


def test_an_exports_day_without_a_year_is_no_date():
    table = {"UT": ["a", "b"], "TI": "Voles", "PY": 2001, "Publication Date": ["JUN 15", "MAY 12"]}
    net = pt.read_network(pd.DataFrame(table), id=False)
    assert list(net.metadata["Publication Date"]) == table["Publication Date"]
    assert (list(net.ids), list(net.column("year"))) == (["0", "1"], [2001, 2001])


@pytest.mark.parametrize("text", ["Voles dig burrows.", "Voles dig. " * 500])
def test_texts_are_not_taken_for_the_names_of_files(text):
    with pytest.raises(pt.InputError, match="from_texts"):
        pt.read_network([text, "Seals swim"])


def test_a_repeated_id_says_how_to_go_on(read):
    text = "id,text\na,voles\na,seals"
    with pytest.raises(pt.InputError, match=r"'a'.*a\.csv.*--id none"):
        read("a.csv", text)
    assert list(read("a.csv", text, id=False).ids) == ["0", "1"]


@pytest.mark.parametrize(
    "opening", ["\nReeds sway.\n", "Reeds sway.", "\nReeds: sway\n", "# Reeds sway"]
)
def test_a_page_that_opens_with_a_rule_loses_no_text(read, opening):
    assert list(read("a.md", f"---\n{opening}\n---\n\nSeals").vocabulary) == [
        "reeds",
        "seals",
        "sway",
    ]


@pytest.mark.parametrize(
    "author",
    ["\n  - name: Ann Marsh", "\n  name:\n    given: Ann\n    family: Marsh", " Ann Marsh"],
)
def test_quartos_authors(read, author):
    net = read("a.qmd", f"---\nauthor:{author}\n---\nVoles")
    assert (list(net.authors.names), list(net.vocabulary)) == (["Ann Marsh"], ["voles"])
