"""The report as a file."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import Stop
from ppl_topics.report import layout

pytestmark = pytest.mark.usefixtures("few_refits")


def data_of(path):
    page = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])


def test_the_page_holds_the_fit_and_is_the_same_each_time(fit, tmp_path):
    path = pt.write_report(fit, tmp_path)
    assert path == tmp_path / "report.html"
    assert pt.write_report(fit, tmp_path / "new/again.html").read_bytes() == path.read_bytes()
    data = data_of(path)
    for k, topic in enumerate(data["topics"]):
        assert [word for word, _ in topic["words"]] == fit.top_words(15).loc[k].tolist()
        shown = [data["documents"]["ids"][at] for at in topic["typical"]]
        assert len(set(shown)) == 10 and (fit.doc_topics.loc[shown, k] > 0.8).all()


def test_private_columns_and_paths_stay_out(fit, tmp_path):
    def mine(net, topics, lexicon=None):
        pt.models.lda(net, topics)

    own = pt.fit(mine, fit.net, topics=3, lexicon="/home/somebody/words.txt")
    page = pt.write_report(own, tmp_path).read_text(encoding="utf-8")
    for secret in ("example.org", "Contact", "shortlisted", "confidential", "somebody"):
        assert secret not in page
    assert "Paper 149 on Пчёлы" in page and "North" in page
    asked = pt.write_report(own, tmp_path, by="decision").read_text(encoding="utf-8")
    assert "shortlisted" in asked and "North" not in asked


def test_authors_can_be_kept_out_and_addresses_always_are(review, papers, tmp_path):
    assert "Brask" in pt.write_report(review, tmp_path).read_text(encoding="utf-8")
    assert "Brask" not in pt.write_report(review, tmp_path, authors=False).read_text("utf-8")
    net = pt.read_network(papers.assign(Authors="Brask, T.; me@example.org"), text="Abstract")
    posts = replace(review, problem=replace(review.problem, net=net))
    page = pt.write_report(posts, tmp_path, authors=True).read_text(encoding="utf-8")
    assert "Brask" in page and "example.org" not in page


def test_new_names_keep_the_pages_title_and_what_it_left_out(review, tmp_path):
    pt.write_results(review, tmp_path, by=[], title='"Ants" & bées', authors=False)
    (tmp_path / "names.csv").write_text("topic,name\n0,Insects\n")
    assert main(["report", str(tmp_path), "--names", str(tmp_path / "names.csv")]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Insects" in page and "&amp; bées</h1>" in page
    assert "Brask" not in page and "East" not in page


def test_the_opening_says_what_a_link_is_here(review, papers, tmp_path):
    pairs = pd.DataFrame({"source": papers["DOI"][:3].array, "target": papers["DOI"][90:93].array})
    for options, meaning in [
        ({}, "when one cites the other, and"),
        ({"network": "citations,coupling"}, "414 citation links (one cites the other)"),
        ({"references": False}, "when they share an author"),
        ({"links": pairs}, "when the list of links"),
        ({"references": False, "authors": False}, "these have none"),
    ]:
        net = pt.read_network(papers, text="Abstract", **options)
        fit = replace(review, problem=replace(review.problem, net=net))
        assert meaning in pt.write_report(fit, tmp_path).read_text(encoding="utf-8")


def test_a_loaded_fit_needs_no_model(fit, tmp_path):
    own = pt.fit(pt.models.itopic, fit.net, topics=3, potential=lambda a, b: (a * b).sum(-1))
    replace(own, estimate=replace(own.estimate, stop=Stop.INTERRUPTED)).save(tmp_path)
    assert pt.load(tmp_path).cautions()[-1].startswith("It is not known whether these topics")
    own.save(tmp_path)  # a finished fit is saved with its refits
    expected = data_of(pt.write_report(own, tmp_path))
    assert data_of(pt.write_report(pt.load(tmp_path), tmp_path / "loaded.html")) == expected


def test_a_large_collection_is_sampled_and_says_so(fit, tmp_path, monkeypatch):
    whole = data_of(pt.write_report(fit, tmp_path))
    monkeypatch.setattr(layout, "MOST_DOCUMENTS", 40)
    data = data_of(pt.write_report(fit, tmp_path))
    ids = np.array(data["documents"]["ids"])
    assert 40 < len(ids) < 75
    assert f"a sample of {len(ids)} documents" in (tmp_path / "report.html").read_text("utf-8")
    assert data["networks"] == whole["networks"] != []
    assert ids[data["disagreements"][0]["document"]] == "000"
    assert ids[data["topics"][0]["typical"]].astype(int).tolist() == whole["topics"][0]["typical"]
    ends = ids[np.frombuffer(b64decode(data["lines"]), "<u4")].astype(int).reshape(-1, 2)
    assert len(ends) == fit.net.subset(ids.astype(int)).links.nnz / 2
    assert fit.net.links[ends[:, 0], ends[:, 1]].all()


CELLS = st.one_of(
    st.none(), st.integers(1990, 1995), st.floats(), st.text(max_size=4), st.booleans(), st.dates()
)


@settings(max_examples=15)
@given(st.lists(CELLS, min_size=1, max_size=7), st.integers(1, 4), st.integers(0, 2**16))
def test_any_small_network_and_metadata_give_a_page(fit, tmp_path_factory, cells, topics, seed):
    rng, size = np.random.default_rng(seed), len(cells)
    counts = rng.poisson(0.7, (size, rng.integers(1, 5)))
    counts[0, 0] += 1
    net = pt.DocumentNetwork.from_counts(
        counts,
        np.triu(rng.poisson(0.4, (size, size)), 1),
        metadata=dict.fromkeys(["year", "title", "label", "authors", "venue", "tc", "doi"], cells),
        directed=bool(seed % 2),
    )
    theta, beta = rng.dirichlet([1] * topics, size), rng.dirichlet(counts[0] + 1, topics)
    small = replace(fit, problem=replace(fit.problem, net=net), theta=theta, beta=beta)
    data = data_of(pt.write_report(small, tmp_path_factory.mktemp("report")))
    assert data["documents"]["ids"] == net.ids.tolist()
    assert sum(topic["documents"] for topic in data["topics"]) == size
    assert small.tables()["leading_topics"]["id"].tolist() == net.ids.tolist()


def test_a_refusal_leaves_the_earlier_report(fit, tmp_path):
    before = pt.write_report(fit, tmp_path).read_bytes()
    with pytest.raises(pt.InputError, match="no column 'Month'"):
        pt.write_report(fit, tmp_path, by="Month")
    assert [path.read_bytes() for path in tmp_path.glob("*.html")] == [before]


def test_the_commands_write_the_report_without_heavy_imports(tmp_path, capsys):
    rows = [f"d{i},{'ant bee' if i % 2 else 'oak elm'},{i % 3}" for i in range(12)]
    (tmp_path / "in.csv").write_text("\n".join(["id,text,plot", *rows]))
    arguments = ["fit", str(tmp_path / "in.csv"), "--topics", "2", "--out", str(tmp_path)]
    code = (
        f"import sys; from ppl_topics.cli import main; main({[*arguments, '--report-by', 'plot']});"
        "assert not {'matplotlib', 'networkx', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert data_of(tmp_path / "report.html")["groupings"][0]["labels"] == ["0", "1", "2"]
    (tmp_path / "names.csv").write_text("topic,name\n0,Insects\n")
    renaming = ["report", str(tmp_path), "--title", "Woods", "--names", str(tmp_path / "names.csv")]
    code = (
        f"import sys; from ppl_topics.cli import main; assert main({renaming}) == 0;"
        "assert not {'torch', 'pyro', 'numba', 'matplotlib', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert "<title>Woods</title>" in (tmp_path / "report.html").read_text("utf-8")
    assert main([*arguments, "--report-by", "field"]) != 0
    assert "no column 'field'" in capsys.readouterr().err
