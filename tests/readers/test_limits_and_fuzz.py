import gzip
import io
import json
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import limits
from ppl_topics.io.edge_lists import read_links

UNDER_A_CAP = """
import json, resource, sys
import psutil, networkx, openpyxl, scipy.io, pyarrow.parquet, sklearn.feature_extraction.text
import pandas as pd
import ppl_topics as pt

pt.read_network(pd.DataFrame({"text": ["warm up"]}))
cap = psutil.Process().memory_info().vms + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(json.dumps(repr(pt.read_network(path))))
    except pt.InputError as error:
        print(json.dumps(str(error)))
"""


def workbook_bomb():
    with zipfile.ZipFile(
        stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as book:
        book.writestr("[Content_Types].xml", "")
        book.writestr("xl/sharedStrings.xml", bytes(140 * 2**20))
    return stream.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_input_is_refused_under_a_memory_cap(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    market = "%%MatrixMarket matrix coordinate real general\n"
    fine, dtd = tmp_path / "fine.csv", tmp_path / "own.dtd"
    dtd.write_text('<!ENTITY e "fox">')
    article = "<PubmedArticle><ArticleTitle>&e;</ArticleTitle></PubmedArticle>"
    cases = {
        "fine.csv": ("id,text\n1,fox\n", "1 documents"),
        "huge.csv": (limits.MAX_FILE_BYTES + 1, "limit of 4.0 GB"),
        "large.csv": (2**29, "of memory"),
        "bomb.csv.gz": (gzip.compress(b"a" * 2**24) * 1000, "past the limit"),
        "bomb.xlsx": (workbook_bomb(), "when decompressed"),
        "wide.csv": ("id,text" + "," * 20_000 + "\n1,fox", "columns"),
        "padded.csv": ("id,text" + "," * 9000 + "\n" + "1\n" * 200_000, "of memory"),
        "deep.json": ('{"a":' * 100 + "1" + "}" * 100, "nested"),
        "deeper.json": ("[" * 100_000, "nested"),
        "deep.graphml": ("<graphml>" + "<a>" * 100, "nested"),
        "laughs.gexf": (f'<!DOCTYPE g [<!ENTITY e0 "a">{entities}]><gexf>&e9;</gexf>', "entities"),
        "deep.xml": ("<PubmedArticleSet>" + "<a>" * 100, "nested"),
        "laughs.xml": (f'<!DOCTYPE x [<!ENTITY e0 "a">{entities}]><xml><records>&e9;', "entities"),
        "outside.xml": (
            f'<!DOCTYPE x [<!ENTITY e SYSTEM "{fine}">]><PubmedArticle>&e;',
            "entities",
        ),
        "outside_dtd.xml": (f'<!DOCTYPE x SYSTEM "{dtd}">{article}', "undefined entity"),
        "defaults.xml": ('<!DOCTYPE x [<!ATTLIST a b CDATA "c">]><xml><records>', "defaults"),
        "words.ldac": ("1 99999999999:1\n", "past the limit"),
        "rows.uci": ("40000000\n5\n1\n1 1 1\n", "of memory"),
        "entries.mtx": (market + "9 9 99999999999\n1 1 1\n", "of memory"),
    }
    for name, (content, _) in cases.items():
        with (tmp_path / name).open("wb") as file:
            if isinstance(content, int):
                file.truncate(content)  # a hole: it takes no disk space
            else:
                file.write(content if isinstance(content, bytes) else content.encode())
    command = [sys.executable, "-c", UNDER_A_CAP, *(str(tmp_path / name) for name in cases)]
    answers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for (name, (_, cause)), answer in zip(cases.items(), answers.splitlines(), strict=True):
        assert cause in json.loads(answer), name


def test_fits_past_the_limits_are_refused():
    limits.check_fit_size(100_000, 50_000, 20)
    with pytest.raises(pt.InputError, match="limit of 5,000"):
        limits.check_fit_size(10**4, 10, 5001)
    with pytest.raises(pt.InputError, match="GB of memory"):
        limits.check_fit_size(10**9, 10**6, 5000)


def binary(write):
    table = pd.DataFrame({"id": ["a", "b"], "text": ["fox", "hen"]})
    write(table, stream := io.BytesIO())
    return stream.getvalue()


SEEDS = {
    "a.csv": b'id,title,text,year,authors,references\n1,T,"fox, hen",2001,A;B,2\n2,U,owl,,B,[1]\n',
    "scopus.csv": b'Title,Year,DOI,References,EID\nFoxes,2001,10.1/a,"A B., Foxes, (2001); C",1\n',
    "wos.txt": b"FN C\nVR 1.0\nPT J\nAU A, B\nTI Fox\nCR A B, 2001, J, V1, P2, DOI 10.1/a\nER\nEF",
    "a.json": b'{"results":[{"id":"W1","referenced_works":["W1"],"authorships":[{"author":null}],'
    b'"title":"Fox","abstract_inverted_index":{"hen":[0,1]}}]}',
    "a.ldac": b"2 0:1 3:2\n0\n1 1:4\n",
    "a.uci": b"2\n3\n2\n1 1 4\n2 3 1\n",
    "a.mtx": b"%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 4\n2 1 1\n",
    "a.content": b"p\t0\t1\tx\nq\t1\t0\ty\n",
    "a.graphml": b'<graphml><key id="t" for="node" attr.name="text" attr.type="string"/><graph>'
    b'<node id="a"><data key="t">fox</data></node><edge source="a" target="b"/></graph></graphml>',
    "links.txt": b"# comment\n1 2 0.5\n2 3 1\n",
    "links.csv": b"source;target;weight;kind\n1;2;0,5;x\n2;3;1;y\n",
    "a.xlsx": binary(lambda table, stream: table.to_excel(stream, index=False)),
    "a.parquet": binary(lambda table, stream: table.to_parquet(stream)),
}
CASES = Path(__file__).parent / "cases"
for name in [
    *("scopus.ris", "wos.bib", "pubmed.nbib", "crossref.json", "wos_savedrecs.xls"),
    *("pubmed.xml", "endnote.xml"),
    *("gephi_0_9.gexf", "scopus_short_rows.csv", "openalex_web.csv", "forum_replies.csv"),
]:
    SEEDS[name] = (CASES / name).read_bytes()
PIECES = [*(bytes([byte]) for byte in b"\n\r\t ,;|\"'[]{}:-.0\0\xff"), b"", b"null", b"9" * 30]
damage = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=15)
@given(damage)
def test_a_damaged_file_gives_a_sound_network_or_one_sentence(tmp_path_factory, name, damage):
    data = SEEDS[name]
    for place, cut, piece in damage:
        start = int(place * len(data))
        data = data[:start] + piece + data[start + cut :]
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if name.startswith("links"):
                assert list(read_links(path))[:2] == ["source", "target"]
                net = pt.read_network(pd.DataFrame({"id": [1, 2, 3], "text": "fox"}), path)
            else:
                net = pt.read_network(path)
    except pt.InputError as error:
        assert "\n" not in str(error)
        return
    assert net.counts.shape == (len(set(net.ids)), len(set(net.vocabulary)))
    for matrix in (net.counts, net.links):
        matrix.check_format(full_check=True)
        assert (np.isfinite(matrix.data) & (matrix.data > 0)).all()
