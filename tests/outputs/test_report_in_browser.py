"""The report as its reader meets it, in headless Chromium."""

import json
from base64 import b64decode

import numpy as np
import pytest

import ppl_topics as pt
from benchmarks import browser
from ppl_topics.report.topics import typical_documents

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
    assert driver.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    own = [request for request in sent if request["documentURL"].startswith("file:")]
    assert {request["request"]["url"] for request in own} - {"data:,"} == {page.path.as_uri()}


def test_choosing_a_topic_then_a_document_then_going_back(page, fit):
    page.open(fit)
    assert page.lit == 150
    page.click("#panel [data-topic='1']")
    assert page.texts(".words > :first-child bdi") == fit.top_words(15).loc[1].tolist()
    assert page.lit == (fit.theta.argmax(axis=1) == 1).sum()
    best = typical_documents(fit, 1)[1, 0]
    page.click("#panel [data-document]")
    assert page.texts("#panel h3") == [fit.net.titles.iloc[best]]
    neighbours = fit.net.titles.iloc[fit.net.links[[best]].indices]
    assert sorted(page.texts("#panel .documents bdi")) == sorted(neighbours)
    page.driver.back()
    page.settle()
    assert page.texts("#panel h3 .chip") == ["1"]


def test_search_by_keyboard_ignores_case_and_accents(page, fit):
    page.open(fit)
    page.press("/")
    page.press("BEES")
    assert page.lit == 50 and len(page.texts("#panel .documents li")) == 25
    page.click("#panel button")
    assert set(page.texts("#panel .documents bdi")) == set(fit.net.titles[1::3])
    page.press(ESCAPE)
    assert page.lit == 150
    page.press("/")
    page.press("пчелы 149")
    for _ in range(2):
        page.press(TAB if page.driver.switch_to.active_element.tag_name == "input" else ENTER)
    assert page.texts("#panel h3") == ["Paper 149 on Пчёлы"]
    page.press(ESCAPE, "/")
    page.press(fit.top_words(1).iloc[2, 0])
    assert "2" in page.texts("#panel .chip")


def test_a_dot_has_its_topics_colour_and_opens_on_a_click(page, fit):
    from selenium.webdriver import ActionChains

    page.open(fit, "#document=7")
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


def test_prevalence_links_and_disagreements_show_the_fit(page, fit):
    page.open(fit)
    share = fit.doc_topics[0][fit.net.metadata["Year"] == 2003].mean()
    tips = page.texts(".multiples > :first-child title")
    assert tips[2].startswith(f"2003: {round(100 * share, 1):g}%")
    page.click("#columns button:last-child")
    north = fit.doc_topics[::2].mean()
    shown = [float(cell) for cell in page.texts("#prevalence td:nth-child(2)")]
    assert shown == pytest.approx(list(100 * north), abs=0.56)  # stored to 0.1, shown to 1
    assert all(int(cell) > 85 for cell in page.texts("#matrix .own"))
    page.click("#disagreements td a")
    assert page.texts("#panel h3") == ["Paper 0 on Ants"]
    assert (
        0 <= page.run("return document.getElementById('panel').getBoundingClientRect().top") < 500
    )


def test_hostile_text_stays_text(page, hostile_fit, hostile):
    page.open(hostile_fit, by=hostile, title=hostile)
    assert page.texts("h1") == [hostile]
    assert page.texts("#columns bdi")[0].startswith(hostile[:50])
    assert page.texts("#prevalence th bdi")[0] == f"0{hostile}"
    page.click("#panel [data-topic='0']")
    assert page.texts(".words bdi")[0] == hostile_fit.top_words(1).iloc[0, 0]
    assert page.run("return document.images.length") == 0
    page.click("#disagreements td a")
    assert page.texts("#panel h3, #panel p bdi") == [f"{hostile} 0", f'"0{hostile}']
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
    emulate = page.driver.execute_cdp_cmd
    screen = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    emulate("Emulation.setDeviceMetricsOverride", screen)
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    emulate("Emulation.setEmulatedMedia", {"features": dark})
    try:
        page.open(fit, f"#topic={topics - 1}")
        assert page.texts("#panel h3 .chip") == [str(topics - 1)]
        assert page.run("return document.documentElement.scrollWidth") == 360
        background = "return getComputedStyle(document.body).backgroundColor"
        assert page.run(background) == "rgb(17, 20, 24)"
        page.click("#theme")
        assert page.run(background) == "rgb(247, 247, 245)"
    finally:
        emulate("Emulation.clearDeviceMetricsOverride", {})
        emulate("Emulation.setEmulatedMedia", {"features": []})
