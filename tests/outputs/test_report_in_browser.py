"""The report as its reader meets it, in headless Chromium, and its main path in Firefox."""

import json
import re
import shutil
import subprocess
import time
from base64 import b64decode
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

import ppl_topics as pt
from benchmarks import browser
from ppl_topics.report import cautions
from ppl_topics.report.summary import Summary, channels
from ppl_topics.report.tables import slopes_of
from ppl_topics.results.describing import summary_of

pytestmark = pytest.mark.usefixtures("few_refits")
ESCAPE, ENTER, TAB = "\ue00c", "\ue007", "\ue004"


@pytest.fixture(scope="module")
def driver():
    if missing := browser.missing():
        pytest.skip(missing)
    with browser.chromium() as driver:
        yield driver


def over(fit, table, **options):
    """The same topics, over the documents read from another table."""
    net = pt.read_network(table, text="Abstract", **options)
    return replace(fit, problem=replace(fit.problem, net=net))


class Page:
    def __init__(self, driver, path):
        self.driver, self.path, self.run = driver, path, driver.execute_script

    def open(self, fit, fragment="", **options):
        browser.open_report(self.driver, pt.write_report(fit, self.path, **options), fragment)

    def settle(self):
        self.driver.execute_async_script(
            "setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(arguments[0])))"
        )

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()
        self.settle()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)
        self.settle()

    def search(self, query):
        self.run(
            """const box = document.getElementById("search");
            box.value = arguments[0];
            box.dispatchEvent(new Event("input"))""",
            query,
        )
        return self.texts("#panel .documents bdi")

    def back(self):
        self.driver.back()
        self.settle()

    def save(self, name, selector=""):
        """Click the button that saves this file, and wait for the file."""
        self.path.with_name(name).unlink(missing_ok=True)
        if self.driver.name == "chrome":
            where = {"behavior": "allow", "downloadPath": str(self.path.parent)}
            self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
        self.run(
            "document.querySelector(arguments[0]).click()", selector or f"[data-save='{name}']"
        )
        for _ in range(600):
            if (file := self.path.with_name(name)).exists() and file.stat().st_size:
                return file
            time.sleep(0.05)
        raise AssertionError(f"{name} was not saved")

    def figure(self, name):
        """All the text of a saved SVG."""
        return " ".join(" ".join(ElementTree.parse(self.save(name)).getroot().itertext()).split())

    def rename(self, topic, *keys):
        self.run("document.getElementById('topics').scrollIntoView()")
        self.click(f"#topics article:nth-child({topic + 1}) .rename")
        self.press(*keys)

    def names(self):
        return self.texts("#topics [data-name]")

    def box(self, selector):
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return self.run(script, selector)

    def tap(self, x, y):
        for kind, points in ("touchStart", [{"x": x, "y": y}]), ("touchEnd", []):
            touch = {"type": kind, "touchPoints": points}
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
        self.settle()

    def printed(self, **options):
        pdf = self.path.with_suffix(".pdf")
        pdf.write_bytes(b64decode(self.driver.execute_cdp_cmd("Page.printToPDF", options)["data"]))
        return pdf

    @contextmanager
    def on_a_phone(self):
        emulate = self.driver.execute_cdp_cmd
        screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
        dark = [{"name": "prefers-color-scheme", "value": "dark"}]
        emulate("Emulation.setDeviceMetricsOverride", screen)
        emulate("Emulation.setEmulatedMedia", {"features": dark})
        try:
            yield
        finally:
            emulate("Emulation.clearDeviceMetricsOverride", {})
            emulate("Emulation.setEmulatedMedia", {"features": []})

    @property
    def lit(self):
        return int(self.run("return document.getElementById('stage').dataset.lit"))


@pytest.fixture
def page(driver, tmp_path):
    """Every test also checks that no script failed and that nothing else was fetched."""
    driver.get("about:blank")
    driver.get_log("performance")
    page = Page(driver, tmp_path / "report.html")
    yield page
    page.run("localStorage.clear()")
    assert driver.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    own = [request for request in sent if request["documentURL"].startswith("file:")]
    urls = {request["request"]["url"] for request in own}
    assert {url for url in urls if not url.startswith(("data:", "blob:"))} == {page.path.as_uri()}


def test_a_topic_lists_its_most_cited_and_a_paper_has_both_directions(page, review, papers):
    page.open(review)
    assert page.lit == 150
    page.click("#panel [data-topic='1']")
    assert page.texts(".words > :first-child bdi") == review.top_words(15).loc[1].tolist()
    assert page.lit == (review.theta.argmax(axis=1) == 1).sum()
    tables = {name: table[table["topic"] == 1] for name, table in review.tables().items()}
    cited = tables["top_documents"].query("list == 'most cited'")
    assert page.texts("[data-list$=most_cited] bdi") == cited["title"][:5].tolist()
    assert page.texts("[data-list=authors] bdi") == tables["top_authors"]["author"].tolist()
    citations = review.net.citations.toarray() > 0
    row = np.minimum(citations.sum(axis=0), citations.sum(axis=1)).argmax()
    page.search(papers["DOI"][row])
    page.click("#panel [data-document]")
    assert page.texts(".byline") == [papers["Authors"][row]]
    assert set(page.texts("[data-list=cites] bdi")) == set(papers["Title"][citations[row]])
    assert set(page.texts("[data-list=cited_by] bdi")) == set(papers["Title"][citations[:, row]])


def test_search_finds_what_people_paste(page, review, papers):
    page.open(review)
    for query in [
        "D3: Data-Driven Documents",
        "“d3 data–driven documents.”",
        "https://doi.org/10.5555/EXAMPLE.4",
        "doi:10.5555%2Fexample.4.",
        "https://publisher.example/doi/10.5555/example.4/full?via=list",
        "D3: Data-Driven Documents (revised)",
    ]:
        assert page.search(query) == ["D³ Data-Driven Documents"], query
    assert page.search("goes on and on") == [papers["Title"][5]]
    theirs = set(papers["Title"][papers["Authors"].str.contains("Cøle")])
    for query in ("cole", "Cøle, T.", "Tilda Cole", "Cole et al.", "T. M. Cole"):
        assert set(page.search(query)) == theirs, query
    assert page.search("Maria Cole") == page.search("10.5555/absent") == []
    assert page.search("Cole, Q.-W.") == page.search("10.5555/example.4x") == []


def test_an_address_names_a_document_by_id_and_back_returns_to_the_place(page, review, papers):
    page.open(review)
    page.search("paper")
    page.click("#panel .documents + button")
    page.run("document.querySelectorAll('#panel .entry')[40].scrollIntoView({block: 'nearest'})")
    place = "return document.getElementById('panel').scrollTop"
    listed, top = page.texts("#panel .documents bdi"), page.run(place)
    page.click("#panel .documents li:nth-child(40) a")
    fragment = page.run("return location.hash")
    assert fragment == f"#document={papers.set_index('Title')['DOI'][listed[39]]}&q=paper"
    page.click("nav a[href='#diagnostics']")
    page.back()
    assert page.texts("#panel h3") == [listed[39]]
    page.back()
    assert (page.texts("#panel .documents bdi"), page.run(place)) == (listed, top)
    assert len(listed) == 50 and top > 1000

    net = review.net.subset(np.arange(150)[::-1])
    page.open(
        replace(review, problem=replace(review.problem, net=net), theta=review.theta[::-1]),
        fragment,
    )
    assert page.texts("#panel h3") == [listed[39]]
    assert page.run("return document.getElementById('search').value") == "paper"
    for unknown in ("document=7", "topic=3", "pair=1-1", "author=Nobody", "document=%E0"):
        page.run("location.hash = arguments[0]", unknown)
        page.settle()
        (said,) = page.texts("#panel .caution")
        assert said.startswith("This report has no") and unknown.split("=")[1] in said


def test_the_top_pair_is_the_darkest_cell_and_opens_its_bridges(page, review, papers):
    page.open(review)
    pairs = review.tables()["topic_links"].query("topic != other_topic")
    assert page.texts("#pairs td b") == pairs["links"].astype(str).tolist()
    one, other = pairs.iloc[0][["topic", "other_topic"]]
    cell = f"#matrix .screen a[href='#pair={one}-{other}']"
    colour = page.run(
        "return document.querySelector(arguments[0]).parentElement.style.background", cell
    )
    assert colour == "rgba(47, 118, 210, 0.8)"
    page.run("document.getElementById('links').scrollIntoView()")
    place = page.run("return scrollY")
    page.click("#pairs .action")
    main, links = review.theta.argmax(axis=1), review.net.links.toarray()
    across = (links * np.outer(main == one, main == other)) > 0
    counts = pd.Series(across.sum(axis=0) + across.sum(axis=1), papers["Title"])
    shown = counts[page.texts("#panel .documents bdi")]
    assert page.lit == (counts > 0).sum() and shown.tolist() == counts.nlargest(len(shown)).tolist()
    assert (
        0 <= page.run("return document.getElementById('panel').getBoundingClientRect().top") < 500
    )
    page.back()
    assert page.run("return scrollY") == place > 1000


def test_new_names_reach_the_saved_figures_and_tables_and_the_fit(page, review):
    page.open(review)
    page.click("#topics article:nth-child(2) .rename")
    page.press(name := '=Bées, "wild" & <b>tame</b>', ENTER)
    assert set(page.texts("[data-name='1']")) == {name}
    for figure in ("map", "topics", "trends", "link_matrix", "shares_by_journal"):
        assert name in page.figure(f"{figure}.svg"), figure
    pixels = image.imread(page.save("trends.png"))
    assert pixels.shape[1] > 2000 and (pixels[0, 0] == 1).all() and pixels[..., :3].min() < 0.3
    saved = pd.read_csv(page.save("trends.csv"))
    columns, pooled = (
        ["topic", "first_year", "last_year", "share", "lower", "upper"],
        review.tables()["trends_pooled"],
    )
    np.testing.assert_allclose(saved[columns], pooled[columns], atol=1e-5)
    assert f"'{name}" in saved["name"].tolist()
    file, automatic = page.save("names.csv", "#save-names"), review.topic_names.tolist()
    page.open(review)
    assert set(page.texts("[data-name='1']")) == {name}
    page.click("#undo-names")
    assert set(page.texts("[data-name='1']")) == {automatic[1]}
    review.topic_names = file
    assert review.topic_names.tolist() == [automatic[0], name, automatic[2]]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")
def test_print_from_the_dark_theme_keeps_columns_and_labels_on_their_clusters(page, review, papers):
    venues = [f"Venue{row % 20:02}" for row in range(150)]
    fit = over(review, papers.assign(Journal=venues))
    fit.topic_names = names = ["Alpha", "Bravo", "Charlie"]
    page.open(fit)
    page.click("#theme")
    pdf = page.printed()
    words = subprocess.check_output(["pdftotext", "-bbox", pdf, "-"], text=True)
    assert all(f">{venue}<" in words for venue in venues)
    subprocess.run(["pdftoppm", "-r", "72", "-singlefile", "-png", pdf, pdf], check=True)
    sheet = image.imread(f"{pdf}.png")[..., :3] * 255
    assert np.median(sheet) == 255
    colours = np.array([channels(topic) for topic in range(3)])
    for topic, name in enumerate(names):
        spots = re.findall(rf'xMin="(\d+)\S* yMin="(\d+)[^>]*>{name}<', words.split("</page>")[0])
        x, y = min(((int(x), int(y)) for x, y in spots), key=lambda spot: spot[1])
        around = np.r_[
            sheet[y - 30 : y - 6, x - 30 : x + 40], sheet[y + 14 : y + 38, x - 30 : x + 40]
        ]
        dots = (np.abs(around[..., None, :] - colours).max(axis=-1) < 35).sum(axis=(0, 1))
        assert dots[topic] > 0.8 * dots.sum() > 0


def test_on_a_phone_nothing_is_cut_off_and_a_touch_reads_a_chart(page, review):
    review.topic_names = {0: "A long name " * 8}
    cut_off = """return [...document.querySelectorAll("bdi, .amount, .note, h3, button")]
        .filter((e) => e.offsetParent && !e.closest(".scroll"))
        .filter((e) => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > 390)
        .map((e) => e.textContent)"""
    with page.on_a_phone():
        for fragment in ("#document=10.5555/Example.5", "#topic=0"):
            page.open(review, fragment)
            assert page.run(cut_off) == []
        box = page.run("""const chart = document.querySelector(".multiples .chart");
            chart.scrollIntoView({block: "center"});
            return chart.getBoundingClientRect().toJSON()""")
        page.tap(box["left"] + 20, box["top"] + 50)
        first = review.tables()["trends_pooled"].iloc[0]
        assert page.texts(".multiples .readout")[0].startswith(
            f"{first['first_year']} to {first['last_year']}: {first['share']:.1%}"
        )


def test_search_by_keyboard_ignores_case_and_accents(page, fit):
    page.open(fit)
    page.press("/")
    page.press("BEES")
    assert page.lit == 50 and len(page.texts("#panel .documents li")) == 25
    page.click("#panel .documents + button")
    assert set(page.texts("#panel .documents bdi")) == set(fit.net.titles[1::3])
    page.press(ESCAPE)
    assert page.lit == 150
    page.press("/")
    page.press("пчелы 149")
    while page.driver.switch_to.active_element.tag_name != "a":
        page.press(TAB)
    page.press(ENTER)
    assert page.texts("#panel h3") == ["Paper 149 on Пчёлы"]
    page.press(ESCAPE, "/")
    page.press(fit.top_words(1).iloc[2, 0])
    assert "2" in page.texts("#panel .chip")


def test_a_dot_has_its_topics_colour_and_opens_on_a_click(page, fit):
    from selenium.webdriver import ActionChains

    page.open(fit, "#document=007")
    data = json.loads(page.texts("#data")[0])
    places = np.frombuffer(b64decode(data["documents"]["places"]), "<u2").reshape(-1, 2) * 1.0
    canvas = page.driver.find_element("id", "marks")
    size = np.array([canvas.size["width"], canvas.size["height"]])
    offsets = (places - places.max(axis=0) / 2) * ((size - 52) / places.max(axis=0)).min()
    at = int(places[:, 0].argmax())
    ActionChains(page.driver).move_to_element_with_offset(canvas, *offsets[at]).click().perform()
    page.settle()
    assert page.texts("#panel h3") == [fit.net.titles.iloc[at]]
    script = """const pen = document.getElementById("picture").getContext("2d");
        return [...pen.getImageData(...arguments, 1, 1).data]"""
    pixel = page.run(script, *(offsets[at] + size / 2).round().tolist())
    colour = data["topics"][fit.theta[at].argmax()]["colour"]
    np.testing.assert_allclose(pixel[:3], list(bytes.fromhex(colour[1:])), atol=15)


def test_shares_are_drawn_to_scale_and_disagreements_open(page, fit):
    years = np.where(np.arange(150) == 3, 1999, 2000 + np.arange(150) // 50)  # 1999 joins 2000
    net = pt.DocumentNetwork.from_counts(
        fit.net.counts,
        fit.net.links,
        metadata=fit.net.metadata.assign(Year=years).reset_index(drop=True),
    )
    page.open(replace(fit, problem=replace(fit.problem, net=net)), "")
    topic = fit.theta[3].argmax()
    chart = f".multiples > :nth-child({topic + 1})"
    heights = """return [...document.querySelectorAll(arguments[0])]
        .map((e) => +e.getAttribute(arguments[1]))"""
    bottom, _, top = page.run(heights, f"{chart} line", "y1")[:3]
    drawn = (bottom - np.array(page.run(heights, f"{chart} circle", "cy"))) / (bottom - top)
    scale = float(page.texts(f"{chart} text")[2].rstrip("%")) / 100
    means = fit.doc_topics[topic].groupby(years.clip(2000)).mean()
    np.testing.assert_allclose(scale * drawn, means, atol=1e-4)
    north = [f"{share:.0%}" for share in fit.doc_topics[::2].mean()]
    assert page.texts("#by-1 .screen td:nth-child(2)") == north
    page.click("#disagreements td a")
    assert page.texts("#panel h3") == ["Paper 0 on Ants"]


def test_where_all_years_are_small_no_interval_is_cut_at_the_axis(page, fit):
    years = np.where(np.arange(150) < 22, 2000 + np.arange(150) // 12, np.nan)  # twelve, then ten
    net = pt.DocumentNetwork.from_counts(fit.net.counts, fit.net.links, metadata={"Year": years})
    few = replace(fit, problem=replace(fit.problem, net=net))
    page.open(few)
    for topic, highest in few.tables()["trends"].groupby("topic")["upper"].max().items():
        top = page.texts(f".multiples > :nth-child({topic + 1}) text")[2]
        assert float(top.rstrip("%")) >= 100 * highest


def test_hostile_text_stays_text(page, hostile_fit, hostile):
    page.open(hostile_fit, by=hostile, title=hostile)
    assert page.texts("h1") == [hostile]
    assert page.texts("#prevalence h2 bdi")[0].startswith(hostile[:50])
    assert page.texts("#prevalence th bdi")[0] == f"0{hostile} (75)"
    page.click("#panel [data-topic='0']")
    assert page.texts(".words bdi")[0] == hostile_fit.top_words(1).iloc[0, 0]
    assert page.run("return document.images.length") == 0
    page.click("#disagreements td a")
    assert page.texts("#panel h3, #panel p bdi") == [
        f"{hostile} 0",
        "<img src=x onerror=window.hacked=0>",
        f'"0{hostile}',
    ]
    page.press("/")
    page.press("<img")
    assert page.lit == 150 and page.texts("#status") == ["150 documents found"]
    found = page.run("return [document.images.length, document.scripts.length, window.hacked]")
    assert found == [0, 2, None]


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
@pytest.mark.parametrize(("documents", "topics"), [(1, 1), (150, 100)])
def test_extreme_fits_work_on_a_dark_phone(page, truth, documents, topics):
    net = truth.net.subset(np.arange(documents))
    fit = pt.fit(pt.models.lda, net, topics=topics, init="random", method=pt.inference.EM(3))
    with page.on_a_phone():
        page.open(fit, f"#topic={topics - 1}")
        assert page.texts("#panel h3 .chip") == [str(topics - 1)]
        assert page.run("return document.documentElement.scrollWidth") == 390
        background = "return getComputedStyle(document.body).backgroundColor"
        assert page.run(background) == "rgb(17, 20, 24)"
        page.click("#theme")
        assert page.run(background) == "rgb(247, 247, 245)"
        page.driver.refresh()
        assert page.run(background) == "rgb(247, 247, 245)"


def test_the_author_who_is_meant_comes_first_and_strangers_stay_out(page, review, papers):
    people = [
        *("Tilda, C.", "Cole, M.T.", "Brask, T.C.", "Cole, T.", "Cole, Q."),
        *("Wei Chen", "Chen, W.", "van Olm, J.J.", "Gröller, E.", "Groeller, Eduard"),
    ]
    signed = [f"{people[row % 10]}; Mate{chr(97 + row % 10)}, Z." for row in range(150)]
    signed[0] = "Gröller, E.; Groller, M.E."
    page.open(over(review, papers.assign(Authors=signed)))
    for query, expected in {
        "Tilda Cole": ["Cole, T.", "Cole, M.T."],
        "Cole MT": ["Cole, M.T."],
        "Tilda, C.": ["Tilda, C."],
        "Jan van Olm": ["van Olm, J.J."],
        "olm": ["van Olm, J.J."],
        "Chen Wei": ["Wei Chen", "Chen, W."],
    }.items():
        page.search(query)
        assert page.texts("[data-list=authors] bdi") == expected, query
    assert set(page.search("Wei Chen")[:15]) == set(papers["Title"][5::10])
    assert page.texts("[data-list=authors] bdi")[0] == "Wei Chen"
    page.search("Gröller, E.")
    page.click("[data-list=authors] a")
    assert page.texts("[data-list=namesakes] bdi") == ["Groeller, Eduard"]  # and not the co-author
    own = np.array(["Gröller" in names for names in signed])
    expected = Counter(zip(papers["Year"][own], review.theta.argmax(axis=1)[own], strict=True))
    saved = pd.read_csv(page.save("author_topics.csv")).set_index(["year", "topic"])
    assert saved["documents"].to_dict() == expected
    assert len(page.texts("[data-list=timeline] rect")) == len(expected)


def test_search_finds_plurals_and_journals(page, review, papers):
    titles = ["A study of one vortex", "Studies of vortices", "Boxes", "A box", "The east wind"]
    page.open(over(review, papers.assign(Title=[*titles, *papers["Title"][5:]])))
    assert page.search("studies") == page.search("vortices") == titles[1::-1]
    assert page.search("study") == page.search("vortex") == titles[:2]
    assert page.search("boxes") == titles[2:4]
    northern = papers["Journal"] != "East"
    for query in ("North and South", "north & south", "south"):
        page.search(query)
        page.settle()
        assert page.lit == northern.sum(), query
    page.click("[data-list=sources] a")
    assert page.texts("#panel h3") == ["North & South"] and page.lit == northern.sum()


def test_each_network_is_counted_apart_and_a_documents_figures_add_up(page, review, papers):
    texts = papers["Abstract"].mask(papers.index == 149, papers["Abstract"][148])
    fit = over(review, papers.assign(Abstract=texts), network="citations,coupling")
    fit = replace(fit, theta=0.6 * fit.theta + 0.4 / 3)
    page.open(fit)
    sets = [links.matrix.toarray() > 0 for links in fit.net.link_sets.values()]
    cited, coupled = (each.sum() // 2 for each in sets)
    opening = " ".join(page.texts("#opening")[0].split())
    assert f"{cited + coupled:,} links here: {cited:,} citation links" in opening
    assert f"{coupled:,} coupling links" in opening

    main = fit.theta.argmax(axis=1)
    across = {
        pair: [each * np.outer(main == pair[0], main == pair[1]) for each in sets]
        for pair in [(0, 1), (0, 2), (1, 2)]
    }
    page.click("#kinds button:nth-child(2)")
    saved = pd.read_csv(page.save("topic_citation_links.csv")).set_index(["topic", "other_topic"])
    assert saved["citation_links"].is_monotonic_decreasing
    for pair, (one, other) in across.items():
        counts = saved.loc[pair, ["links", "citation_links", "coupling_links"]].tolist()
        assert counts == [one.sum() + other.sum(), one.sum(), other.sum()]
    assert "number of citation links" in page.figure("citation_link_matrix.svg")
    page.click("#pairs .action")
    citing = across[saved.index[0]][0]
    assert page.lit == citing.any(axis=0).sum() + citing.any(axis=1).sum()

    page.click("#disagreeing td a")
    tally = Counter(main[sets[0][149] | sets[1][149]])
    ((topic, count),) = tally.most_common(1)
    assert page.texts("#disagreeing .amount")[1] == f"{count} of {tally.total()}"
    assert page.texts("[data-list=tally] .chip")[0] == str(topic)
    assert page.texts("[data-list=tally] .amount")[0] == f"{count} documents"
    assert page.texts("[data-list=coupling_links] .chip")[0] == str(topic)


def test_nothing_contradicts_the_figure_beside_it(page, review):
    rng = np.random.default_rng(0)
    tilts = np.outer(review.net.column("year") - 2004.5, np.linspace(-0.06, 0.06, 30))
    theta = np.array([rng.dirichlet(5 * np.exp(row)) for row in tilts])
    beta = rng.dirichlet([0.1] * len(review.net.vocabulary), 30)
    page.open(replace(review, theta=theta, beta=beta), "#document=10.5555/Example.7")
    shares = [int(text[:-1]) for text in page.texts("#panel .amount") if text.endswith("%")]
    largest = np.sort(theta[7])[::-1]
    np.testing.assert_allclose(shares, 100 * np.r_[largest[:3], largest[3:].sum()], atol=1)
    assert sum(shares) == 100
    cells = [page.texts(f"#slopes td:nth-child({column})") for column in (2, 4)]
    for trend, interval in zip(*cells, strict=True):
        assert trend.startswith("no clear trend") == (interval[0] == "−" and "to +" in interval)
    marks = page.texts("#checks .mark")
    assert page.texts(".multiples .mark") == marks != []
    assert sorted(page.texts("#slopes .mark")) == sorted(marks)
    assert any(trend.startswith("perhaps") for trend in cells[0])


def test_an_interval_that_misses_0_by_chance_says_so(page, review):
    for seed in range(10):  # until one of 30 topics without any trend has such an interval
        rng = np.random.default_rng(seed)
        theta, beta = rng.dirichlet([5] * 30, 150), rng.dirichlet(review.beta[0] + 1, 30)
        summary = Summary(review.net, theta, beta)
        misses = (x := slopes_of(summary))["change_lower"] * x["change_upper"] > 0
        if misses.any() and (x["trend"] == "no clear trend").all():
            break
    fit = replace(review, theta=theta, beta=beta)
    summary_of(fit, summary).refits = None
    page.open(fit)
    said = page.texts("#slopes td:nth-child(2)")
    assert sum("may miss 0 by chance" in text for text in said) == misses.sum() > 0


def test_a_coherence_below_chance_is_never_passed(page, fit, monkeypatch):
    monkeypatch.setattr(cautions, "LEAST_ASSOCIATION", -1)  # so that the topic is not marked weak
    monkeypatch.setattr(cautions, "_ONE_SOURCE", 1)
    counts = np.c_[fit.net.counts.toarray(), np.eye(150)[:, 1:7]]  # six words that never meet
    beta = np.c_[fit.beta, np.outer([1, 0, 0], [1] * 6) + 1e-9]
    net = pt.DocumentNetwork.from_counts(counts, fit.net.links)
    beta /= beta.sum(axis=1, keepdims=True)
    page.open(replace(fit, problem=replace(fit.problem, net=net), beta=beta))
    checks, coherence = (page.texts(f"#checks td:nth-child({column})") for column in (2, 4))
    assert [float(each) < 0 for each in coherence] == [True, False, False]
    assert checks[0].startswith("unclear") and checks[1:] == ["passed"] * 2


def test_names_outlive_another_tab_a_rebuild_and_undo(page, review):
    automatic, first = review.topic_names.tolist(), page.driver.current_window_handle
    page.open(review)
    page.driver.switch_to.new_window("tab")
    page.open(review)
    page.rename(0, "From the second tab", ENTER)
    page.driver.close()
    page.driver.switch_to.window(first)
    page.rename(1, "From the first", ENTER)
    mine = ["From the second tab", "From the first"]
    assert page.names() == [*mine, automatic[2]]

    review.topic_names = {2: "A colleague's"}
    page.open(review)
    assert page.names() == [*mine, "A colleague's"] and page.texts("#topics .unsaved") == mine
    page.click("#undo-names")
    page.open(review)
    assert page.names() == [*automatic[:2], "A colleague's"]
    page.click("#restore-names")
    file = page.save("names.csv", "#save-names")
    assert pd.read_csv(file)["name"].tolist() == mine and page.texts(".unsaved") == []

    review.topic_names = file
    page.open(review)
    assert page.names() == [*mine, "A colleague's"]
    assert page.run("return [document.getElementById('renamed').hidden, localStorage.length]") == [
        True,
        0,
    ]
    page.rename(2, "\b", ENTER)
    review.topic_names = page.save("names.csv", "#save-names")
    assert review.topic_names.tolist() == page.names() == [*mine, automatic[2]]


def test_the_first_click_after_typing_a_name_counts_and_back_returns_the_focus(page, review):
    from selenium.webdriver import ActionChains

    page.open(review)
    page.rename(0, name := "A name so long that it takes several lines " * 3 + "to end")
    link = page.driver.find_element("css selector", "#topics article dd a")
    title = link.text
    ActionChains(page.driver).click_and_hold(link).pause(0.1).release().perform()
    page.settle()
    assert page.texts("#panel h3") == [title] and page.names()[0] == name
    page.back()
    assert page.driver.switch_to.active_element == link


def test_saved_figures_have_whole_names_axis_titles_and_true_captions(page, review):
    review.topic_names = names = [
        f"The whole long name of this topic, number {k}" for k in range(3)
    ]
    page.open(review)
    labels = ElementTree.parse(page.save("map.svg")).iterfind(".//*[@data-label]")
    assert {" ".join("".join(each.itertext()).split())[1:] for each in labels} == set(names)
    trends = page.figure("trends.svg")
    assert trends.count("Year Mean share") == 3 and "Left out" not in trends
    for _ in range(4):
        page.click("#zoom [data-key='+']")
    for topic in range(3):
        page.click(f"#topics article:nth-child({topic + 1}) .topic")
        assert str(topic) in page.texts("#labels [data-label] > g > g text")
    (part,) = page.texts("#part")
    assert 40 <= int(re.fullmatch(r"Part of the map: (\d+) of 150 documents", part)[1]) < 150
    saved = page.figure("map.svg")
    assert saved.startswith("Part of the map") and "the documents that topic 2 leads" in saved


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")
def test_landscape_print_has_the_map_on_its_first_sheet_and_says_what_it_leaves_out(page, review):
    page.open(review, "#topic=0")
    text = subprocess.check_output(["pdftotext", page.printed(landscape=True), "-"], text=True)
    first = text.split("\f")[0]
    assert "3 topics in 150" in first and "Each dot is a document" in first
    assert f"Only the first 10 of {page.lit} are printed" in text


def test_a_page_of_notes_says_nothing_of_citations_years_or_dois(page, fit):
    pairs = np.argwhere(np.triu(fit.net.links.toarray()))
    net = pt.DocumentNetwork.from_counts(
        fit.net.counts, pd.DataFrame(pairs, columns=["source", "target"])
    )
    notes, said = replace(fit, problem=replace(fit.problem, net=net)), []
    for fragment in ("#topic=0", "#document=70", "#pair=0-1", "#q=nothing"):
        page.open(notes, fragment)
        said += page.run("""return [document.body.innerText, ...[...document.querySelectorAll("*")]
            .map((e) => [e.ariaLabel, e.placeholder, e.dataset.save].join(" "))]""")
        files = page.run(
            """return [...document.querySelectorAll("[data-save$='.csv']")]
            .filter((e) => arguments[0] || e.closest("#panel")).map((e) => e.dataset.save)""",
            "q=" in fragment,
        )
        said += [page.save(name).read_text("utf-8-sig").splitlines()[0] for name in files]
    assert "linked_from_other" in " ".join(said)
    assert not re.findall(r"(?i)cit[ea]|year|\bdois?\b|journal|abstract", " ".join(said))


def test_on_a_phone_a_shared_address_and_a_tapped_dot_come_into_view(page, review):
    with page.on_a_phone():
        page.open(review, "#document=10.5555/Example.4")
        assert 0 < page.box("#panel h3")["top"] < 400
        page.open(review)
        assert page.run("return scrollY") == 0
        stage = page.box("#stage")
        dot = page.run("""const { data, width } = document.getElementById("picture")
                .getContext("2d").getImageData(0, 0, 300, 300);
            const at = data.findIndex((value, i) => i % 4 === 3 && value > 200) >> 2;
            return [at % width, Math.floor(at / width)]""")
        page.tap(stage["left"] + dot[0], stage["top"] + dot[1])
        assert page.run("return location.hash").startswith("#document=")
        assert 0 < page.box("#panel h3")["top"] < 400


@pytest.mark.skipif(bool(browser.missing("firefox")), reason=browser.missing("firefox"))
def test_the_main_path_works_in_firefox(review, papers, tmp_path):
    with browser.firefox(tmp_path) as firefox:
        page = Page(firefox, tmp_path / "report.html")
        page.open(review)
        assert page.lit == 150
        page.click("#search")
        page.press("Tilda Cole")
        page.click("[data-list=authors] a")
        assert page.lit == papers["Authors"].str.contains("Cøle").sum()
        page.click("#panel [data-document]")
        assert page.texts("#panel h3")[0] in papers["Title"].tolist()
        page.back()
        assert page.texts("#panel h3") == ["Cøle, T."]
        page.rename(1, name := "Bées, wild and tame", ENTER)
        assert name in page.figure("map.svg")
        assert image.imread(page.save("trends.png"))[..., :3].min() < 0.3
        page.open(review)
        assert page.texts("#topics .unsaved") == [name]
        review.topic_names = page.save("names.csv", "#save-names")
        assert review.topic_names[1] == name
        (pdf := tmp_path / "report.pdf").write_bytes(b64decode(firefox.print_page()))
    if shutil.which("pdftotext"):
        assert "Each dot is a" in subprocess.check_output(["pdftotext", pdf, "-"], text=True)


def test_a_topic_set_aside_leaves_the_cards_the_charts_and_the_links(page, review):
    review.topic_names, review.topics_set_aside = ["Ants", "Bees", "Wasps"], [1]
    page.open(review)
    for part in (".cards", "#panel", "#by-0", "#by-1", "#slopes", "#pairs", "#matrix", "#labels"):
        (text,) = page.texts(part)
        assert "Wasps" in text and "Bees" not in text, part
    assert "Bees" in page.texts("#set-aside")[0]
    assert page.texts("#checks td:nth-child(2)")[1] == "set aside"
    page.click(".card:nth-child(2) .rename")
    page.press("Hornets", ENTER)
    assert page.texts("#checks [data-name]") == ["Ants", "Bees", "Hornets"]
