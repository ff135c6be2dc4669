"""The index, in CPU seconds: building it, scanning it, searching it and annotating it."""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import earmark
from benchmarks.command import EARMARK_COMMAND
from benchmarks.detectors import PEAK_MEMORY_SCRIPT
from benchmarks.harness import Comparison, get_cpu_seconds, time_interleaved
from earmark.archive.index.collection import IndexCollection
from earmark.archive.search.examples import read_examples
from earmark.archive.search.searcher import Hit, Searcher
from earmark.files import hash_text
from earmark.inference.model_file import save_model
from earmark.review.session import AnnotationSession

HIT_COUNT = 100
# Perch 2 has one vector of this size for every 5 s.
PEER_DIMENSION, PEER_WINDOWS_PER_HOUR = 1536, 720

_time_cpu = partial(time_interleaved, clock=get_cpu_seconds)


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Index the public songs, and repeat their embeddings to 10 and 100 hours."""
    songs = sorted((data_directory / "jamendolyrics" / "mp3").glob("*.mp3"))
    example = min((data_directory / "esc-10").glob("*Dog*/*.ogg"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        index_path, model_path = directory / "songs.index", directory / "model.npz"
        earmark.index(songs[0], output=index_path)
        save_model(model_path, _open_session(index_path, example).train_detector())
        comparisons = _compare_with_scan(songs, index_path, model_path)
        small_path, large_path = (_repeat_index(index_path, hours) for hours in (10, 100))
        return [*comparisons, *_compare_searches(small_path, large_path, example)]


def _open_session(index_path: Path, example: Path) -> AnnotationSession:
    archive = IndexCollection([str(index_path)])
    target, examples = read_examples([str(example)], None, archive)
    return AnnotationSession(archive, target, examples, index_path.with_suffix(".csv"))


def _compare_with_scan(songs: list[Path], index_path: Path, model_path: Path) -> list[Comparison]:
    """Time one file at a time, which starts no worker, so that start-up is excluded."""
    paths = [index_path.with_name(f"{number}.index") for number in range(len(songs))]

    def build_indexes() -> float:
        for path in paths:
            path.unlink(missing_ok=True)
        pairs = zip(songs, paths, strict=True)
        return sum(earmark.index(song, output=path, jobs=1).seconds for song, path in pairs)

    def scan_files(files: list[Path]) -> list[object]:
        return [earmark.scan(model_path, file, jobs=1).records for file in files]

    (index_seconds, audio_seconds, stored_seconds), (duration, expected, actual) = _time_cpu(
        build_indexes, partial(scan_files, songs), partial(scan_files, paths), warm_up=False
    )
    earmark.index(songs, output=index_path)
    megabytes_per_hour = index_path.stat().st_size / 1e6 / (duration / 3600)
    peer = f"`earmark.scan` of the {duration / 60:.0f} minutes of MP3"
    return [
        Comparison(
            *("`earmark.index`", peer, index_seconds, audio_seconds, 0.9),
            f"{megabytes_per_hour:.1f} MB per hour",
            megabytes_per_hour <= 30,
        ),
        Comparison(
            *("`earmark.scan` of the index", peer, stored_seconds, audio_seconds, 20),
            "identical results",
            actual == expected,
        ),
    ]


def _repeat_index(index_path: Path, hours: float) -> Path:
    """Return a copy that has `hours` of its contents, under new digests and linked paths."""
    output_path = shutil.copy(index_path, index_path.with_name(f"{hours}-hours.index"))
    with closing(sqlite3.connect(output_path)) as database, database:
        originals = database.execute(
            "SELECT id, seconds, resolved_path FROM contents JOIN recordings USING (digest)"
        ).fetchall()
        total_seconds, number = sum(row[1] for row in originals), 0
        while total_seconds < 3600 * hours:
            old_id, seconds, path = originals[number % len(originals)]
            total_seconds, number = total_seconds + seconds, number + 1
            (link := Path(f"{output_path}-{number}.mp3")).symlink_to(path.decode())
            values = {"old": old_id, "digest": hash_text(str(number))[:32], "link": bytes(link)}
            values["new"] = database.execute(
                "INSERT INTO contents SELECT NULL, :digest, seconds, block_count, skip_reason, "
                "notes FROM contents WHERE id = :old",
                values,
            ).lastrowid
            for statement in (
                "blocks SELECT :new, block_index, group_count, data FROM blocks "
                "WHERE content_id = :old",
                "sketches SELECT :new, data FROM sketches WHERE content_id = :old",
                "recordings SELECT :link, :link, root, mount_point, signature, :digest, error "
                "FROM recordings WHERE digest = (SELECT digest FROM contents WHERE id = :old)",
            ):
                database.execute(f"INSERT INTO {statement}", values)
    return output_path


def _compare_searches(small_path: Path, large_path: Path, example: Path) -> list[Comparison]:
    from perch_hoplite.db import brutalism, score_functions, sqlite_usearch_impl

    config = sqlite_usearch_impl.get_default_usearch_config(PEER_DIMENSION)
    config.expansion_add = 4  # Exact search does not use the graph, which is slow to build.
    database = sqlite_usearch_impl.SQLiteUSearchDB.create(str(large_path.with_name("peer")), config)
    rng = np.random.default_rng(0)
    for hour in range(100):
        recording_id = database.insert_recording(f"{hour}.wav")
        windows = [
            {"recording_id": recording_id, "offsets": [5.0 * index, 5.0 * index + 5]}
            for index in range(PEER_WINDOWS_PER_HOUR)
        ]
        vectors = rng.standard_normal((len(windows), PEER_DIMENSION), np.float32)
        database.insert_windows_batch(windows, vectors.astype(np.float16), "allow")
    database.commit()
    peer_arguments = database, vectors[0], HIT_COUNT, score_functions.get_score_fn("dot")
    archive, session = IndexCollection([str(large_path)]), _open_session(large_path, example)
    _, examples = read_examples([str(example)], None, archive)

    def search_open_index() -> list[Hit]:
        return Searcher(archive).rank_archive(examples).find_best_hits(HIT_COUNT, [])

    def run_round() -> int:
        for hit_id in session.batch:
            session.set_verdict(hit_id, "right" if hit_id % 2 else "wrong")
        return len(session.propose_batch())

    timings, (hits, _, _, batch_size, *_) = _time_cpu(
        search_open_index,
        partial(earmark.search, small_path, example, top=HIT_COUNT),
        partial(earmark.search, large_path, example, top=HIT_COUNT),
        run_round,
        partial(brutalism.brute_search, *peer_arguments),
        partial(brutalism.threaded_brute_search, *peer_arguments),
        round_count=5,
    )
    open_seconds, small_seconds, large_seconds, round_seconds, *peer_seconds = timings
    command = [
        sys.executable,
        "-c",
        PEAK_MEMORY_SCRIPT,
        *EARMARK_COMMAND,
        "search",
        large_path,
        example,
    ]
    megabytes = float(subprocess.check_output(command, text=True).splitlines()[-1])
    return [
        Comparison(
            workload="Search of an open index of 100 hours, for an embedded example",
            peer="perch-hoplite's exact search, of random vectors of Perch 2's size",
            earmark_seconds=open_seconds,
            peer_seconds=min(peer_seconds),
            target_speedup=2,
            check_description=f"{len(hits)} hits in {megabytes:.0f} MB",
            check_passed=len(hits) == HIT_COUNT and megabytes < 1000,
            note=f"All of `earmark.search` takes {large_seconds:.2f} s, and {small_seconds:.2f} s "
            "for 10 hours",
        ),
        Comparison(
            workload="A round of `annotate` on 100 hours: 10 verdicts, a fit and 10 excerpts",
            peer="three searches",
            earmark_seconds=round_seconds,
            peer_seconds=3 * large_seconds,
            target_speedup=1,
            check_description=f"a batch of {batch_size}",
            check_passed=batch_size == 10,
        ),
    ]
