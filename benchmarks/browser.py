"""Headless browsers, for the report's benchmark and its tests. They open local files only."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PROGRAMS = {"chromium": ["chromium", "chromium-browser"], "firefox": ["firefox-esr", "firefox"]}
_DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1360,900"
)
# Resolves once the map is drawn and a frame has been shown since, in milliseconds.
_WHEN_DRAWN = """
const done = arguments[0];
const drawn = () => document.getElementById("stage").dataset.lit;
const wait = () => requestAnimationFrame(drawn() ? () => done(performance.now()) : wait);
requestAnimationFrame(wait);
"""


def _program(browser: str) -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS[browser])), None)


def missing(browser: str = "chromium") -> str:
    """What must be installed first, if anything."""
    if not (_program(browser) and shutil.which(_DRIVERS[browser])):
        return f"needs {browser} and {_DRIVERS[browser]} on PATH"
    return "" if find_spec("selenium") else "needs selenium"


@contextmanager
def chromium() -> Iterator[Any]:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium") or ""
    for flag in _FLAGS.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root otherwise
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@contextmanager
def firefox(downloads: Path) -> Iterator[Any]:
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox") or ""
    for flag in ("--headless", "--width=1360", "--height=900"):
        options.add_argument(flag)
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        yield driver


def open_report(driver: Any, path: Path, fragment: str = "") -> float:
    """Load the page afresh. Returns the seconds until its map was on the screen."""
    driver.get("about:blank")
    driver.get(path.resolve().as_uri() + fragment)
    return driver.execute_async_script(_WHEN_DRAWN) / 1000
