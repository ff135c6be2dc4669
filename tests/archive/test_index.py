import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from archive.tones import write_archive, write_recording
from hypothesis import given
from hypothesis import strategies as st
from inference.segmenter_models import FEATURES, make_recording
from inference.small_models import make_random_detector
from media import write_media

import earmark as api
from earmark import EarmarkError
from earmark.archive.index import connection, embedding_task, writer
from earmark.archive.index.blocks import BlockCodec, iter_blocks
from earmark.archive.index.database import IndexFile
from earmark.experiment.invalidation import compute_sources_signature
from earmark.experiment.inventories import build_inventories
from earmark.features.embedding import open_embedding_model
from earmark.inference.model_file import save_model


@pytest.fixture
def update_index(earmark):
    """Create three recordings in `audio`, and return a function that indexes paths."""
    write_archive(Path("audio"), 3)
    return lambda *paths, **options: api.index(paths, output="a.index", pretrained=[], **options)


def list_paths(index_path="a.index"):
    return [recording.path for recording in IndexFile(index_path).read_recordings()]


def count_changes(result):
    return result.embedded_count, result.dropped_count, result.failed_count


@pytest.mark.parametrize("options", [[], ["--summary"], ["--format", "jsonl"], ["--shard", "1/2"]])
def test_scan_of_index_equals_scan_of_audio(earmark, update_index, tone_archive, options):
    write_media("audio/silent.wav", np.zeros(16000), 16000)
    write_media("audio/short.wav", np.ones(100) / 2, 16000)
    Path("audio/broken.mp3").write_text("not audio")
    Path("audio/=cut.wav").write_bytes(Path("audio/a/0.wav").read_bytes()[:200_001])
    shutil.copy("audio/a/0.wav", "audio/copy.wav")
    assert count_changes(update_index("audio")) == (6, 0, 1)
    expected = earmark("scan", tone_archive.model, "audio", *options)
    Path("audio").rename("unmounted")
    assert earmark("scan", tone_archive.model, "a.index", *options) == expected
    assert "low" in expected.out


def test_dense_embeddings_are_stored_without_loss_in_a_byte_each(shared):
    model = open_embedding_model(FEATURES["dense"])
    block = model.embed_frames(make_recording(5, [1, 3]))[None]
    data = (codec := BlockCodec(model)).encode_block(block)
    np.testing.assert_array_equal(codec.decode_block(data, 1), block)
    assert len(data) < block.size


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 9)), min_size=1), st.integers(0, 7))
def test_blocks_keep_every_frame_and_its_maximum_over_groups(shapes, missing_count):
    rng = np.random.default_rng(0)
    batches = [rng.random((groups, 8 * steps, 2), np.float32) for groups, steps in shapes]
    batches[-1] = batches[-1][:, missing_count:]
    blocks = [*iter_blocks(batches)]
    assert {block.shape[1] for block in blocks[:-1]} <= {32}
    actual, expected = (np.vstack([x.max(axis=0) for x in items]) for items in (blocks, batches))
    np.testing.assert_array_equal(actual, expected)


def test_update_embeds_only_new_content_and_drops_what_is_gone(update_index, monkeypatch):
    assert count_changes(update_index("audio")) == (3, 0, 0)
    with monkeypatch.context() as patch:
        patch.setattr(embedding_task, "hash_content", None)  # An unchanged file is not even read.
        assert count_changes(update_index("audio")) == (0, 0, 0)
    write_recording("audio/b/1.wav", [3], seed=7)
    write_recording("audio/new.wav", [3], seed=8)
    os.utime("audio/a/0.wav")
    Path("audio/a/2.wav").unlink()
    assert count_changes(update_index("audio")) == (2, 1, 0)
    assert list_paths() == ["audio/a/0.wav", "audio/b/1.wav", "audio/new.wav"]
    with closing(sqlite3.connect("a.index")) as database:
        assert database.execute("SELECT COUNT(DISTINCT content_id) FROM blocks").fetchone() == (3,)


def test_moved_archive_costs_no_embedding_and_keeps_its_shards(update_index):
    def update_shards(directory):
        options = {"pretrained": []}
        return [
            api.index(directory, output=f"{i}.index", shard=(i, 3), **options) for i in (1, 2, 3)
        ]

    assert sum(result.embedded_count for result in update_shards("audio")) == 3
    Path("audio").rename("moved")
    assert {count_changes(result) for result in update_shards("moved")} == {(0, 0, 0)}
    paths = [path for number in (1, 2, 3) for path in list_paths(f"{number}.index")]
    assert sorted(paths) == ["moved/a/0.wav", "moved/a/2.wav", "moved/b/1.wav"]


@pytest.mark.parametrize(
    ("directory", "leaves_mount_point"), [("audio", False), ("audio", True), ("audio/a", True)]
)
def test_unmounted_archive_loses_nothing(update_index, caplog, directory, leaves_mount_point):
    update_index("audio")
    Path(directory).rename("disk")
    if leaves_mount_point:
        Path(directory).mkdir()
    result = update_index("audio")
    assert (result.file_count, result.dropped_count) == (3, 0)
    assert "may be unmounted" in caplog.text
    shutil.copy("a.index", "pruned.index")
    assert api.index("audio", output="pruned.index", prune=True).dropped_count >= 2
    Path("disk").replace(directory)
    assert count_changes(update_index("audio")) == (0, 0, 0)


def test_missing_file_is_kept_while_its_mount_point_is_not_mounted(update_index, monkeypatch):
    mount_points = {"/", str(Path("audio/a").resolve())}
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mount_points)
    update_index("audio")
    shutil.rmtree("audio/a")
    mount_points.intersection_update("/")
    assert update_index("audio").file_count == 3


def test_scan_warns_of_changed_files_and_resumes_after_an_update(
    earmark, update_index, tone_archive
):
    scan_command = ("scan", tone_archive.model, "a.index", "-o", "hits.csv", "--resume")
    update_index("audio")
    write_recording("audio/b/1.wav", [3], seed=7)
    assert "outdated embeddings of 1 changed file" in earmark(*scan_command).err
    update_index("audio")
    assert "resuming after 2 files" in earmark(*scan_command).err
    expected = earmark("scan", tone_archive.model, "audio").out
    assert sorted(Path("hits.csv").read_text().splitlines()) == sorted(expected.splitlines())


def test_reader_runs_during_a_write_and_second_writer_is_rejected(update_index, monkeypatch):
    monkeypatch.setattr(writer, "_COMMIT_INTERVAL_SECONDS", 0)
    visible_counts = []

    def read_and_write(completed, total):
        visible_counts.append(len(list_paths()))
        with pytest.raises(EarmarkError, match="Another earmark command is writing"):
            update_index("audio")

    update_index("audio", progress=read_and_write)
    assert visible_counts == [0, 1, 2, 3]


KILL_SCRIPT = """
import os, sys, earmark
from earmark.archive.index import writer
from earmark.archive.index.embedding_task import EmbeddingResult

def iter_blocks_and_die(result, original=EmbeddingResult.iter_spooled_blocks):
    yield from original(result)
    yield from [(1, bytes(1_000_000), b"")] * 5  # more than SQLite caches, so the file changes
    os.kill(os.getpid(), 9)

EmbeddingResult.iter_spooled_blocks = iter_blocks_and_die
earmark.index("audio/b", output="a.index")
"""


def test_index_opens_and_resumes_after_kill_inside_a_transaction(
    earmark, update_index, tone_archive
):
    update_index("audio/a")
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT]).returncode == -signal.SIGKILL
    assert Path("a.index-journal").exists()
    assert list_paths() == ["audio/a/0.wav", "audio/a/2.wav"]
    assert count_changes(update_index("audio")) == (1, 0, 0)
    assert not Path(".a.index.spool").exists()
    assert earmark("scan", tone_archive.model, "a.index") == earmark(
        "scan", tone_archive.model, "audio"
    )


@pytest.mark.parametrize("full_file", ["index", "spool"])
def test_index_opens_and_resumes_after_a_full_disk(earmark, update_index, monkeypatch, full_file):
    update_index("audio/a")

    def connect_without_space(path, original=connection._connect):
        (database := original(path)).execute("PRAGMA max_page_count = 1")
        return database

    def raise_no_space(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        if full_file == "index":
            patch.setattr(connection, "_connect", connect_without_space)
        else:
            patch.setattr(embedding_task.pickle, "dump", raise_no_space)
        result = earmark("index", "audio", "-o", "a.index")
    assert result.status == 2
    assert "disk is full" in result.err or "No space left" in result.err
    assert len(list_paths()) == 2
    assert count_changes(update_index("audio")) == (1, 0, 0)


def test_index_as_background_gives_the_clips_of_its_directory(update_index, tmp_path):
    def build_background(source):
        options = {"label_column": "label", "targets": [], "has_detectors": True}
        options |= {"skip_bad_files": False, "thread_count": 1}
        return build_inventories({"background": Path(source)}, tmp_path, **options)["background"]

    update_index("audio")
    assert build_background("a.index").clips == build_background("audio").clips
    signature = compute_sources_signature(["a.index"])
    write_recording("audio/b/1.wav", [3], seed=7)
    assert compute_sources_signature(["a.index"]) != signature
    Path("audio").rename("unmounted")
    with pytest.raises(EarmarkError, match="Mount the archive"):
        build_background("a.index")


def test_models_that_need_other_embeddings_get_a_message(earmark, small, tone_archive):
    save_model(Path("filtered.npz"), make_random_detector("a", cutoff_hz=3000))
    for arguments, message in [
        (
            ["filtered.npz"],
            "are cepstra at 16,000 Hz, but this model needs cepstra at 16,000 Hz, low",
        ),
        ([small.sounds], "needs audio"),
        ([tone_archive.model, "--channel", 1], "a channel cannot be selected"),
    ]:
        result = earmark("scan", *arguments, tone_archive.index)
        assert (result.status, result.out, message in result.err) == (2, "", True)


def test_index_never_replaces_another_file_or_other_embeddings(earmark, update_index):
    Path("a.index").write_text("notes")
    assert "already exists" in earmark("index", "audio", "-o", "a.index", "--no-pretrained").err
    assert (
        "is an input"
        in earmark("index", "audio", "-o", "audio/a/0.wav", "--force", "--no-pretrained").err
    )
    update_index("audio", force=True)
    assert update_index("audio", force=True).embedded_count == 0
    assert "is an index" in earmark("index", "a.index", "-o", "b.index").err
    assert (
        "is an input"
        in earmark("search", "a.index", "audio/a/0.wav", "-o", "a.index", "--force").err
    )


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "has index format 2, and this earmark reads up to format 1"),
        ("UPDATE settings SET embedding_source = '{'", "is corrupt"),
        (
            "UPDATE blocks SET data = substr(data, 1, 999)",
            "is corrupt",
        ),
        ("UPDATE sketches SET data = x'00'", "is corrupt"),
    ],
)
def test_newer_or_corrupt_index_is_rejected(earmark, tone_archive, statement, message):
    with closing(sqlite3.connect(shutil.copy(tone_archive.index, "a.index"))) as database:
        database.executescript(statement)
    result = earmark("search", "a.index", tone_archive.example)
    assert (result.status, message in result.err) == (2, True)
