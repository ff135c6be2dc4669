import pytest

from earmark.corpus.clip import Clip
from earmark.corpus.manifest import parse_manifest
from earmark.corpus.multilabel import expand_label_lists, negate_label


def format_manifest(column, cells):
    rows = (f"a.wav,{index},{index + 1},dog,{cell}\n" for index, cell in enumerate(cells))
    return f"path,start,end,label,{column}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("present", ["PRESENT", "NOT_PRESENT", "uncertain"], ["dog", "not dog", None]),
        ("Is Present?", ["1.0", "0.0", ""], ["dog", "not dog", None]),
        ("rating", ["PRESENT", "NOT_PRESENT"], ["dog", "not dog"]),
        ("Confirmed", ["TRUE", "false", "rejected"], ["dog", None, "not dog"]),
        ("verified", ["", "no"], ["dog", None]),
        ("false_positive", ["", "x"], ["dog", "not dog"]),
        ("status", ["confirmed", "False positive", "pending"], ["dog", "not dog", None]),
        ("status", ["positive", "negative"], ["dog", "dog"]),
        ("murmur", ["Present", "Absent"], ["dog", "dog"]),
        ("confirmed", ["Ann", "Bo", "N"], ["dog", "dog", "dog"]),
        ("is_valid", ["true", "false"], ["dog", "dog"]),
    ],
)
def test_presence_column_negates_or_excludes_rows(import_files, tmp_path, column, cells, expected):
    files = {"t.csv": format_manifest(column, cells), "a.wav": 4}
    imported_rows, warnings = import_files("table", "t.csv", files)
    parsed = parse_manifest(tmp_path / "t.csv")
    for rows in (imported_rows, parsed.rows):
        labels = {row.start: row.label for row in rows}
        assert [labels.get(index) for index in range(len(cells))] == expected
    assert len(parsed.unsure_rows) == expected.count(None) == warnings.count("not confirmed")


@pytest.mark.parametrize(
    ("column", "option", "expected"), [("present", "none", "dog"), ("ok", "ok", "not dog")]
)
def test_presence_option_selects_column(import_files, column, option, expected):
    files = {"t.csv": format_manifest(column, ["yes", "no"]), "a.wav": 4}
    rows, _ = import_files("table", "t.csv", files, columns={"presence": option})
    assert [row.label for row in rows] == ["dog", expected]


def test_presence_is_found_in_table_without_header(import_files):
    files = {"t.tsv": "a.wav\t0.5\t1.5\tdog\tNOT_PRESENT\n", "a.wav": 4}
    columns = {"path": "1", "start": "2", "end": "3", "label": "4"}
    assert import_files("table", "t.tsv", files, columns=columns)[0][0].label == "not dog"


def test_unknown_presence_cell_is_rejected(get_error_message):
    text = format_manifest("present", ["yes", "no", "nope"])
    assert "row 4: present is 'nope'" in get_error_message(text)


@pytest.mark.parametrize("cell", ["Dog,Speech", "Dog; Speech", "Dog, Speech", "not Speech"])
def test_negated_list_contains_no_positive(cell):
    rows = expand_label_lists([Clip("a.wav", negate_label(cell), "a")], ["Dog", "Speech"])
    assert [row.label[:4] for row in rows] == ["not "]
