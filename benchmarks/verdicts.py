"""The effect of retraining with 50 verdicts, on the open study's targets and out-of-domain audio.

The test backgrounds and the held-out events are partitioned by source into two sets of mixes. One
set is scanned, and the peaks of its 50 highest-scoring files are labelled from the ground truth.
The other set evaluates the model before and after retraining.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.command import EARMARK_COMMAND
from benchmarks.harness import get_cpu_seconds
from earmark import load_model
from earmark.audio.decode import load
from earmark.audio.mixing import AudioMix, iter_test_backgrounds, mix_soundtrack
from earmark.corpus.clip import Clip
from earmark.corpus.datasets.synthesis import write_wav
from earmark.corpus.manifest import write_manifest
from earmark.corpus.public import PUBLIC
from earmark.evaluation.events import (
    EventCounts,
    count_events,
)
from earmark.features.pretrained.yamnet import Yamnet
from earmark.inference.records import Segment
from earmark.process import prepare_process

SAMPLE_RATE = Yamnet.geometry.sample_rate
TARGETS = ("cough", "dog", "rooster", "sneeze")
VERDICT_COUNT = 50
BACKGROUND_PASS_COUNT = 2  # each pass splits the backgrounds at different offsets
FIXED_RECALL = 0.85


def _partition_by_group(clips: Sequence[Clip]) -> list[list[Clip]]:
    groups = sorted({clip.group for clip in clips})
    return [[clip for clip in clips if clip.group in groups[parity::2]] for parity in (0, 1)]


def _generate_mixes(
    background_clips: Sequence[Clip], event_clips: Sequence[Clip], seed: int
) -> Iterator[AudioMix]:
    """Yield mixes of 60 s. Every second mix contains one to three events."""
    rng = np.random.default_rng(seed)
    events, recordings = cycle(_load_clips(event_clips)), _load_clips(background_clips)
    shuffled_recordings = (
        recordings[index]
        for _ in range(BACKGROUND_PASS_COUNT)
        for index in rng.permutation(len(recordings))
    )
    backgrounds = iter_test_backgrounds(shuffled_recordings, 60 * SAMPLE_RATE, rng)
    for mix_index, background in enumerate(backgrounds):
        event_count = 1 + mix_index % 3 if mix_index % 2 else 0
        yield mix_soundtrack(background, list(islice(events, event_count)), SAMPLE_RATE, rng)


def _load_clips(clips: Sequence[Clip]) -> list[np.ndarray]:
    return [
        load(clip.path, SAMPLE_RATE)[: round(clip.end * SAMPLE_RATE) if clip.end else None]
        for clip in clips
    ]


def _train_model(model_path: Path, target: str, *manifest_paths: Path) -> float:
    """Run `earmark train`, and return its CPU seconds."""
    command = [*EARMARK_COMMAND, "train", *map(str, manifest_paths), "--positive", target]
    start_seconds = get_cpu_seconds()
    subprocess.run([*command, "-o", model_path], check=True, stdout=subprocess.DEVNULL)
    return get_cpu_seconds() - start_seconds


def _simulate_verdicts(model_path: Path, target: str, mixes: Sequence[AudioMix]) -> list[Clip]:
    """Label the peaks of the highest-scoring `mixes`, as in a review of a scan's summary."""
    model, scored_verdicts = load_model(model_path), []
    for index, mix in enumerate(mixes):
        path = model_path.with_name(f"{index}.wav")
        write_wav(path, mix.samples, SAMPLE_RATE)
        [peak] = (scan.peak for scan in model.scan(path))
        assert peak is not None
        assert peak.score is not None
        is_correct = any(start < peak.end and peak.start < end for start, end in mix.events)
        label = target if is_correct else f"not {target}"
        verdict = Clip(str(path), label, str(path), peak.start, peak.end)
        scored_verdicts.append((peak.score, verdict))
    scored_verdicts.sort(key=lambda pair: -pair[0])
    return [verdict for _, verdict in scored_verdicts[:VERDICT_COUNT]]


def _evaluate_model(model_path: Path, mixes: Sequence[AudioMix]) -> tuple[EventCounts, EventCounts]:
    """Count events at the default threshold, and at the one whose recall is `FIXED_RECALL`."""
    samples = [mix.samples for mix in mixes]
    model = load_model(model_path)
    default_scans = model.scan(samples, rate=SAMPLE_RATE)
    # A threshold only selects ranges, so the lowest one returns every candidate.
    candidates = [scan.ranges for scan in model.scan(samples, rate=SAMPLE_RATE, threshold=-1e6)]
    event_scores = [
        max(
            (item.score or 0 for item in ranges if item.start < end and start < item.end),
            default=-1e6,
        )
        for ranges, mix in zip(candidates, mixes, strict=True)
        for start, end in mix.events
    ]
    threshold = np.quantile(event_scores, 1 - FIXED_RECALL)
    selected = [[item for item in ranges if (item.score or 0) > threshold] for ranges in candidates]
    return _count_events([scan.ranges for scan in default_scans], mixes), _count_events(
        selected, mixes
    )


def _count_events(ranges: Sequence[Sequence[Segment]], mixes: Sequence[AudioMix]) -> EventCounts:
    counts = (
        count_events(
            np.reshape([(item.start, item.end) for item in mix_ranges], (-1, 2)),
            mix.events,
            len(mix.samples) / SAMPLE_RATE,
        )
        for mix_ranges, mix in zip(ranges, mixes, strict=True)
    )
    return sum(counts, EventCounts())


def measure_target(target: str, data_directory: Path, output_directory: Path) -> list[float]:
    """Train, review and retrain a detector of `target`, writing its files in `output_directory`.

    Returns:
        The number of verdicts that are false alarms, and then four (before, after) pairs: event
        recall in percent, false alarms per hour at the default threshold, false alarms per hour at
        `FIXED_RECALL`, and the CPU seconds of training.
    """
    clips = PUBLIC[target].rows(data_directory)
    held_out_clips = [clip for clip in clips if clip.split == "test" or clip.fold in ("4", "5")]
    training_clips = [
        replace(clip, split=None, fold=None) for clip in clips if clip not in held_out_clips
    ]
    event_sets = _partition_by_group([clip for clip in held_out_clips if clip.label == target])
    background_sets = _partition_by_group(PUBLIC["beds"].rows(data_directory))
    review_mixes, test_mixes = (
        list(_generate_mixes(background_sets[index], event_sets[index], seed=index))
        for index in (0, 1)
    )
    clips_path, verdicts_path = output_directory / "clips.csv", output_directory / "verdicts.csv"
    initial_model_path = output_directory / "initial.npz"
    retrained_model_path = output_directory / "retrained.npz"
    write_manifest(clips_path, training_clips)
    training_seconds = _train_model(initial_model_path, target, clips_path)
    verdicts = _simulate_verdicts(initial_model_path, target, review_mixes)
    write_manifest(verdicts_path, verdicts)
    retraining_seconds = _train_model(retrained_model_path, target, clips_path, verdicts_path)
    default_counts, fixed_recall_counts = zip(
        _evaluate_model(initial_model_path, test_mixes),
        _evaluate_model(retrained_model_path, test_mixes),
        strict=True,
    )
    return [
        sum(verdict.label != target for verdict in verdicts),
        *(100 * counts.recall for counts in default_counts),
        *(counts.false_alarms_per_hour for counts in (*default_counts, *fixed_recall_counts)),
        training_seconds,
        retraining_seconds,
    ]


def _print_row(name: str, values: Sequence[float]) -> None:
    cells = (f"{before:.1f} → {after:.1f}" for before, after in np.reshape(values[1:], (-1, 2)))
    print(f"| {name} | {values[0]:g} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Measure the selected targets, and print a Markdown table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="the directory of the public corpora"
    )
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    options = parser.parse_args()
    prepare_process()
    print(
        "| Target | False alarms reviewed | Event recall (%) | False alarms per hour "
        f"| False alarms per hour at {FIXED_RECALL:.0%} recall | Training (CPU s) |"
    )
    print("|---|" + "--:|" * 5)
    rows = []
    for target in options.targets:
        with tempfile.TemporaryDirectory() as output_directory:
            rows.append(measure_target(target, options.data.absolute(), Path(output_directory)))
        _print_row(target, rows[-1])
    _print_row("Mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
