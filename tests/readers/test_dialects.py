"""What databases, reference managers and site builders write beyond their formats' basics."""

import json

import pandas as pd
import pytest

import ppl_topics as pt


@pytest.fixture
def read(tmp_path):
    def read(files, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pt.read_network(tmp_path / name if len(files) == 1 else tmp_path, **options)

    return read


def cited(net):
    return net.citations.tolil().rows.tolist()


def test_web_of_sciences_ris_runs_tags_together(read):
    record = (
        "TY  - JOUR\nTI  - Voles\nAD  - Univ A, USAC3  - University AJ9  - LETT\n"
        "C6  - MAR 2024\nWE  - An Index (SSCI)AN  - WOS:001\nER  -\n"
    )
    net = read({"a.ris": record})
    assert (list(net.ids), net.column("year").iloc[0]) == (["WOS:001"], 2024)
    assert net.metadata["AD"].iloc[0] == "Univ A, USA"


def test_ris_with_a_banner_above_each_record(read):
    record = (
        'Record #{0} of 2\nProvider: Invented\nContent: text/plain; charset="UTF-8"\n\n'
        "TY  -  JOUR\nAN  -  CN-{0}\nTI  -  Voles\nER  -\n\n"
    )
    net = read({"a.txt": record.format(1) + record.format(2)})
    assert (list(net.ids), list(net.vocabulary)) == (["CN-1", "CN-2"], ["voles"])


def test_web_of_sciences_bibtex_has_one_authors_id_a_line(read):
    entry = "@article{{{},\nAuthor = {{{}}},\nTitle = {{Voles}},\nORCID-Numbers = {{{}}},\n}}\n"
    olm, brask = "Olm, Ravi/0000-0001-0000-0001", "Brask,\n   Tilda/0000-0001-0000-0002"
    text = entry.format("a", "Olm, Ravi and Brask, Tilda", f"{olm}\n   {brask}")
    text += entry.format("b", "Brask, Tilda", brask) + entry.format("c", "Olm, Ravi", olm)
    assert read({"a.bib": text}).authors.members.toarray().tolist() == [[1, 1], [0, 1], [1, 0]]


def test_bibtex_that_is_commented_out(read):
    text = (
        "%@article{a,\n%  title = {Zebras},\n%}\n@article{b,\n% year = {1999},\n"
        "title = {``Voles'' \\cite{c} ate 5\n% of reeds},\nyear = 2001\n}\n"
    )
    net = read({"a.bib": text})
    assert (list(net.titles), list(net.column("year"))) == (["“Voles” ate 5 % of reeds"], [2001])


def test_two_databases_bibtex_may_spell_one_title_differently(read):
    entry = "@article{{k,\ntitle = {{{} films}},\nauthor = {{Olm, R.}},\ndoi = {{10.5555/a}},\n{}}}"
    wos = entry.format("gamma-iron", "unique-id = {WOS:1},\ntype = {Book Chapter}")
    scopus = entry.format("γ-iron", "url = {https://example.org/?eid=2-s2.0-1}")
    other = "@article{z,\ntitle = {Seals},\ntype = {Book chapter}}"
    net = read({"a.bib": wos, "b.bib": f"{scopus}\n{other}"})
    assert list(net.ids) == ["10.5555/a", "z"]
    assert net.column("type").nunique() == 1


def test_one_key_in_two_files_may_be_two_papers(read):
    entry = "@article{{Olm2020,\ntitle = {{{}}},\nauthor = {{Olm, R.}},\nyear = 2020}}"
    assert len(read({"a.bib": entry.format("Voles"), "b.bib": entry.format("Seals")})) == 2


def test_a_group_among_pubmeds_authors_leaves_the_others_apart():
    authors = ["Olm R, Brask TA.", "Brask TA, Venn K; Vole Study Group.", "Olm R."]
    papers = {"PMID": [1, 2, 3], "Title": ["Voles", "Seals", "Tides"], "Journal/Book": "Letters"}
    net = pt.read_network(pd.DataFrame(papers).assign(Authors=authors))
    assert net.links.tolil().rows.tolist() == [[1, 2], [0], [0]]


def test_a_particle_belongs_to_the_surname_wherever_it_stands(read):
    people = [
        {"family": "Berg", "given": "Jan", "non-dropping-particle": "van der"},
        {"family": "Berg", "given": "Jan van der"},
        {"literal": "Jan van der Berg"},
    ]
    works = [{"title": "Voles", "container-title": "Letters", "author": [p]} for p in people]
    assert read({"a.json": json.dumps(works)}).authors.members.shape == (3, 1)


@pytest.mark.parametrize(
    "name", ["in_response_to_tweet_id", "replied_to", "Parent Comment ID", "replyToId"]
)
def test_the_reply_column_is_the_one_that_holds_the_ids(name):
    others = {"in_reply_to_user_id": ["", "3", "3"], "in_reply_to_status_id": ["", "1e0", "2e0"]}
    posts = pd.DataFrame({"id": [1, 2, 3], "text": "voles", **others, name: [None, 1, 2]})
    assert cited(pt.read_network(posts)) == [[], [0], [1]]


@pytest.mark.parametrize(
    ("name", "first"), [("a.txt", "Voles dig"), ("a.md", "# Title"), ("a.yaml", "title: Voles")]
)
def test_prose_is_not_one_document_a_line(read, name, first):
    with pytest.raises(pt.InputError, match=f"{name}.*not a table"):
        read({name: f"{first}\nSeals swim far out\nTides rise and fall\n"})


def test_a_column_of_lines_is_read_once_it_is_named(read):
    lines = "review\nSeals swim far out\nTides rise and fall\n"
    assert len(read({"a.txt": lines}, text="review")) == len(read({"a.csv": lines})) == 2


def test_links_that_are_left_in_json_are_mentioned(read):
    graph = {"nodes": [{"id": "a", "text": "voles"}], "links": [{"source": "a", "target": "a"}]}
    assert "Left out the 'links'" in read({"a.json": json.dumps(graph)}).notes[0]


def test_a_page_is_read_in_the_encoding_that_it_declares(read):
    page = '<meta charset="{}"><p>{}'
    files = {
        "a.html": page.format("windows-1251", "полёвки").encode("cp1251"),
        "b.html": page.format("iso-8859-2", "łąka").encode("iso-8859-2"),
        "c.html": page.format("iso-8859-2", "żuraw"),  # saved again as UTF-8
        "d.txt": "The crème in the café".encode("cp1252"),
    }
    net = read(files, language="english")
    assert set(net.vocabulary) == {"полёвки", "łąka", "żuraw", "crème", "café"}
    assert "d.txt as Windows-1252" in net.notes[0]


def test_links_by_a_pages_own_web_address(read):
    links = ["https://www.example.org/seals/", "//example.net/c.html#top", "https://example.com/b"]
    files = {
        "a.html": "".join(f'<a href="{link}">voles</a> ' for link in links),
        "b.html": '<link rel="canonical" href="http://example.org/seals"><p>seals',
        "example.net/c.html": '<div class="footer"><a href="../a.html">home</a></div>',
        "z.html": '<div class="sidebar"><h1>tides</h1></div><ul id="menu"><li>home</ul>',
    }
    net = read(files)
    assert cited(net) == [[1, 2], [], [], []]
    assert list(net.vocabulary) == ["seals", "tides", "voles"]


def test_site_builders_boxes_and_links(read):
    page = '!!! note\n\n    voles [[b]]\n\n[reed]({{< ref "c d.md" >}}) [reed]({% post_url e %})'
    net = read({"a.md": page, "b.md": "", "c d.md": "", "e.md": ""})
    assert (cited(net)[0], list(net.vocabulary)) == ([1, 2, 3], ["reed", "voles"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"5 $\mathrm{GeV}$ \emph{voles} {\it seals} [Formula: see text]", "gev seals voles"),
        ("我們研究這個問題，他們研究ＤＮＡ", "dna 問題 研究"),
    ],
)
def test_what_is_not_a_word(text, words):
    assert list(pt.DocumentNetwork.from_texts([text]).vocabulary) == words.split()


@pytest.mark.parametrize(
    "unknown", ["[No title captured]", "[Anonymous], 2010, THESIS", "undefined, (2020)", "(2020)"]
)
def test_a_placeholder_for_a_reference_couples_nothing(unknown):
    references = [f"{unknown}; {name} Q, 2001, LETT, V1, P2" for name in ("Zed", "Yew", "Yew")]
    papers = pd.DataFrame({"EID": list("abc"), "Title": "Voles", "References": references})
    assert pt.read_network(papers, network="coupling").links.tolil().rows.tolist() == [[], [2], [1]]


def test_references_with_given_names():
    references = [
        "Zed Q, 2001, LETT, V1, P2",
        "Zed, Quin, 2001, LETT, V1, P2",
        "undefined; Zed, Quin A., Tides of the world today, Letters, 1, pp. 2-9, (2001)",
    ]
    papers = pd.DataFrame({"EID": list("abc"), "Title": "Voles", "References": references})
    assert pt.read_network(papers, network="coupling").link_sets["coupling"].count == 3


@pytest.mark.parametrize(
    "notice",
    [
        "[ABSTRACT FROM AUTHOR]\nAB  - Copyright of Letters is the property of its publisher.",
        "Copyright of Letters is the property of its publisher.",
        "(PsycInfo Database Record (c) 2020 APA, all rights reserved)",
    ],
)
def test_a_databases_own_notice_is_not_text(read, notice):
    net = read({"a.ris": f"TY  - JOUR\nAB  - Voles dig. {notice}\nER  -\n"})
    assert list(net.vocabulary) == ["dig", "voles"]


def test_gexf_with_timestamps(read):
    node = (
        '<node id="{}"><attvalues><attvalue for="t" value="seals" timestamp="1.0"/>'
        '<attvalue for="t" value="voles" timestamp="2.0"/></attvalues>'
        '<spells><spell timestamp="1.0"/></spells></node>'
    )
    graph = (
        '<gexf xmlns="http://www.gexf.net/1.3"><graph mode="dynamic" timeformat="double">'
        '<attributes class="node" mode="dynamic"><attribute id="t" title="text" type="string"/>'
        f"</attributes><nodes>{node.format('a')}{node.format('b')}</nodes>"
        '<edges><edge source="a" target="b"/></edges></graph></gexf>'
    )
    net = read({"a.gexf": graph})
    assert (list(net.vocabulary), net.links.nnz) == (["voles"], 2)


def test_the_writer_keeps_the_row_numbers_of_a_slice(tmp_path):
    with pt.NetworkWriter(tmp_path / "net", ["fox"]) as writer:
        writer.add_documents(pd.DataFrame({"fox": range(9)}).iloc[7:])
    assert list(pt.open_network(tmp_path / "net").ids) == ["7", "8"]
