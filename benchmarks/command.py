"""End-to-end timings of `earmark` commands, against decoding alone and importing librosa."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import Comparison, time_interleaved
from earmark.audio.decode import duration
from earmark.csv_format import write_csv
from earmark.inference.fusion_artifact import FusionArtifact
from earmark.inference.model_file import read_model

EARMARK_COMMAND = [sys.executable, "-m", "earmark"]
OPEN_STUDY_MODEL_PATH = Path(__file__).parents[1] / "results" / "open" / "models" / "sounds.npz"
SONG_COUNT = 4
SCAN_HOURS = 3.0
TRAINING_SPEAKER_COUNT = 16
DECODE_SCRIPT = """
import sys
from earmark.audio.decode import stream
sample_rate, *paths = sys.argv[1:]
for path in paths:
    print(sum(map(len, stream(path, int(sample_rate)))) / int(sample_rate))
"""
LIBROSA_SCRIPT = """
import sys
import librosa
samples, sample_rate = librosa.load(sys.argv[1], sr=11025)
print(librosa.feature.mfcc(y=samples, sr=sample_rate, n_mfcc=13).shape[1])
"""


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time `scan`, `predict` and `--help` on the public corpora in `data_directory`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_path = _ensure_cepstral_model(data_directory, Path(temporary_directory))
        song_paths = sorted((data_directory / "jamendolyrics" / "mp3").glob("*.mp3"))[:SONG_COUNT]
        mp3_paths = _repeat_to_scan_hours(song_paths)
        mp4_path = transcode_to_mp4(song_paths[0], Path(temporary_directory, "song.mp4"))
        mp4_paths = _repeat_to_scan_hours([mp4_path])
        clip_path = min((data_directory / "common-voice" / "en" / "clips").glob("*.mp3"))
        mp3_scan, mp3_output = _compare_scan(model_path, "MP3", mp3_paths)
        mp4_scan, _ = _compare_scan(model_path, "MP4", mp4_paths)
        return [
            mp3_scan,
            mp4_scan,
            *_compare_parallel_scan(model_path, mp3_paths, mp3_scan.earmark_seconds, mp3_output),
            *_compare_startup(model_path, clip_path),
        ]


def _compare_scan(
    model_path: Path, format_name: str, paths: Sequence[Path]
) -> tuple[Comparison, str]:
    """Compare `earmark scan` on one core with decoding alone. Also return the scan's stdout."""
    sample_rate = _read_fusion_artifact(model_path).front_end.sample_rate
    (earmark_seconds, peer_seconds), (scan_output, decode_output) = time_interleaved(
        make_command_runner([*EARMARK_COMMAND, "scan", model_path, "--summary", *paths]),
        make_command_runner([sys.executable, "-c", DECODE_SCRIPT, sample_rate, *paths]),
        round_count=1,
        warm_up=False,
    )
    scanned_seconds = sum(float(row["seconds"]) for row in csv.DictReader(scan_output.splitlines()))
    decoded_seconds = sum(map(float, decode_output.split()))
    decoded_hours = decoded_seconds / 3600
    comparison = Comparison(
        workload=f"`earmark scan` of {decoded_hours:.1f} hours of {format_name}, end to end",
        peer="only decoding and resampling",
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=0.7,
        check_description="the scanned duration equals the decoded duration",
        check_passed=abs(scanned_seconds - decoded_seconds) < 0.001 * len(paths),
        note=f"{decoded_seconds / earmark_seconds:,.0f} times real time.",
    )
    return comparison, scan_output


def _compare_parallel_scan(
    model_path: Path, paths: Sequence[Path], serial_seconds: float, serial_output: str
) -> list[Comparison]:
    if (os.cpu_count() or 1) < 2:
        return []
    command = [*EARMARK_COMMAND, "scan", model_path, "--summary", "--jobs=2", *paths]
    (parallel_seconds,), (parallel_output,) = time_interleaved(
        make_command_runner(command, core_count=2), round_count=1, warm_up=False
    )
    return [
        Comparison(
            workload=f"`earmark scan` of {len(paths)} MP3 files on two cores",
            peer="one core",
            earmark_seconds=parallel_seconds,
            peer_seconds=serial_seconds,
            target_speedup=1.8,
            check_description="byte-identical output",
            check_passed=parallel_output == serial_output,
        )
    ]


def _compare_startup(model_path: Path, clip_path: Path) -> list[Comparison]:
    timings, outputs = time_interleaved(
        make_command_runner([*EARMARK_COMMAND, "predict", model_path, clip_path]),
        make_command_runner([*EARMARK_COMMAND, "--help"]),
        make_command_runner([sys.executable, "-c", LIBROSA_SCRIPT, clip_path]),
        make_command_runner([sys.executable, "-c", "pass"]),
        round_count=2,
    )
    predict_seconds, help_seconds, librosa_seconds, interpreter_seconds = timings
    predict_output, help_output, librosa_output, _ = outputs
    [prediction] = csv.DictReader(predict_output.splitlines())
    return [
        Comparison(
            workload="`earmark predict` on one clip, end to end",
            peer="importing librosa and computing one clip's MFCCs",
            earmark_seconds=predict_seconds,
            peer_seconds=librosa_seconds,
            target_speedup=2.0,
            check_description="both outputs are non-empty; they are not comparable",
            check_passed=bool(prediction["score"]) and int(librosa_output) > 0,
        ),
        Comparison(
            workload="`earmark --help`",
            peer="Python interpreter startup",
            earmark_seconds=help_seconds,
            peer_seconds=interpreter_seconds,
            target_speedup=None,
            check_description="the output contains the examples",
            check_passed="examples:" in help_output,
        ),
    ]


def make_command_runner(command: Sequence[object], core_count: int = 1) -> Callable[[], str]:
    """Return a function that runs `command` and returns its stdout.

    The process is pinned to `core_count` cores if the platform supports CPU affinity.
    """

    def set_cpu_affinity() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:core_count])

    return lambda: subprocess.check_output(
        list(map(str, command)),
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        preexec_fn=set_cpu_affinity if hasattr(os, "sched_setaffinity") else None,
    )


def _repeat_to_scan_hours(paths: list[Path]) -> list[Path]:
    return paths * round(SCAN_HOURS * 3600 / sum(map(duration, paths)))


def transcode_to_mp4(input_path: Path, output_path: Path) -> Path:
    """Encode the audio of `input_path` as 128 kbit/s stereo AAC, and return `output_path`."""
    import av

    with av.open(str(input_path)) as source, av.open(str(output_path), "w") as container:
        stream = container.add_stream("aac", rate=44_100, layout="stereo", bit_rate=128_000)
        stream.options = {"aac_coder": "fast"}
        for frame in source.decode(audio=0):
            frame.pts = None
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return output_path


def _read_fusion_artifact(model_path: Path) -> FusionArtifact:
    artifact = read_model(model_path)
    assert isinstance(artifact, FusionArtifact)
    return artifact


def _ensure_cepstral_model(data_directory: Path, output_directory: Path) -> Path:
    """Return the open study's detector, or train one of the same size on a few of its speakers."""
    if OPEN_STUDY_MODEL_PATH.is_file():
        systems = _read_fusion_artifact(OPEN_STUDY_MODEL_PATH).systems
        if not any(system.sha256 for system in systems):
            return OPEN_STUDY_MODEL_PATH
    manifest_path, model_path = output_directory / "clips.csv", output_directory / "sounds.npz"
    speaker_directories = sorted(filter(Path.is_dir, data_directory.glob("coswara/*/*")))
    rows: list[tuple[object, ...]] = [("path", "label", "group")]
    for speaker_directory in speaker_directories[:TRAINING_SPEAKER_COUNT]:
        for clip_path in sorted(speaker_directory.glob("*.flac")):
            label = "target" if clip_path.name.startswith(("breath", "cough")) else "other"
            rows.append((clip_path.absolute(), label, speaker_directory.name))
    write_csv(manifest_path, rows)
    options = ["--positive=target", "--folds=2", "--no-pretrained", "--skip-bad-files"]
    options.append("--protocol=sound-detection")
    subprocess.run(
        [*EARMARK_COMMAND, "train", manifest_path, *options, "-o", model_path],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return model_path
