"""The report as its reader meets it, in headless Chromium."""

import json
import re
import shutil
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

import ppl_topics as pt
from benchmarks import browser
from ppl_topics.report.summary import channels

pytestmark = pytest.mark.skipif(bool(browser.missing()), reason=browser.missing())

ESCAPE, ENTER, TAB = "\ue00c", "\ue007", "\ue004"


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as driver:
        yield driver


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
        texts = " ".join(ElementTree.parse(page.save(f"{figure}.svg")).getroot().itertext())
        assert name in " ".join(texts.split()), figure
    pixels = image.imread(page.save("trends.png"))
    assert pixels.shape[1] > 2000 and (pixels[0, 0] == 1).all() and pixels[..., :3].min() < 0.3
    saved = pd.read_csv(page.save("trends.csv"))
    columns = ["topic", "year", "share", "lower", "upper"]
    np.testing.assert_allclose(saved[columns], review.tables()["trends"][columns], atol=1e-5)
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
    net = pt.read_network(papers.assign(Journal=venues), text="Abstract")
    fit = replace(review, problem=replace(review.problem, net=net))
    fit.topic_names = names = ["Alpha", "Bravo", "Charlie"]
    page.open(fit)
    page.click("#theme")
    pdf = page.path.with_suffix(".pdf")
    pdf.write_bytes(b64decode(page.driver.execute_cdp_cmd("Page.printToPDF", {})["data"]))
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
        finger = {"x": box["left"] + 20, "y": box["top"] + 50}
        for kind, points in ("touchStart", [finger]), ("touchEnd", []):
            page.driver.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
            )
        page.settle()
        first = review.tables()["trends"].iloc[0]
        assert page.texts(".multiples .readout")[0].startswith(
            f"{first['year']}: {first['share']:.1%}"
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
    years = np.where(np.arange(150) == 3, 1999, 2000 + np.arange(150) // 50)  # one alone in 1999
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
    assert page.texts(f"{chart} text")[2] == "100%"
    np.testing.assert_allclose(drawn, fit.doc_topics[topic].groupby(years).mean(), atol=1e-4)
    north = [f"{share:.0%}" for share in fit.doc_topics[::2].mean()]
    assert page.texts("#by-1 .screen td:nth-child(2)") == north
    page.click("#disagreements td a")
    assert page.texts("#panel h3") == ["Paper 0 on Ants"]


def test_where_all_years_are_small_no_interval_is_cut_at_the_axis(page, fit):
    years = np.where(np.arange(150) < 12, 2000 + np.arange(150) // 9, np.nan)  # nine, then three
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
