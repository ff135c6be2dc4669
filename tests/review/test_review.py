import base64
import gc
import io
import json
import os
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import generate_sweep, write_media
from PIL import Image

from earmark import EarmarkError
from earmark.api.review import ReviewPage, write_review_page
from earmark.corpus.inventory import build_inventory
from earmark.corpus.manifest import read_manifest, write_manifest
from earmark.review import excerpts
from earmark.review.detections import Detection, read_top_detections
from earmark.review.excerpts import (
    EXCERPT_SAMPLE_RATE,
    MAX_EXCERPT_SECONDS,
    _encode_mp3,
    get_excerpt_interval,
    iter_excerpts,
)


def read_verdict_clips(verdict, targets=()):
    """Return the clips of the manifest that the page saves if every hit has `verdict`."""
    page = Path("review.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    manifest = Path("downloads/verdicts.csv")
    manifest.parent.mkdir(exist_ok=True)
    hits = re.findall(r'(?s)data-id="(\d+)"(?:(?!</article).)*data-hit="\[(.*?)\]"', page)
    rows = [(data["rows"][int(number) - 1], times) for number, times in hits]
    lines = [f"{row['path']},{times},{row[verdict]},\n" for row, times in rows]
    manifest.write_text(data["header"] + "".join(lines))
    clips = build_inventory(manifest, for_training=False, targets=targets).clips
    return sorted(clips, key=lambda clip: clip.line_number)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject some of these names")
@pytest.mark.parametrize(
    "options", [["-o", "h.csv"], ["-o", "h.jsonl"], ["-o", "h.csv", "--summary"]]
)
def test_special_file_names_round_trip_from_scan_to_manifest(earmark, small, tmp_path, options):
    names = [
        'a, "b".wav',
        "c\n\td.wav",
        "=e.wav",
        "=E.wav",
        " f\\g\r.wav ",
        os.fsdecode(b"\xff.wav"),
    ]
    for index, name in enumerate(names):
        write_media("new.wav", generate_sweep(2 + index / 10, 8000), 8000).rename(name)
    assert earmark("scan", small.sounds, *names, "--threshold", "-1000000", *options).status == 0
    Path(f".{options[1]}.journal").unlink()
    assert earmark("review", options[1]).status == 0
    clips = read_verdict_clips("wrong")
    assert {clip.path for clip in clips} == {str(tmp_path / name) for name in names}
    write_manifest("joined.csv", clips)
    assert [row.path for row in read_manifest("joined.csv")] == [clip.path for clip in clips]
    assert len({clip.group for clip in clips}) == len(names)
    assert {clip.label for clip in clips} == {f"not {read_verdict_clips('right')[0].label}"}


def test_relative_paths_resolve_against_scan_working_directory(
    earmark, small, tmp_path, monkeypatch
):
    for directory in ("scanned", "other"):
        write_media(f"{directory}/a.wav", generate_sweep(2, 8000), 8000)
    monkeypatch.chdir("scanned")
    earmark("scan", small.sounds, "a.wav", "--summary", "-o", "h.csv")
    monkeypatch.chdir("../other")
    assert read_top_detections("../scanned/h.csv", 1)[0][0].path == str(tmp_path / "scanned/a.wav")
    Path("../scanned/.h.csv.journal").unlink()
    assert "is ambiguous" in earmark("review", "../scanned/h.csv").err
    Path("a.wav").unlink()
    assert read_top_detections("../scanned/h.csv", 1)[0][0].path == str(tmp_path / "scanned/a.wav")


def test_read_top_detections_sorts_by_score_and_reports_excluded_rows(earmark):
    Path("h.csv").write_text(
        "Path;Start;End;Label;Score;Error\na;1,5;2;x;-2,5;\nb;1;2;y;3;\nc;1;2;x;-7;\n"
        "b;1;2;y;3;\nd;;;;;no such file\ne;0;5;unknown;;\n"
    )
    detections, messages = read_top_detections("h.csv", 2)
    assert [
        (detection.display_path, detection.start, detection.score) for detection in detections
    ] == [("b", 1, 3), ("a", 1.5, -2.5)]
    assert messages == [
        "Using the top 2 of 3 hits by score.",
        "Excluded 1 row duplicating another row.",
        "Excluded 1 row with a scan error.",
        "Excluded 1 row without a score.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,score\na,x,1\n", "no 'start' or 'end' column"),
        ("path,start,end,label,score\na,1,2,x,nan\n", "row 2: score 'nan' is not a finite number"),
        ("path,start,end,label,score\na,3,2,x,1\n", "row 2: end (2 s) must be greater than"),
        ("path,start,end,label,score\n", "contains no hits"),
        ("", "contains no hits"),
        ('{"path": "a", "sta', "row 1: expected one JSON object"),
    ],
)
def test_review_rejects_invalid_hits_file(earmark, text, message):
    Path("h.csv").write_text(text)
    result = earmark("review", "h.csv")
    assert (result.status, message in result.err, Path("review.html").exists()) == (2, True, False)


def test_review_marks_unreadable_files_and_includes_other_hits(earmark, write_hits):
    write_hits(("a.wav", 1, 2, "x", 3), ("b.wav", 1, 2, "x", 2), ("a.wav", 50, 51, "x", 1))
    Path("b.wav").write_text("not audio")
    result = earmark("review", "hits.csv")
    assert result.status == 1
    assert "a.wav: the file ends before" in result.err
    assert "b.wav: the input is not audio" in result.err
    assert "contains excerpts of your audio" in result.err
    assert [(clip.start, clip.end) for clip in read_verdict_clips("right")] == [(1, 2)]
    assert "is an input" in earmark("review", "hits.csv", "-o", "a.wav", "--force").err


def test_verdict_rows_cover_played_interval_and_keep_equal_times(earmark, write_hits):
    rows = [("a.wav", 5, 55, "x", 4, 30), ("a.wav", 1, 2, "x", 3), ("a.wav", 1, 2, "y", 2)]
    write_hits(*rows, ("b.wav", 1, 2, "y", 1), seconds=60)
    write_media("b.wav", generate_sweep(3, 8000), 8000)
    earmark("review", "hits.csv")
    clips = read_verdict_clips("right", ["x", "y"])
    actual = [(clip.start, clip.end, {clip.label, *clip.extra_targets}) for clip in clips]
    assert actual == [(28, 40, {"x"}), (1, 2, {"x", "y"}), (1, 2, {"y"})]


@given(st.floats(0, 1e4), st.floats(0.1, 100), st.floats(0, 1))
def test_excerpt_interval_contains_peak_and_entire_short_range(start, duration, peak_fraction):
    detection = Detection("", "", "", start, start + duration, 0, start + peak_fraction * duration)
    excerpt_start, excerpt_end = get_excerpt_interval(detection)
    assert 0 <= excerpt_start <= detection.peak < excerpt_end <= excerpt_start + MAX_EXCERPT_SECONDS
    if duration <= 10:
        assert excerpt_start <= max(0, start - 0.99)
        assert excerpt_end >= detection.end + 0.99


@pytest.mark.parametrize(("speed", "name"), [(1, "a.mp4"), (1 / 8, "ultrasound.wav")])
def test_excerpt_audio_and_spectrogram_contain_tone_at_correct_time(tmp_path, speed, name):
    sample_times = np.arange(30 * 16000) / 16000
    tone = 0.1 * np.sin(2 * np.pi * 1000 * sample_times) * (abs(sample_times - 20.25) < 0.25)
    path = write_media(tmp_path / name, tone, round(16000 / speed), video=speed == 1)
    detection = Detection(str(path), "", "", 20 * speed, 20.5 * speed, 0, 20 * speed)
    [excerpt] = iter_excerpts([detection], 1, speed)
    excerpt = replace(excerpt, start=excerpt.start / speed, end=excerpt.end / speed)
    with av.open(io.BytesIO(excerpt.mp3)) as container:
        decoded_samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode()])
    tone_times = np.flatnonzero(abs(decoded_samples) > 0.3) / EXCERPT_SAMPLE_RATE + excerpt.start
    assert (tone_times[0], tone_times[-1]) == pytest.approx((20, 20.5), abs=0.01)
    image = np.asarray(Image.open(io.BytesIO(excerpt.webp)).convert("L"))
    rows, columns = np.nonzero(image > 200)
    times = excerpt.start + columns / image.shape[1] * (excerpt.end - excerpt.start)
    assert (times.min(), times.max()) == pytest.approx((20, 20.5), abs=0.03)
    mel_position = np.log1p(1000 / 700) / np.log1p(EXCERPT_SAMPLE_RATE / 2 / 700)
    assert 1 - rows.mean() / len(image) == pytest.approx(mel_position, abs=0.02)
    assert dict(excerpt.get_frequency_ticks())[1000 / speed] == pytest.approx(mel_position)


def test_excerpt_makes_a_hit_audible_beside_a_louder_channel(tmp_path):
    sample_times = np.arange(5 * 16000) / 16000
    tone = 0.05 * np.sin(2 * np.pi * 1000 * sample_times) * (abs(sample_times - 2.25) < 0.25)
    noise = np.random.default_rng(0).normal(0, 0.1, len(tone))
    path = write_media(tmp_path / "a.wav", np.column_stack([tone, noise]), 16000)
    [excerpt] = iter_excerpts([Detection(str(path), "", "", 2, 2.5, 0, 2)], 1)
    with av.open(io.BytesIO(excerpt.mp3)) as container:
        samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode()])
    half_seconds = samples[: 4 * EXCERPT_SAMPLE_RATE].reshape(8, -1).std(axis=1)
    assert half_seconds[4] > 2 * half_seconds[1]


def test_page_stays_under_15_mb_with_200_largest_excerpts(earmark, write_hits):
    write_hits(*[("a.wav", index + 1, index + 11, "x", 1) for index in range(4)])
    envelope = np.repeat(np.random.default_rng(0).random(400) ** 4, 1000)
    write_media("a.wav", envelope * np.random.default_rng(1).uniform(-1, 1, len(envelope)), 22050)
    earmark("review", "hits.csv")
    cards = re.findall(r"(?s)<article.*?</article>", Path("review.html").read_text())
    assert len(base64.b64decode(re.search(r'data-audio="(.*?)"', cards[0])[1])) > 40_000
    assert 200 * max(map(len, cards)) < 14.8e6


def test_memory_of_review_does_not_grow_with_the_excerpts(earmark, write_hits, monkeypatch):
    monkeypatch.setattr(excerpts, "_encode_mp3", lambda samples: bytes(200_000))
    monkeypatch.setattr(excerpts, "_render_spectrogram", lambda samples: b"")
    write_hits(*[("a.wav", 1, 2 + index / 100, "ż", 1) for index in range(100)], seconds=4)
    tracemalloc.start()
    try:
        write_review_page("hits.csv", jobs=1)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < Path("review.html").stat().st_size / 4


def test_write_review_page_returns_counts_in_concurrent_threads(
    write_hits, tmp_path, caplog, capfd
):
    write_hits(("a.wav", 1, 2, "x", 3), ("a.wav", 50, 51, "x", 1), seconds=4)
    outputs = [tmp_path / "a.html", tmp_path / "b.html"]

    def write_page(output):
        progress_calls = []
        page = write_review_page(
            tmp_path / "hits.csv", output=output, progress=lambda *call: progress_calls.append(call)
        )
        assert progress_calls == [(0, 2), (1, 2), (2, 2)]
        return page

    with ThreadPoolExecutor(2) as executor:
        pages = list(executor.map(write_page, outputs))
    assert pages == [ReviewPage(output, hit_count=2, unplayable_count=1) for output in outputs]
    assert all(output.read_text().count("<article") == 2 for output in outputs)
    assert caplog.text.count("a.wav: the file ends before") == 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hits": None}, "hits must be a str or a Path"),
        ({"output": None}, "output must be a str or a Path"),
        ({"top": 0}, "top must be an integer from 1 to 5,000, got 0"),
        ({"top": "10"}, "top must be an integer"),
        ({"jobs": -1}, "jobs must be an integer"),
    ],
)
def test_write_review_page_rejects_invalid_argument(arguments, message):
    with pytest.raises(EarmarkError, match=message):
        write_review_page(**{"hits": "hits.csv", **arguments})


def test_encoder_retains_no_excerpt_without_the_cycle_collector():
    samples, process = np.zeros(1_000_000, np.float32), psutil.Process()
    _encode_mp3(samples)
    initial_bytes = process.memory_info().rss
    gc.disable()
    try:
        for _ in range(8):
            _encode_mp3(samples)
        retained_bytes = process.memory_info().rss - initial_bytes
    finally:
        gc.enable()
    assert retained_bytes < 4 * samples.nbytes
