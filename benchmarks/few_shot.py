"""Accuracy of `search` and `annotate` on a manifest of timed events with a test split.

Search is measured on the test split. Annotation uses the other rows, whose labels answer in place
of a reviewer, and its detector is measured on the test split.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from earmark.process import prepare_process

prepare_process()

import numpy as np  # noqa: E402

import earmark  # noqa: E402
from earmark.archive.index.collection import IndexCollection  # noqa: E402
from earmark.archive.journal import resolve_parent  # noqa: E402
from earmark.archive.search.examples import embed_example  # noqa: E402
from earmark.archive.search.selection import BATCH_SIZE  # noqa: E402
from earmark.corpus.clip import Clip  # noqa: E402
from earmark.corpus.manifest import read_manifest, write_manifest  # noqa: E402
from earmark.evaluation.intervals import Bootstrap  # noqa: E402
from earmark.evaluation.sed_metrics import DetectedRecording, compute_sed_metrics  # noqa: E402
from earmark.inference.model_file import save_model  # noqa: E402
from earmark.review.session import AnnotationSession  # noqa: E402

EXAMPLE_COUNTS = (1, 5)
VERDICT_COUNT = 50
METRICS = ("average-precision", "segment-f1", "event-f1")


def find_overlapping_rows(rows: Sequence[Clip], path: str, start: float, end: float) -> list[Clip]:
    """Return the `rows` that overlap the interval of the file `path`."""
    return [
        row for row in rows if row.path == path and row.start < end and start < (row.end or np.inf)
    ]


def measure_r_precision(index: Path, events: Sequence[Clip], examples: Sequence[Clip]) -> float:
    """Return the precision among as many hits as there are `events`, each of which counts once."""
    write_manifest(examples_path := index.with_name("examples.csv"), examples)
    found_events: set[Clip] = set()
    for hit in earmark.search(index, examples_path, top=len(events)):
        overlapping = find_overlapping_rows(events, hit.path, hit.start, hit.end)
        found_events.update([row for row in overlapping if row not in found_events][:1])
    return len(found_events) / len(events)


def simulate_annotation(index: Path, events: Sequence[Clip], example: Clip, output: Path) -> None:
    """Write the detector of one example and `VERDICT_COUNT` verdicts. No boundary is moved."""
    archive, verdicts_path = IndexCollection([str(index)]), output.with_suffix(".csv")
    verdicts_path.unlink(missing_ok=True)
    examples = [embed_example(example, True, archive)]
    session = AnnotationSession(archive, example.label, examples, verdicts_path)
    for _ in range(VERDICT_COUNT // BATCH_SIZE):
        for hit_id, excerpt in session.propose_batch().items():
            rows = find_overlapping_rows(events, excerpt.detection.path, *excerpt.reviewed_interval)
            session.set_verdict(hit_id, "right" if rows else "wrong")
    save_model(output, session.train_detector())


def measure_detector(model: Path, index: Path, events: Sequence[Clip]) -> list[float]:
    """Return the `METRICS` of `model` on all time of `index`, as `earmark evaluate` does."""
    target, recordings = events[0].label, []
    threshold = earmark.scan(model, index, jobs=1).records[0].thresholds[target]
    for scan in earmark.scan(model, index, threshold=-1e6, jobs=1).records:
        ranges = [
            (item.start, item.end, item.score) for item in scan.ranges if item.label == target
        ]
        seconds = scan.seconds or 0.0
        intervals = [(row.start, row.end or seconds) for row in events if row.path == scan.path]
        recordings.append(
            DetectedRecording(np.reshape(ranges, (-1, 3)), np.reshape(intervals, (-1, 2)), seconds)
        )
    bootstrap = Bootstrap.from_group_names(["all"] * len(recordings))
    estimates = dict(compute_sed_metrics(recordings, [threshold] * len(recordings), bootstrap))
    return [estimates[name].value for name in METRICS]


def main() -> None:
    """Print the means over the targets and the random draws of examples."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.few_shot", description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--positive", action="append", required=True)
    parser.add_argument("--reference", type=Path, help="`earmark train` on the whole manifest")
    parser.add_argument("--pretrained", action="append", help="as for `earmark index`")
    parser.add_argument("--searches", type=int, default=20, help="draws for each target")
    parser.add_argument("--annotations", type=int, default=3, help="draws for each target")
    options = parser.parse_args()
    rows = [replace(row, path=resolve_parent(row.path)) for row in read_manifest(options.manifest)]
    rng = np.random.default_rng(0)
    test_rows = [row for row in rows if row.split == "test"]
    train_rows = [row for row in rows if row.split != "test"]
    results: defaultdict[str, list[object]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        test_index, train_index, model = (Path(directory, name) for name in ("a", "b", "m.npz"))
        for split_rows, path in ((test_rows, test_index), (train_rows, train_index)):
            paths = {row.path for row in split_rows}
            earmark.index(paths, output=path, pretrained=options.pretrained)
        for target in options.positive:
            test_events = [row for row in test_rows if row.label == target]
            train_events = [row for row in train_rows if row.label == target]
            for count in EXAMPLE_COUNTS * options.searches:
                examples = [test_events[i] for i in rng.choice(len(test_events), count, False)]
                precision = measure_r_precision(test_index, test_events, examples)
                results[f"R-precision from {count}"].append(precision)
            for index in rng.choice(len(train_events), options.annotations, False):
                simulate_annotation(train_index, train_events, train_events[index], model)
                results["annotate"].append(measure_detector(model, test_index, test_events))
            if options.reference:
                results["train"].append(
                    measure_detector(options.reference, test_index, test_events)
                )
    print("Detectors:", ", ".join(METRICS))
    for name, values in results.items():
        print(f"{name}: {np.mean(np.array(values), axis=0).round(3)}")


if __name__ == "__main__":
    main()
