import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from earmark.corpus.inventory import build_inventory
from earmark.corpus.manifest import ManifestError

HEADER = "path,label,group,start,end"
VALID_ROWS = [f"{index}.wav,{'xy'[index % 2]},g{index},," for index in range(6)]
SPLIT_ROWS = [f"{row},{'train' if index < 4 else 'test'}" for index, row in enumerate(VALID_ROWS)]
FOLD_ROWS = [f"{row},{index // 2}" for index, row in enumerate(VALID_ROWS)]


@pytest.fixture
def build_from_rows(tmp_path):
    for index in range(8):
        noise = np.random.default_rng(index).uniform(-0.5, 0.5, 16000)
        soundfile.write(tmp_path / f"{index}.wav", noise, 8000)
    shutil.copy(tmp_path / "0.wav", tmp_path / "copy.wav")
    (tmp_path / "text.wav").write_text("not audio")

    def build_from_rows(rows, column="", **options):
        (tmp_path / "m.csv").write_text("\n".join([f"{HEADER},{column}", *rows]))
        return build_inventory(tmp_path / "m.csv", **options)

    return build_from_rows


@pytest.fixture
def get_issue_messages(build_from_rows):
    def get_issue_messages(*arguments, **options):
        with pytest.raises(ManifestError) as exception_info:
            build_from_rows(*arguments, **options)
        return [str(issue) for issue in exception_info.value.issues]

    return get_issue_messages


def get_groups(inventory):
    return {clip.name: clip.group for clip in inventory.clips}


def test_build_inventory_sorts_clips_by_id_and_sets_durations(build_from_rows):
    inventory = build_from_rows([*VALID_ROWS, "6.wav,x,g6,0.5,1.25", "7.wav,x,g7,1.5,2.05"])
    ids = [clip.id for clip in inventory.clips]
    assert ids == sorted(set(ids))
    assert {len(bytes.fromhex(clip_id)) for clip_id in ids} == {10}
    times = {clip.name: (clip.start, clip.end, clip.seconds) for clip in inventory.clips}
    assert times["0.wav"] == (0, None, 2)
    assert times["6.wav"] == (0.5, 1.25, 0.75)
    assert times["7.wav"] == (1.5, None, 0.5)


def test_build_inventory_derives_ids_from_content_and_times_only(build_from_rows):
    def get_clip_id(row):
        return build_from_rows([row], for_training=False).clips[0].id

    assert get_clip_id("0.wav,x,a,,") == get_clip_id("copy.wav,y,b,0,2")
    intervals = (",", "1,", ",1")
    rows = [f"{index}.wav,x,a,{interval}" for index in "01" for interval in intervals]
    assert len(set(map(get_clip_id, rows))) == 6


def test_build_inventory_ignores_row_order_and_directory(
    build_from_rows, tmp_path, tmp_path_factory
):
    def get_portable_fields(inventory):
        clips = [replace(clip, line_number=0, path="") for clip in inventory.clips]
        return clips, sorted((row.name, row.reason) for row in inventory.skipped_rows)

    rows = [
        *VALID_ROWS,
        "copy.wav,x,a,,",
        "6.wav,x,,,",
        "7.wav,y,c,0,1",
        "7.wav,y,b,.5,",
        "text.wav,x",
    ]
    expected = get_portable_fields(build_from_rows(rows, skip_bad_files=True))
    reversed_inventory = build_from_rows(rows[::-1], skip_bad_files=True, threads=2)
    assert get_portable_fields(reversed_inventory) == expected
    copied_directory = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project")
    copied_inventory = build_inventory(copied_directory / "m.csv", skip_bad_files=True)
    assert get_portable_fields(copied_inventory) == expected


def test_build_inventory_probes_each_file_once(build_from_rows, monkeypatch):
    probed_paths = []
    monkeypatch.setattr(
        "earmark.corpus.inventory.duration", lambda path: probed_paths.append(path) or 2.0
    )
    build_from_rows(["0.wav,x,a,0,1", "./0.wav,x,a,1,2"], for_training=False)
    assert len(probed_paths) == 1


BAD_FILE_ROWS = ["gone.wav,x,a,,", "text.wav,x,a,,", ".,x,a,,", "6.wav,x,a,1,2.2", "6.wav,x,a,2,"]


def test_build_inventory_error_lists_every_issue(get_issue_messages):
    messages = get_issue_messages(
        [*VALID_ROWS, *BAD_FILE_ROWS, "lost.wav,z,a,soon,"], targets=["xx"]
    )
    expected = [
        "row 8: gone.wav: no such file",
        "row 9: text.wav: ",
        "row 10: .: not a file",
        "row 11: 6.wav: end (2.2 s) is past the end of the file (2.00 s)",
        "row 12: 6.wav: start (2 s) is not before the end",
        "row 13: start 'soon' is not a time",
        "row 13: lost.wav: no such file",
        "row 13: class 'z' has 1 group ('a') and needs 3",
        "no row has the label 'xx'. Did you mean 'x'?",
    ]
    assert [
        message[: len(prefix)] for message, prefix in zip(messages, expected, strict=True)
    ] == expected


def test_build_inventory_skips_bad_files_only_with_skip_bad_files(
    build_from_rows, get_issue_messages
):
    inventory = build_from_rows([*VALID_ROWS, *BAD_FILE_ROWS], skip_bad_files=True)
    assert len(inventory.clips) == 6
    assert [row.line_number for row in inventory.skipped_rows] == [8, 9, 10, 11, 12]
    messages = get_issue_messages([*VALID_ROWS[1:], *BAD_FILE_ROWS], skip_bad_files=True)
    assert "needs 3" in messages[0]
    messages = get_issue_messages(BAD_FILE_ROWS, skip_bad_files=True, for_training=False)
    assert "no file can be used" in messages[0]


def test_build_inventory_reports_rows_without_custom_label(build_from_rows):
    rows = [f"{row},{'fm'[index // 3]}" for index, row in enumerate(VALID_ROWS)]
    inventory = build_from_rows([*rows, "gone.wav,x,a,,,"], "gender", label="gender")
    assert {clip.label for clip in inventory.clips} == {"f", "m"}
    assert [(row.line_number, row.reason) for row in inventory.skipped_rows] == [(8, "no gender")]


def test_build_inventory_deduplicates_rows_and_merges_their_groups(build_from_rows):
    inventory = build_from_rows([*VALID_ROWS, VALID_ROWS[1], "copy.wav,x,a,,", "6.wav,x,a,,"])
    assert [(row.line_number, row.reason) for row in inventory.skipped_rows] == [
        (8, "a repeat of 1.wav"),
        (9, "a repeat of 0.wav"),
    ]
    assert get_groups(inventory)["0.wav"] == get_groups(inventory)["6.wav"] == "a"


def test_build_inventory_merges_groups_of_file_and_its_copy(build_from_rows):
    inventory = build_from_rows(["0.wav,x,,0,1", "copy.wav,x,,1,2"], for_training=False)
    assert set(get_groups(inventory).values()) == {"0.wav"}


def test_build_inventory_merges_groups_of_overlapping_segments_only(build_from_rows):
    rows = ["6.wav,x,c,0,1", "6.wav,x,b,.1,.2", "6.wav,x,a,.9,1.5", "6.wav,x,d,1.5,"]
    clips = sorted(build_from_rows(rows, for_training=False).clips, key=lambda clip: clip.start)
    assert [clip.group for clip in clips] == ["a", "a", "a", "d"]


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        (VALID_ROWS[::2], "", "every row has the label 'x'"),
        (VALID_ROWS[:5], "", "row 3: class 'y' has 2 groups ('g1', 'g3') and needs 3"),
        ([*VALID_ROWS, "copy.wav,x,g2,,"], "", "groups that share audio count as one"),
        ([*VALID_ROWS, "copy.wav,y,g0,,"], "", "row 8: copy.wav is the same clip as row 2 (0.wav)"),
        (
            [*SPLIT_ROWS, "6.wav,x,g0,,,test"],
            "split",
            "'g0' is in test here, and in train in row 2",
        ),
        ([*FOLD_ROWS, "6.wav,x,g0,,,2"], "fold", "'g0' is in fold 2 here, and in fold 0 in row 2"),
        ([*SPLIT_ROWS, "copy.wav,x,a,,,test"], "split", "same audio as 0.wav in train (row 2)"),
        ([*FOLD_ROWS, "copy.wav,x,a,1,,1"], "fold", "same audio as 0.wav in fold 0 (row 2)"),
        (
            [*SPLIT_ROWS, "0.wav,x,a,1,,test"],
            "split",
            "row 8: 0.wav in test overlaps 0.wav in train",
        ),
        (
            [*SPLIT_ROWS, "6.wav,z,a,,,test"],
            "split",
            "row 8: class 'z' is in test but not in train",
        ),
        ([*SPLIT_ROWS, "6.wav,x,a,,,dev"], "split", "class 'y' is not in dev"),
        (SPLIT_ROWS[1:], "split", "class 'x' has in train 1 group ('g2') and needs 2"),
        (SPLIT_ROWS[:4], "split", "no row is in test"),
        (SPLIT_ROWS[4:], "split", "no row is in train"),
        (SPLIT_ROWS[:5], "split", "test contains only the class 'x'"),
        ([f"{row},1" for row in VALID_ROWS], "fold", "every row is in the same fold"),
        (
            [*FOLD_ROWS[1::2], *(f"{row},0" for row in VALID_ROWS[::2])],
            "fold",
            "class 'x' is only in fold 0",
        ),
    ],
)
def test_build_inventory_rejects_leaking_or_infeasible_experiments(
    get_issue_messages, rows, column, message
):
    [actual_message] = get_issue_messages(rows, column)
    assert message in actual_message


def test_build_inventory_accepts_valid_splits_and_folds(build_from_rows):
    segment_rows = ["6.wav,x,a,0,1,train", "./6.wav,x,b,1,2,test"]
    clips = build_from_rows([*SPLIT_ROWS, *segment_rows], "split").clips
    assert sum(clip.split == "test" for clip in clips) == 3
    assert {clip.fold for clip in build_from_rows(FOLD_ROWS, "fold").clips} == {"0", "1", "2"}


def test_build_inventory_skips_class_and_split_checks_unless_for_training(build_from_rows):
    inventory = build_from_rows(
        ["0.wav,x,a,,,test", "1.wav,x,a,,,dev"], "split", for_training=False
    )
    assert len(inventory.clips) == 2


def test_build_inventory_checks_negative_labels_as_one_class(build_from_rows):
    rows = ["0.wav,Bell,a,,", "1.wav,Bell,b,,", "2.wav,Bell,c,,"]
    rows += ["3.wav,speech,d,,", "4.wav,speech,e,,", "5.wav,music,f,,"]
    clips = build_from_rows(rows, targets=["bell"]).clips
    assert sorted(clip.label for clip in clips) == ["Bell"] * 3 + ["music", "speech", "speech"]


@pytest.mark.parametrize(
    "column", ["speaker", "Speaker ID", "artist_name", "singer", "video", "client_id", "group_id"]
)
def test_build_inventory_infers_group_from_column_name(build_from_rows, column):
    inventory = build_from_rows(
        [f"{index}.wav,{'xy'[index % 2]},,,,p{index // 2}" for index in range(6)], column
    )
    assert inventory.group_column == column.lower()
    assert get_groups(inventory) == {f"{index}.wav": f"p{index // 2}" for index in range(6)}
    assert all(clip.extra[column.lower()] == clip.group for clip in inventory.clips)


@pytest.mark.parametrize(
    ("row", "columns", "label", "group_column", "group"),
    [
        ("0.wav,x,g,,,ann,abba", "speaker,artist", "label", "group", "g"),
        ("0.wav,x,,,,,abba", "speaker,artist", "label", "artist", "abba"),
        ("0.wav,x,,,,ann,abba", "speaker,artist", "speaker", "artist", "abba"),
        ("0.wav,x,,,,ann,7", "speaker,speaker_id", "speaker", None, "0.wav"),
        ("0.wav,ann,,,,ann", "speaker", "label", None, "0.wav"),
        ("0.wav,x,,,,40,rock", "speaker_age,genre", "label", None, "0.wav"),
        ("./0.wav,x,0.wav,,", "", "label", None, "0.wav"),
    ],
)
def test_build_inventory_reports_group_column(
    build_from_rows, row, columns, label, group_column, group
):
    inventory = build_from_rows([row], columns, label=label, for_training=False)
    assert (inventory.group_column, inventory.clips[0].group) == (group_column, group)


def test_build_inventory_rejects_ambiguous_group_columns(get_issue_messages):
    rows = [f"{index}.wav,{'xy'[index % 2]},,,,p{index // 2},v{index}" for index in range(6)]
    [message] = get_issue_messages(rows, "speaker,video")
    assert "ambiguous: it could be 'speaker' or 'video'" in message
    assert get_issue_messages(
        rows, "speaker,video", for_training=False, allow_ambiguous_group=False
    ) == [message]


def test_build_inventory_uses_coarsest_group_column_unless_for_training(build_from_rows):
    rows = [f"{index}.wav,x,,,,v{index},p{index // 2},me" for index in range(4)]
    assert (
        build_from_rows(rows, "video,speaker,uploader", for_training=False).group_column
        == "speaker"
    )


def test_build_inventory_accepts_equivalent_group_columns_and_spellings(build_from_rows):
    rows = [f"{index}.wav,{'xy'[index % 2]},,,,{index // 2},p{index // 2}" for index in range(6)]
    assert build_from_rows(rows, "speaker_id,speaker_name").group_column == "speaker_id"
    inventory = build_from_rows(["0.wav,x,,,,Ann", "1.wav,x,,,,ANN"], "speaker", for_training=False)
    assert set(get_groups(inventory).values()) == {"Ann"}


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("duration", "2.0"),
        ("duration", "1.95"),
        ("duration", "2000"),
        ("length", "long"),
        ("source_start,source_end", "0.5,2.5"),
        ("timestamp", "1700000000"),
    ],
)
def test_build_inventory_uses_whole_file_for_times_consistent_with_it(
    build_from_rows, columns, cells
):
    [clip] = build_from_rows([f"0.wav,x,,,,{cells}"], columns, for_training=False).clips
    assert (clip.start, clip.end, clip.seconds) == (0, None, 2)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("duration", "0.7"),
        ("duration_ms", "700"),
        ("cough_start,cough_end", "0.5,1.2"),
        ("cough_onset_ms,cough_offset_ms", "0,700"),
        ("time,duration", "0.5,0.7"),
    ],
)
def test_build_inventory_rejects_ambiguous_times_covering_part_of_file(
    get_issue_messages, columns, cells
):
    [message] = get_issue_messages([f"0.wav,x,,,,{cells}"], columns, for_training=False)
    assert all(repr(column) in message for column in columns.split(","))
    assert "only part of 0.wav (2.00 s)" in message


def test_build_inventory_ends_clip_at_file_end_for_start_with_file_duration(build_from_rows):
    clips = build_from_rows(
        ["0.wav,x,,0.5,,2.0", "1.wav,x,,0.5,,1"], "duration", for_training=False
    ).clips
    assert {clip.name: clip.end for clip in clips} == {"0.wav": None, "1.wav": 1.5}


def test_build_inventory_maps_original_group_names_to_merged_groups(build_from_rows):
    inventory = build_from_rows(
        ["0.wav,x,b,,", "copy.wav,x,a,,", "1.wav,x,c,,"], for_training=False
    )
    assert inventory.group_names == {"a": "a", "b": "a", "c": "c"}
