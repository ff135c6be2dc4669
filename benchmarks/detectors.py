"""Event detectors, in CPU seconds: YAMNet, `earmark scan` and `earmark train`."""

import csv
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import av
import numpy as np

from benchmarks.command import DECODE_SCRIPT, EARMARK_COMMAND, make_command_runner, transcode_to_mp4
from benchmarks.harness import Comparison, get_cpu_seconds, time_interleaved
from earmark import load_model
from earmark.audio.decode import load
from earmark.corpus.manifest import write_manifest
from earmark.corpus.public import PUBLIC
from earmark.features.embedding import get_frame_geometry, open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained.yamnet import ensure_weights
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.inference.model_file import read_model, save_model

YAMNET = FeatureSpec("yamnet", source="pretrained", origin="yamnet")
GEOMETRY = get_frame_geometry(YAMNET)
TRAINING_CLIP_COUNT = 350
TARGET_COUNT = 11
MP3_HOURS, MP4_HOURS = 3.0, 1.0
_EMBEDDING_TENSOR_INDEX = 115  # in the published graph
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
max_rss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(max_rss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time embedding, scanning and training on the public corpora in `data_directory`."""
    song_path = min((data_directory / "jamendolyrics" / "mp3").glob("*.mp3"))
    samples = load(song_path, GEOMETRY.sample_rate)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        model_path = output_directory / "cough.npz"
        training = _compare_training(data_directory, model_path)
        mp3_path = _write_looped_audio(song_path, output_directory / "long.mp3", MP3_HOURS)
        mp4_song_path = transcode_to_mp4(song_path, output_directory / "song.mp4")
        mp4_path = _write_looped_audio(mp4_song_path, output_directory / "long.mp4", MP4_HOURS)
        scans = [_compare_scan(model_path, mp3_path), _compare_scan(model_path, mp4_path)]
        return [
            _compare_yamnet(samples),
            *scans,
            _compare_target_counts(model_path, samples),
            training,
        ]


def _compare_yamnet(samples: np.ndarray) -> Comparison:
    from ai_edge_litert.interpreter import Interpreter

    frame_starts = range(0, len(samples) - GEOMETRY.window_samples, GEOMETRY.hop_samples)

    def create_interpreter(**options: bool) -> Interpreter:
        interpreter = Interpreter(str(ensure_weights()), num_threads=1, **options)
        interpreter.allocate_tensors()
        return interpreter

    def invoke_per_frame(interpreter: Interpreter, tensor_index: int) -> np.ndarray:
        outputs = []
        for start in frame_starts:
            interpreter.set_tensor(0, samples[start : start + GEOMETRY.window_samples])
            interpreter.invoke()
            outputs.append(interpreter.get_tensor(tensor_index).ravel())
        return np.array(outputs, float)

    embedding_model, timed_interpreter = open_embedding_model(YAMNET), create_interpreter()
    output_index = timed_interpreter.get_output_details()[0]["index"]
    (earmark_seconds, peer_seconds), (vectors, _) = time_interleaved(
        lambda: embedding_model.embed_frames(samples),
        lambda: invoke_per_frame(timed_interpreter, output_index),
        clock=get_cpu_seconds,
    )
    # Preserving intermediate tensors slows the graph, so this interpreter is not timed.
    with warnings.catch_warnings(action="ignore"):
        debug_interpreter = create_interpreter(experimental_preserve_all_tensors=True)
    _, zero_point = debug_interpreter.get_tensor_details()[_EMBEDDING_TENSOR_INDEX]["quantization"]
    reference = invoke_per_frame(debug_interpreter, _EMBEDDING_TENSOR_INDEX) - zero_point
    actual = np.square(vectors)[: len(reference)]
    norm_products = np.linalg.norm(actual, axis=1) * np.linalg.norm(reference, axis=1)
    min_similarity = ((actual * reference).sum(axis=1) / norm_products).min()
    return Comparison(
        workload=f"YAMNet on {len(samples) / GEOMETRY.sample_rate:.0f} s of a song",
        peer="the published model on LiteRT",
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=2,
        check_description=f"minimum cosine similarity of the embeddings {min_similarity:.3f}",
        check_passed=min_similarity > 0.99,
    )


def _compare_scan(model_path: Path, audio_path: Path) -> Comparison:
    scan_command = [*EARMARK_COMMAND, "scan", model_path, "--summary", audio_path]
    (earmark_seconds, peer_seconds), (scan_output, decode_output) = time_interleaved(
        make_command_runner([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *scan_command]),
        make_command_runner(
            [sys.executable, "-c", DECODE_SCRIPT, GEOMETRY.sample_rate, audio_path]
        ),
        round_count=1,
        warm_up=False,
        clock=get_cpu_seconds,
    )
    *csv_lines, peak_megabytes = scan_output.splitlines()
    [summary] = csv.DictReader(csv_lines)
    decoded_seconds, format_name = float(decode_output), audio_path.suffix[1:].upper()
    return Comparison(
        workload=f"`earmark scan` with YAMNet, {decoded_seconds / 3600:.0f} h of {format_name}",
        peer="only decoding and resampling",
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=0.65,
        check_description="the scanned duration equals the decoded duration",
        check_passed=abs(float(summary["seconds"]) - decoded_seconds) < 0.01,
        note=f"peak memory {float(peak_megabytes):.0f} MB",
    )


def _compare_target_counts(model_path: Path, samples: np.ndarray) -> Comparison:
    """Compare a model that has `TARGET_COUNT` copies of a detector with the original model."""
    artifact = read_model(model_path)
    assert isinstance(artifact, DetectorArtifact)
    classes = ["other", *map(str, range(TARGET_COUNT))]
    prior = [artifact.card.prior[0], *artifact.card.prior[1:] * TARGET_COUNT]
    card = replace(artifact.card, classes=classes, prior=prior, threshold=None)
    multi_target_path = model_path.with_name("multi-target.npz")
    save_model(
        multi_target_path, replace(artifact, card=card, detectors=artifact.detectors * TARGET_COUNT)
    )
    multi_target_model, single_target_model = load_model(multi_target_path), load_model(model_path)
    timings, ([multi_target_scan], [single_target_scan]) = time_interleaved(
        lambda: multi_target_model.scan(samples, rate=GEOMETRY.sample_rate),
        lambda: single_target_model.scan(samples, rate=GEOMETRY.sample_rate),
        clock=get_cpu_seconds,
    )
    multi_target_seconds, single_target_seconds = timings
    overhead_per_target = (multi_target_seconds / single_target_seconds - 1) / (TARGET_COUNT - 1)
    return Comparison(
        workload=f"`model.scan` of samples for {TARGET_COUNT} targets",
        peer="one target",
        earmark_seconds=multi_target_seconds,
        peer_seconds=single_target_seconds,
        target_speedup=None,
        check_description="identical scores",
        check_passed=np.array_equal(
            multi_target_scan.scores[:, -1], single_target_scan.scores[:, -1]
        ),
        note=f"{overhead_per_target:.1%} overhead per additional target",
    )


def _compare_training(data_directory: Path, model_path: Path) -> Comparison:
    """Compare training a detector, which is saved as `model_path`, with a cepstral model."""
    all_clips = PUBLIC["sounds"].rows(data_directory)
    clips = [clip for clip in all_clips if clip.extra["source"] == "coswara"][:TRAINING_CLIP_COUNT]
    manifest_path = model_path.with_name("clips.csv")
    write_manifest(manifest_path, clips)
    train_command = [*EARMARK_COMMAND, "train", str(manifest_path), "--positive=breath-cough"]
    cepstral_options = ("--protocol=sound-detection", "--no-pretrained")

    def train_and_read_eer(output_path: Path, *options: str) -> float:
        subprocess.run(
            [*train_command, *options, "-o", output_path], check=True, stdout=subprocess.DEVNULL
        )
        return read_model(output_path).card.measured["clean"]["eer"]["value"]

    (detector_seconds, cepstral_seconds), (detector_eer, cepstral_eer) = time_interleaved(
        lambda: train_and_read_eer(model_path),
        lambda: train_and_read_eer(model_path.with_name("cepstral.npz"), *cepstral_options),
        round_count=1,
        warm_up=False,
        clock=get_cpu_seconds,
    )
    return Comparison(
        workload=f"`earmark train` on {len(clips)} clips",
        peer="`--protocol sound-detection --no-pretrained`",
        earmark_seconds=detector_seconds,
        peer_seconds=cepstral_seconds,
        target_speedup=1,
        check_description=f"EER on clips {detector_eer:.1f}% against {cepstral_eer:.1f}%",
        check_passed=max(detector_eer, cepstral_eer) < 25,
    )


def _write_looped_audio(input_path: Path, output_path: Path, hours: float) -> Path:
    """Repeat the packets of `input_path` for `hours` without re-encoding. Return `output_path`."""
    with av.open(str(input_path)) as source, av.open(str(output_path), "w") as container:
        stream = container.add_stream_from_template(source.streams.audio[0])
        payloads = [
            (bytes(packet), packet.duration) for packet in source.demux(audio=0) if packet.size
        ]
        time_base, timestamp = source.streams.audio[0].time_base, 0
        assert time_base is not None
        for payload, duration in cycle(payloads):
            assert duration is not None
            packet = av.Packet(payload)
            packet.stream, packet.time_base = stream, time_base
            packet.pts = packet.dts = timestamp
            container.mux(packet)
            timestamp += duration
            if timestamp * time_base >= 3600 * hours:
                break
    return output_path
