"""`earmark annotate` as a process, with its page in a real browser."""

import csv
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from archive.tones import STARTS, is_low_tone
from playwright.sync_api import expect


@contextmanager
def run_annotate(archive):
    """Yield the process and the address of its page."""
    arguments = ["annotate", archive.index, archive.example, "-o", "low.npz", "--no-browser"]
    command = [sys.executable, "-m", "earmark", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield (
                process,
                next(m[0] for line in process.stderr if (m := re.search(r"http\S+", line))),
            )
        finally:
            process.kill()


def read_rows():
    with Path("low.verdicts.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def mark_hits(page, count):
    """Mark `count` hits by the truth, and return them. Each is on disk before the next is shown."""
    hits = []
    for _ in range(count):
        card = page.locator("article.current[data-verdict=none]")
        number, path = card.get_attribute("data-id"), card.locator(".file").text_content()
        hits.append((path, *json.loads(card.locator("figure").get_attribute("data-hit"))))
        page.keyboard.press("r" if is_low_tone(*hits[-1]) else "w")
        expect(page.locator(f"article.current[data-id='{number}']")).to_have_count(0)
        assert (float(read_rows()[-1]["start"]), float(read_rows()[-1]["end"])) == hits[-1][1:]
    return hits


def test_two_rounds_survive_a_kill_and_give_a_model_that_scans(browser, earmark, tone_archive):
    with browser.new_context() as context, run_annotate(tone_archive) as (process, url):
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        hits = mark_hits(page, 10)
        page.keyboard.press("z")  # The last verdict of a batch can still be undone.
        expect(page.locator("article.current")).to_have_attribute("data-id", "10")
        assert len(read_rows()) == 9
        hits[-1:] = mark_hits(page, 11)
        expect(page.locator("article").first).to_have_attribute("data-id", "21")

        process.kill()
        process.wait()
        page.keyboard.press("r")
        expect(page.get_by_role("alert")).to_contain_text("That was not saved")
        expect(page.locator("article.current")).to_have_attribute("data-verdict", "none")

        with run_annotate(tone_archive) as (process, url):
            page.goto(url)
            right_count = sum(is_low_tone(*hit) for hit in hits)
            expect(page.locator("#precision")).to_contain_text(f"({right_count} of 20)")
            hits += mark_hits(page, 3)
            page.get_by_role("button", name="Finish").click()
            expect(page.get_by_role("status")).to_contain_text("Wrote low.npz", timeout=60_000)
            assert process.wait(30) == 0
    assert not errors
    assert len(set(hits)) == len(read_rows()) == 23
    rows = earmark("scan", "low.npz", tone_archive.index).rows
    assert [is_low_tone(row["path"], float(row["start"]), float(row["end"])) for row in rows] == [
        True
    ] * 3 * len(STARTS)
