"""The journal and resuming, on a batch that reads text files instead of audio."""

import csv
import io
import os
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from test_files import MAX_FILE_BYTES, limit_file_size

from earmark.archive.formats import ResultFormat
from earmark.archive.journal import (
    Journal,
    JournalEntry,
    get_file_signature,
    hash_content,
    open_journal,
    resolve_parent,
)
from earmark.archive.results_file import hash_row
from earmark.archive.resuming import prepare_results
from earmark.errors import EarmarkError

RESULTS, JOURNAL, BACKUP = Path("out.csv"), Path(".out.csv.journal"), Path("out.csv.removed")
# Each word in a file becomes the label of one row.
FILE_CONTENTS = {"a": "x y", "none": "", 'b,"é': "z", "=c": "w", "last": ""}
FORMATS = ["csv", "jsonl", "table"]


@pytest.fixture(autouse=True)
def text_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILE_CONTENTS.items():
        Path(name).write_text(text)


def resume_batch(format_name="csv", paths=tuple(FILE_CONTENTS), columns=("path", "label", "error")):
    """Start or resume the batch, and return the paths that it had to read."""
    result_format = ResultFormat(format_name, columns, {"label": 5, "path": 0})
    with open_journal(RESULTS) as journal:
        result_format, entries = prepare_results(journal, {}, result_format, list(paths), True)
        pending_paths = [path for path, entry in zip(paths, entries, strict=True) if not entry]
        for path in pending_paths:
            lines = [
                result_format.format_rows([{"path": path, "label": label}])
                for label in Path(path).read_text().split()
            ]
            entry = JournalEntry(
                path,
                resolve_parent(path),
                get_file_signature(path),
                hash_content(path),
                failed=False,
                row_hashes=list(map(hash_row, lines)),
            )
            journal.append_entry(entry, "".join(lines))
    return pending_paths


@pytest.mark.parametrize("format_name", FORMATS)
def test_resume_restores_identical_results_after_truncation_at_any_byte(format_name):
    resume_batch(format_name)
    results, journal = RESULTS.read_bytes(), JOURNAL.read_bytes()
    header_size = journal.index(b"\n") + 1
    truncated_sizes = [(results_size, len(journal)) for results_size in range(len(results))]
    if format_name != "table":  # a power failure may also keep rows and lose their entries
        truncated_sizes += [
            (results_size, journal_size)
            for results_size in (len(results), 30)
            for journal_size in range(header_size, len(journal), 9)
        ]
    for results_size, journal_size in truncated_sizes:
        RESULTS.write_bytes(results[:results_size])
        JOURNAL.write_bytes(journal[:journal_size])
        resume_batch(format_name)
        assert RESULTS.read_bytes() == results
        assert resume_batch(format_name) == []


@pytest.mark.parametrize("failing_call", range(4))
def test_resume_recovers_from_interruption_while_replacing_rows(monkeypatch, failing_call):
    resume_batch()
    Path("a").write_text("new")
    call_indices = iter(range(9))

    def inject_interrupt(function):
        def call_or_interrupt(*arguments):
            if next(call_indices) >= failing_call:
                monkeypatch.setattr(Journal, "recover_transaction", lambda self: None)
                raise KeyboardInterrupt
            return function(*arguments)

        return call_or_interrupt

    recover_transaction = Journal.recover_transaction
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        for target, name in ((os, "fsync"), (Path, "replace"), (Journal, "_write_bytes")):
            patch.setattr(target, name, inject_interrupt(getattr(target, name)))
        resume_batch(paths=[f"./{name}" for name in FILE_CONTENTS])
    monkeypatch.setattr(Journal, "recover_transaction", recover_transaction)
    assert resume_batch() == ["a"]
    assert RESULTS.read_text() == 'path,label,error\n"b,""é",z,\n\'=c,w,\na,new,\n'
    assert not BACKUP.exists()


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    "user_line", ["# seen\n", "no ending", '"open quote\n', "a,fine\n", "mine,x,\n"]
)
def test_resume_keeps_user_added_line_in_position(format_name, user_line):
    resume_batch(format_name, ["a"])
    edited_text = RESULTS.read_text() + user_line
    RESULTS.write_text(edited_text)
    assert "a" not in resume_batch(format_name)
    assert RESULTS.read_text().startswith(edited_text.rstrip("\n") + "\n")
    assert resume_batch(format_name) == []


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_resume_preserves_spreadsheet_edits(seed, delimiter, quoting, encoding):
    RESULTS.unlink(missing_ok=True)
    resume_batch(paths=list(FILE_CONTENTS)[:3])
    original_rows = csv.DictReader(RESULTS.read_text().splitlines())
    rows = [row | {"comment": "two\nlines"} for row in original_rows]
    columns = list(rows[0])
    for sequence in (rows, columns):
        random.Random(seed).shuffle(sequence)
    with RESULTS.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
    edited_bytes = RESULTS.read_bytes()
    assert resume_batch() == ["=c", "last"]
    assert RESULTS.read_bytes().startswith(edited_bytes)
    actual = list(csv.DictReader(io.StringIO(RESULTS.read_text(encoding)), delimiter=delimiter))
    assert actual == [*rows, {"path": "'=c", "label": "w", "error": "", "comment": ""}]


@pytest.mark.parametrize("format_name", FORMATS)
def test_resume_keeps_sorted_lines_and_restores_deleted_row(format_name):
    resume_batch(format_name)
    lines = sorted(RESULTS.read_text().splitlines(keepends=True))
    RESULTS.write_text("".join(lines))
    assert resume_batch(format_name) == []
    RESULTS.write_text("".join(line for line in lines if "y" not in line))
    assert resume_batch(format_name) == ["a"]
    assert sorted(RESULTS.read_text().splitlines(keepends=True)) == lines


def test_resume_keeps_edited_row_and_backs_it_up_when_file_changes():
    resume_batch(paths=["a"])
    RESULTS.write_text("path,label,error\na,x,\na,corrected,\n")
    assert resume_batch(paths=["a"]) == []
    Path("a").write_text("new")
    assert resume_batch(paths=["a"]) == ["a"]
    assert RESULTS.read_text() == "path,label,error\na,new,\n"
    assert BACKUP.read_text() == "a,corrected,\n"


def test_resume_adds_missing_column():
    resume_batch(paths=["a"])
    for _ in range(2):
        resume_batch(paths=["a", "=c"], columns=("path", "label", "note", "error"))
    assert RESULTS.read_text() == "path,label,error,note\na,x,,\na,y,,\n'=c,w,,\n"


def test_resume_keeps_title_line_and_modified_column_names():
    resume_batch(paths=["a"])
    edited_text = "Review,,\nPath, LABEL,Error\na,x,\na,y,\n"
    RESULTS.write_text(edited_text)
    assert resume_batch(paths=["a", "=c"]) == ["=c"]
    assert RESULTS.read_text() == edited_text + "'=c,w,\n"


def test_resume_treats_same_name_in_another_directory_as_new_file():
    resume_batch(paths=["a"])
    Path("day2").mkdir()
    shutil.copy("a", "day2")
    assert resume_batch(paths=["day2/a"]) == ["day2/a"]
    Path("a").unlink()  # a deleted file keeps its rows
    assert resume_batch(paths=["a", "day2/a"]) == []
    assert RESULTS.read_text() == "path,label,error\na,x,\na,y,\nday2/a,x,\nday2/a,y,\n"


def test_resume_follows_symlink_retargeted_since_previous_batch_in_same_process():
    for directory, label in (("day1", "old"), ("day2", "new")):
        Path(directory).mkdir()
        Path(directory, "a").write_text(label)
    Path("latest").symlink_to("day1")
    resume_batch(paths=["latest/a"])
    Path("latest").unlink()
    Path("latest").symlink_to("day2")
    assert resume_batch(paths=["latest/a"]) == ["latest/a"]


@pytest.mark.parametrize("full_file", [RESULTS, JOURNAL])
def test_full_disk_error_names_file_and_batch_resumes(full_file):
    Path("a").write_text(
        "x" * MAX_FILE_BYTES if full_file == RESULTS else "x " * (MAX_FILE_BYTES // 10)
    )
    with pytest.raises(OSError, match="large") as error_info, limit_file_size():
        resume_batch()
    assert error_info.value.filename == str(full_file)
    assert resume_batch() == list(FILE_CONTENTS)
    labels = [row["label"] for row in csv.DictReader(RESULTS.read_text().splitlines())]
    assert labels == [*Path("a").read_text().split(), "z", "w"]


def test_open_journal_stays_locked_after_same_process_reads_it():
    with open_journal(RESULTS):
        JOURNAL.read_bytes()
        with pytest.raises(EarmarkError, match=r"Another earmark batch is writing out\.csv"):
            resume_batch()
    assert resume_batch() == list(FILE_CONTENTS)
