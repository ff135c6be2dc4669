"""Which rows are annotations in place, their labels, and the excerpts of annotated recordings."""

from itertools import pairwise

import numpy as np
import pytest
from media import write_media

from earmark.corpus.annotations import find_annotated_recordings
from earmark.corpus.clip import Clip, get_clip_id
from earmark.corpus.inventory import build_inventory
from earmark.corpus.issues import ManifestError
from earmark.corpus.recording_excerpts import get_sampling_weight, select_excerpts


def make_row(label, start=0.0, end=None, *, file_seconds=60.0, group="a", events=""):
    return Clip(
        *("a.wav", label, group, start, end),
        extra={"events": events},
        id=get_clip_id("hash", start, end),
        content_hash="hash",
        seconds=(end or file_seconds) - start,
        file_seconds=file_seconds,
    )


def write_manifest(directory, rows, file_count=3):
    """Write `file_count` noise files of 4 s, each with the `(label, start, end)` of `rows`."""
    lines = ["path,label,start,end"]
    for index in range(file_count):
        samples = np.random.default_rng(index).normal(0, 0.1, 32_000).astype(np.float32)
        write_media(directory / f"{index}.wav", samples, 8000)
        lines += [f"{index}.wav,{label},{start},{end}" for label, start, end in rows]
    (directory / "rows.csv").write_text("\n".join(lines))
    return directory / "rows.csv"


@pytest.mark.parametrize(
    ("intervals", "is_annotated"),
    [
        ([(0, None)], False),
        ([(0, 10)], False),
        ([(0, 2), (2, 4), (4, 6)], False),
        ([(10, 20), (50, None)], False),
        ([(30, 40)], False),
        ([(1, 2)], True),
        ([(0, 1), (3, 4)], True),
        ([(1.5, 4.5), (7.5, 10.5)], True),
        ([(0, 10), (10, 15)], True),
        ([(0, None), (3, 4)], True),
    ],
)
def test_find_annotated_recordings_excludes_tiles(intervals, is_annotated):
    rows = [make_row("dog", start, end) for start, end in intervals]
    assert len(find_annotated_recordings(rows)) == is_annotated


def test_overlapping_rows_give_events_and_negative_intervals():
    rows = [("Speech", 0, 6), ("Dog", 1.5, 4.5), ("not cat", 20, 21), ("not dog", 30, 31)]
    [recording] = find_annotated_recordings([make_row(*row) for row in rows])
    assert recording.get_events("dog").tolist() == [[1.5, 4.5]]
    assert recording.get_negative_intervals("dog", ["dog", "cat"]).tolist() == [[0, 6], [30, 31]]
    assert recording.get_labeled_intervals("cat", ["dog", "cat"]).tolist() == [
        [0, 6],
        [1.5, 4.5],
        [20, 21],
    ]


def test_events_cell_gives_events_within_the_file():
    [recording] = find_annotated_recordings([make_row("dog", events="0-10 10-20 59-61")])
    assert recording.get_events("dog").tolist() == [[0, 10], [10, 20], [59, 60]]
    assert not recording.has_unlocated_target("dog")


def test_weak_label_applies_only_without_times():
    rows = [make_row("dog"), make_row("cat", 1, 2)]
    assert find_annotated_recordings(rows)[0].has_unlocated_target("dog")
    [recording] = find_annotated_recordings([*rows, make_row("dog", 5, 6)])
    assert recording.get_events("dog").tolist() == [[5, 6]]
    assert not recording.has_unlocated_target("dog")


def test_build_inventory_accepts_identical_times_for_a_detector(tmp_path):
    manifest = write_manifest(tmp_path, [("Bird", 1, 2), ("Dog", 1, 2), ("Rain", 1, 2)])
    clips = build_inventory(manifest, targets=["dog"], use_annotations=True).clips
    assert [(clip.label, *clip.extra_targets) for clip in clips] == [("Dog", "Bird", "Rain")] * 3
    with pytest.raises(ManifestError, match="is the same clip"):
        build_inventory(manifest)
    manifest = write_manifest(tmp_path, [("Dog", 1, 2), ("not Dog", 1, 2)])
    with pytest.raises(ManifestError, match="is the same clip"):
        build_inventory(manifest, targets=["dog"], use_annotations=True)


def test_build_inventory_finds_a_target_in_a_list_of_labels(tmp_path):
    manifest = write_manifest(tmp_path, [('"Dog,Speech"', 1, 2)])
    clips = build_inventory(manifest, targets=["Dog"], use_annotations=True).clips
    assert [clip.label for clip in clips] == ["Dog"] * 3


def test_build_inventory_needs_no_negative_class_with_annotations(tmp_path):
    manifest = write_manifest(tmp_path, [("dog", 1, 2)])
    assert len(build_inventory(manifest, targets=["dog"], use_annotations=True).clips) == 3
    manifest = write_manifest(tmp_path, [("dog", 0, 2)])
    with pytest.raises(ManifestError, match="two classes"):
        build_inventory(manifest, targets=["dog"], use_annotations=True)


def test_select_excerpts_divides_a_file_between_groups():
    rows = [make_row("dog", 1, 2), make_row("dog", 4, 6), make_row("dog", 10, 11, group="b")]
    excerpts = select_excerpts(*find_annotated_recordings(rows))
    assert [(item.group, item.start, item.end) for item in excerpts] == [
        ("a", 0, 8),
        ("b", 8, None),
    ]


def test_select_excerpts_keeps_only_the_time_of_rows_with_an_events_cell():
    rows = [make_row("dog", 10, 20, events="12-13"), make_row("rain", 30, 35)]
    excerpts = select_excerpts(*find_annotated_recordings(rows))
    assert [(item.start, item.end) for item in excerpts] == [(10, 20), (30, 35)]


def test_select_excerpts_samples_unlabeled_time():
    rows = [make_row("dog", 59.5, 61, file_seconds=36_000)]
    excerpts = select_excerpts(*find_annotated_recordings(rows))
    assert (excerpts[0].start, excerpts[0].end) == (0, 62)
    assert len(excerpts) == 11
    assert excerpts[-1].start > 32_000
    assert sum(map(get_sampling_weight, excerpts)) == 600


@pytest.mark.parametrize("seed", range(10))
def test_select_excerpts_keeps_every_row_whole(seed):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, 980, 60).round(2)
    rows = [
        make_row("dog", start, start + rng.uniform(0.1, 15), file_seconds=1000)
        for start in starts.tolist()
    ]
    excerpts = select_excerpts(*find_annotated_recordings(rows))
    assert all(first.end <= second.start for first, second in pairwise(excerpts))
    assert max(excerpt.seconds for excerpt in excerpts) <= 181
    for row in rows:
        assert any(item.start <= row.start and row.end <= (item.end or 1000) for item in excerpts)
