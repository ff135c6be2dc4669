"""Both pages in the system's Firefox, which Playwright cannot drive."""

import csv
import shutil

import pytest
from review.test_annotation_browser import read_rows, run_annotate

pytestmark = pytest.mark.slow


@pytest.fixture
def firefox(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    binary, driver_path = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not (binary and driver_path):
        pytest.skip("requires firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as driver:
        yield driver


def press_keys(driver, keys):
    from selenium.webdriver import ActionChains

    ActionChains(driver).send_keys(keys).perform()


def wait_until(driver, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(driver, 30, 0.05).until(lambda _: condition())


def test_review_page_plays_stores_and_saves(firefox, earmark, write_hits, tmp_path):
    earmark("review", write_hits(("a.wav", 2, 3, "x", 2), ("a.wav", 8, 9, "x", 1)))
    firefox.get((tmp_path / "review.html").as_uri())
    press_keys(firefox, " ")
    script = "return document.querySelector('audio').currentTime > 0.2"
    wait_until(firefox, lambda: firefox.execute_script(script))
    press_keys(firefox, "r")
    firefox.refresh()
    press_keys(firefox, "ws")
    path = tmp_path / "verdicts.csv"
    wait_until(firefox, lambda: path.exists() and path.stat().st_size)
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert [(row["start"], row["label"]) for row in rows] == [("2.000", "x"), ("8.000", "not x")]


def test_annotation_page_stores_a_batch_and_finishes(firefox, earmark, tone_archive):
    with run_annotate(tone_archive) as (process, url):
        firefox.get(url)
        press_keys(firefox, "r" * 9 + "w")
        wait_until(firefox, lambda: firefox.find_elements("css selector", "[data-id='11']"))
        assert [row["verdict"] for row in read_rows()] == ["right"] * 9 + ["wrong"]
        firefox.find_element("id", "finish").click()
        assert process.wait(60) == 0
