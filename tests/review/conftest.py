import csv
import shutil

import pytest
from archive.tones import tone_archive
from cli.conftest import earmark, in_process_workers, small
from media import generate_sweep, write_media
from playwright.sync_api import sync_playwright

__all__ = ["earmark", "in_process_workers", "small", "tone_archive"]

OFFLINE_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("requires chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def write_hits(tmp_path):
    """Return a function that writes (path, start, end, label, score[, peak]) rows and audio."""

    def write_rows(*rows, seconds=20):
        for path in {row[0] for row in rows}:
            write_media(tmp_path / "new.wav", generate_sweep(seconds, 8000), 8000).rename(
                tmp_path / path
            )
        with (tmp_path / "hits.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "start", "end", "label", "score", "peak"), *rows])
        return "hits.csv"

    return write_rows
