"""`earmark.predict` and `earmark.scan`."""

import csv
import io
import json
import logging
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from media import ShortReadPipe

from earmark import EarmarkError, load_model
from earmark.api.batch import predict, scan
from earmark.archive.batch import BatchResult

TIMEOUT_SECONDS = 60


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clips(small):
    return [*small.clips["breath"][:2], small.clips["other"][0]]


def read_paths(results_path):
    return [row["path"] for row in csv.DictReader(Path(results_path).read_text().splitlines())]


@pytest.mark.usefixtures("in_process_workers")
def test_predict_returns_records_and_logs_without_printing(small, clips, caplog, capfd):
    paths, progress_calls = [Path(clips[0]), "absent.wav", clips[2]], []
    result = predict(
        small.sounds, iter(paths), prior=0.2, progress=lambda *call: progress_calls.append(call)
    )
    assert result == BatchResult(3, 1, 0, load_model(small.sounds).predict(paths, prior=0.2))
    assert progress_calls == [(0, 3), (1, 3), (2, 3), (3, 3)]
    assert caplog.record_tuples == [
        ("earmark.archive.batch", logging.WARNING, "1 of 3 files could not be scored")
    ]
    assert capfd.readouterr() == ("", "")


def test_predict_and_scan_match_model_methods_in_concurrent_threads_with_workers(small, clips):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    stdout, interrupt_handler = sys.stdout, signal.getsignal(signal.SIGINT)

    def synchronize_threads(completed, total):
        barrier.wait()
        assert (sys.stdout, signal.getsignal(signal.SIGINT)) == (stdout, interrupt_handler)

    options = {"jobs": 1, "progress": synchronize_threads}
    with ThreadPoolExecutor(2) as executor:
        prediction_future = executor.submit(predict, small.language, clips, **options)
        scan_future = executor.submit(scan, small.sounds, clips, window=2, **options)
    assert prediction_future.result().records == load_model(small.language).predict(clips)
    scans, expected = scan_future.result().records, load_model(small.sounds).scan(clips, window=2)
    assert scans == expected
    np.testing.assert_array_equal(scans[0].scores, expected[0].scores)


@pytest.mark.usefixtures("in_process_workers")
def test_scan_writes_identical_files_in_concurrent_threads(small, clips):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def scan_to_file(output, progress=lambda *_: barrier.wait()):
        scan(small.sounds, clips, output=output, summary=True, progress=progress)
        return Path(output).read_bytes()

    with ThreadPoolExecutor(2) as executor:
        contents = list(executor.map(scan_to_file, ["a.csv", "b.csv"]))
    assert contents == [scan_to_file("sequential.csv", None)] * 2


@pytest.mark.usefixtures("in_process_workers")
def test_predict_rejects_output_that_another_thread_is_writing(small, clips):
    def start_second_batch(completed, total):
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(predict, small.sounds, clips, output="out.csv", resume=True)
        assert "Another earmark batch is writing" in str(future.exception())

    predict(small.sounds, clips, output="out.csv", progress=start_second_batch)
    assert read_paths("out.csv") == clips


@pytest.mark.usefixtures("in_process_workers")
def test_predict_resumes_after_progress_callback_raises(small, clips):
    def cancel_after_two_files(completed, total):
        if completed == 2:
            raise TimeoutError

    paths, options = ["absent.wav", *clips], {"output": Path("out.csv"), "resume": True}
    with pytest.raises(TimeoutError):
        predict(small.sounds, paths, progress=cancel_after_two_files, **options)
    result = predict(small.sounds, paths, **options)
    assert result == BatchResult(file_count=4, failed_count=1, resumed_count=2, records=[])
    assert read_paths("out.csv") == paths


def test_scan_stores_journal_settings_under_stable_keys(small, clips):
    scan(small.sounds, clips[0], output=Path("out.jsonl"), shard=[1, 1], timeline=Path("plots"))
    header = json.loads(Path(".out.jsonl.journal").read_text().splitlines()[0])
    assert list(header["settings"].pop("model")) == ["model"]
    assert header == {
        "journal": 2,
        "folder": str(Path.cwd()),
        "settings": {
            "command": "scan",
            "--format": "jsonl",
            "--summary": False,
            "--timeline": "plots",
            "--shard": [1, 1],
            "prior": {"other": 0.5, "breath": 0.5},
            "threshold": 0,
            "window or hop": [10, 5],
        },
    }


def test_predict_writes_to_text_stream_and_reads_file_list_from_file_object(small, clips):
    output, file_list = io.StringIO(), io.BytesIO("\0".join(clips[:2]).encode())
    result = predict(small.sounds, files_from=file_list, output=output, format="jsonl")
    assert result == BatchResult(file_count=2, failed_count=0)
    assert [json.loads(line)["path"] for line in output.getvalue().splitlines()] == clips[:2]


def test_scan_reads_file_object_outside_main_thread(small, clips):
    pipe = ShortReadPipe(Path(clips[0]).read_bytes())
    with ThreadPoolExecutor(1) as executor:
        [record] = executor.submit(scan, small.sounds, pipe).result().records
    [expected] = load_model(small.sounds).scan(clips[0])
    assert (record.path, record.ranges) == ("-", expected.ranges)


def test_scan_does_not_overwrite_file_behind_input_stream(small, clips):
    audio = Path(clips[0]).read_bytes()
    Path("a.wav").write_bytes(audio)
    with Path("a.wav").open("rb") as file, pytest.raises(EarmarkError, match="is an input"):
        scan(small.sounds, file, output="a.wav", force=True)
    assert Path("a.wav").read_bytes() == audio


@pytest.mark.usefixtures("shared")
def test_scan_logs_ignored_window_once(clips, caplog, recwarn):
    scan("ready:sounds", clips[0], classes="Dog", window=5)
    assert sum("window" in message for message in caplog.messages) == 1
    assert not [warning for warning in recwarn if "window" in str(warning.message)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": 3}, "model must be a str or a Path, got int"),
        ({"paths": []}, "No input paths"),
        ({"paths": b"RIFF"}, "paths must be a str or a Path, got bytes"),
        ({"paths": ["a.wav", None]}, "Each item of paths must be a str or a Path"),
        ({"paths": io.StringIO()}, "paths is a text stream"),
        ({"paths": io.BytesIO(), "shard": (1, 2)}, "cannot be combined with files_from, shard"),
        ({"files_from": ["a.wav"]}, "files_from must be a str or a Path, got list"),
        ({"output": io.BytesIO()}, "output must be a path or a text stream, got BytesIO"),
        ({"output": "out.csv", "format": "xml"}, "format must be one of .*vtt, got 'xml'"),
        ({"format": "csv"}, "format requires output"),
        ({"summary": True}, "summary requires output"),
        ({"output": io.StringIO(), "resume": True}, "resume requires an output file"),
        ({"shard": (0, 3)}, r"shard must be \(index, count\)"),
        ({"shard": (4, 3)}, r"shard must be \(index, count\)"),
        ({"shard": "1/3"}, r"shard must be \(index, count\)"),
        ({"jobs": 0}, "jobs must be an integer from 1 to 1024, got 0"),
        ({"jobs": 1.5}, "jobs must be an integer"),
        ({"window": "5"}, "window must be a number, got '5'"),
        ({"threshold": 1, "false_alarm_rate": 0.1}, "threshold"),
        ({"prior": "1%"}, "prior"),
        ({"timeline": True}, "timeline must be a str or a Path, got bool"),
        ({"progress": True}, "progress must be callable"),
    ],
)
def test_scan_rejects_invalid_argument_before_writing(small, arguments, message):
    with pytest.raises(EarmarkError, match=message):
        scan(**{"model": small.sounds, "paths": "a.wav", **arguments})
    assert not list(Path().iterdir())


def test_predict_rejects_loaded_model_and_audacity_format(small):
    with pytest.raises(EarmarkError, match="call its predict or scan method"):
        predict(load_model(small.sounds), "a.wav")
    with pytest.raises(EarmarkError, match="format must be one of table, csv, jsonl, got"):
        predict(small.sounds, "a.wav", output="out.txt", format="audacity")
