"""The page in a real browser, opened from disk."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect

from earmark.corpus.inventory import build_inventory

HTML_FILE_NAME = '<img src=x onerror="document.title=1">, "a".wav'
HITS = [
    ("a.wav", 2, 2.5, "cough", 9),
    (HTML_FILE_NAME, 5, 15, "cough", 8),
    ("a.wav", 8, 9, "=</script><b>", 7),
    ("a.wav", 12, 13, "cough", 6),
    ("gone.wav", 1, 2, "cough", 5),
    ("a.wav", 16, 17, "cough", 4),
]


@pytest.fixture
def page(browser, earmark, write_hits, tmp_path):
    write_hits(*HITS)
    (tmp_path / "gone.wav").unlink()
    assert earmark("review", "hits.csv").status == 1
    context = browser.new_context(offline=True, has_touch=True)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:")) or errors.append(request.url)
        ),
    )
    page.goto((tmp_path / "review.html").as_uri())
    yield page
    context.close()
    assert not errors


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def get_verdicts(page):
    return page.locator("article").evaluate_all("cards => cards.map(card => card.dataset.verdict)")


def test_keyboard_review_plays_stores_and_saves_verdicts(page, tmp_path):
    player = page.locator("audio")
    assert player.evaluate("player => player.paused && !player.src")
    press_keys(page, "Space")
    player.evaluate(
        "player => new Promise(resolve => "
        "player.ontimeupdate = () => player.currentTime > 0.1 && resolve())"
    )
    assert player.evaluate("player => player.duration") == pytest.approx(4.5, abs=0.1)

    press_keys(page, "r", "r", "z", "w", "r", "u")
    assert player.evaluate("player => player.paused")
    expected_verdicts = ["right", "wrong", "right", "unsure", "none", "none"]
    assert get_verdicts(page) == expected_verdicts

    page.reload()
    assert get_verdicts(page) == expected_verdicts
    press_keys(page, "w", "z", "z", "u")
    assert get_verdicts(page) == expected_verdicts
    expect(page.locator("header")).to_contain_text("4 of 5 marked Precision 67% (2 of 3)")

    with page.expect_download() as download:
        press_keys(page, "s")
    manifest = tmp_path / "downloads" / download.value.suggested_filename
    download.value.save_as(manifest)
    clips = sorted(
        build_inventory(manifest, for_training=False).clips, key=lambda clip: clip.line_number
    )
    assert [(clip.path, clip.start, clip.end, clip.label) for clip in clips] == [
        (str(tmp_path / "a.wav"), 2, 2.5, "cough"),
        (str(tmp_path / HTML_FILE_NAME), 5, 15, "not cough"),
        (str(tmp_path / "a.wav"), 8, 9, "=</script><b>"),
    ]


def test_page_supports_mouse_and_filters_and_stores_verdicts_per_page(page, earmark, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator(".file").nth(1)).to_have_text(HTML_FILE_NAME)
    expect(page.get_by_role("article").nth(4)).to_contain_text("Cannot be played: no such file")

    image_box, range_box = (
        page.locator(selector).first.bounding_box() for selector in ("img", ".range")
    )
    times = (
        np.array([range_box["x"] - image_box["x"], range_box["width"]]) / image_box["width"] * 4.5
    )
    assert times == pytest.approx([2, 0.5], abs=0.02)
    expect(page.locator(".range").first).to_have_css("border-left-width", "2px")

    wrong_button = page.get_by_role("group", name="Hit 2").get_by_role("button", name="Wrong")
    wrong_button.click()
    expect(wrong_button).to_have_attribute("aria-pressed", "true")
    page.get_by_role("combobox", name="Verdict").select_option("Not marked")
    expect(page.locator("article:visible .rank")).to_have_text(["1", "3", "4", "6"])
    page.get_by_role("combobox", name="Target").select_option("=</script><b>")
    expect(page.locator("article:visible .rank")).to_have_text(["3"])

    earmark("review", "hits.csv", "-o", "other.html")
    page.goto((tmp_path / "other.html").as_uri())
    assert set(get_verdicts(page)) == {"none"}


def get_button(page, hit_number, name):
    return page.get_by_role("group", name=f"Hit {hit_number}").get_by_role("button", name=name)


def save_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save verdicts").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("verdict_filter", ["All", "Not marked"])
def test_double_click_or_double_tap_marks_one_hit(page, verdict_filter):
    page.set_viewport_size({"width": 360, "height": 500})
    page.get_by_role("combobox", name="Verdict").select_option(verdict_filter)
    for hit_number, press in enumerate([page.mouse.click, page.touchscreen.tap], 1):
        button = get_button(page, hit_number, "Wrong")
        button.evaluate("button => button.closest('article').scrollIntoView({block: 'nearest'})")
        box = button.bounding_box()
        for _ in range(2):
            press(box["x"] + 10, box["y"] + 10)
        expect(page.locator("article.current")).to_be_in_viewport(ratio=0.99)
        page.evaluate("settleTimer && new Promise(resolve => setTimeout(resolve, 650))")
        assert get_verdicts(page) == ["wrong"] * hit_number + ["none"] * (6 - hit_number)


def test_shortcuts_work_after_using_a_control(page):
    verdict_filter = page.get_by_role("combobox", name="Verdict")
    verdict_filter.focus()
    verdict_filter.select_option("Not marked")
    press_keys(page, "r")
    assert (get_verdicts(page)[0], verdict_filter.input_value()) == ("right", "none")
    for use_control in (page.get_by_role("checkbox").click, lambda: save_rows(page)):
        use_control()
        press_keys(page, "Space")
        expect(page.get_by_role("button", name="Stop")).to_have_count(1)
        press_keys(page, "Escape")
    expect(page.get_by_role("checkbox")).to_be_checked()


def test_key_marks_a_visible_hit_after_scrolling_away(page):
    page.set_viewport_size({"width": 900, "height": 400})
    page.locator("article").nth(3).evaluate("card => card.scrollIntoView()")
    press_keys(page, "w")
    assert get_verdicts(page) == ["none", "none", "none", "wrong", "none", "none"]


def test_redo_and_hebrew_layout(page):
    press_keys(page, "r", "u", "Control+z", "Control+z", "Control+Shift+Z")
    assert get_verdicts(page)[:2] == ["right", "none"]
    press_keys(page, "j")
    page.locator("article.current").dispatch_event("keydown", {"key": "'", "code": "KeyW"})
    assert get_verdicts(page)[:2] == ["right", "wrong"]


def test_moved_boundaries_are_saved_and_each_save_is_numbered(page):
    card = page.locator("article").first
    expect(card.locator(".axis span")).to_have_text(["250 Hz", "1 kHz", "2 kHz", "4 kHz", "8 kHz"])
    width, box = (
        card.locator("img").bounding_box()["width"],
        card.get_by_label("Start").bounding_box(),
    )
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 5 - width / 4.5, box["y"] + 5)
    page.mouse.up()
    press_keys(page, "r")
    [first_row] = save_rows(page)
    card.get_by_label("End").press("ArrowRight")
    page.reload()
    [second_row] = save_rows(page)
    assert (float(first_row["start"]), first_row["end"]) == (pytest.approx(1, abs=0.01), "2.500")
    assert (second_row["start"], second_row["end"]) == (first_row["start"], "2.545")
    assert second_row["save"] == first_row["save"].removesuffix("1") + "2"


def test_verdicts_that_release_0_2_0_stored_in_the_browser_are_kept(page):
    page.evaluate('localStorage.setItem(pageData.storageKey, \'[[0, "wrong"], [2, "right"]]\')')
    page.reload()
    assert [(row["start"], row["verdict"]) for row in save_rows(page)] == [
        ("2.000", "wrong"),
        ("8.000", "right"),
    ]
