import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest

from earmark.archive.timeline import choose_tick_interval, draw_timeline
from earmark.inference.records import Scan, Segment

HOUR = 3600


def make_scan(seconds, path="a.wav"):
    edges = np.linspace(0, seconds, 5)
    return Scan(
        path,
        ranges=[Segment(edges[1], edges[2], "cough")],
        seconds=seconds,
        prior={"other": 0.5, "cough": 0.5},
        times=np.column_stack([edges[:-1], edges[1:]]),
        scores=np.array([[0, -1], [0, 2], [0, -1], [0, -2.0]]),
        thresholds={"cough": 0.0},
    )


@pytest.mark.parametrize(
    ("duration", "expected"),
    [(1, 1), (72, 10), (30 * HOUR, 3 * HOUR), (31 * HOUR, 6 * HOUR), (1000 * HOUR, 102 * HOUR)],
)
def test_choose_tick_interval_returns_at_most_ten_intervals(duration, expected):
    assert choose_tick_interval(duration) == expected


def test_draw_timeline_plots_scan_longer_than_30_hours(tmp_path):
    draw_timeline(make_scan(40 * HOUR), tmp_path / "timeline.svg")
    assert "36:00:00" in (tmp_path / "timeline.svg").read_text()


def test_draw_timeline_does_not_warn_about_missing_glyphs(tmp_path):
    with warnings.catch_warnings(action="error"):
        draw_timeline(make_scan(60, "歌.wav"), tmp_path / "timeline.png")


def test_draw_timeline_is_reproducible_in_concurrent_threads(tmp_path):
    paths = [tmp_path / f"{index}.svg" for index in range(3)]
    with ThreadPoolExecutor(len(paths)) as executor:
        list(executor.map(draw_timeline, [make_scan(60, r"$\oops{$.wav")] * len(paths), paths))
    assert len({path.read_bytes() for path in paths}) == 1
    assert matplotlib.rcParams["text.parse_math"]
