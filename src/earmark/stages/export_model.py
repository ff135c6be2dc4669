"""The stage of the rules `export_model` and `export_named_model`."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from earmark.csv_format import unescape_formula
from earmark.experiment.provenance import describe_software
from earmark.experiment.results.metadata_baseline import METADATA_BASELINE_SYSTEM
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.training_sources import read_training_sources, select_sketches
from earmark.features.normalization import ConfoundNormalization
from earmark.files import hash_text
from earmark.inference.artifact import MAX_SKETCHES, ModelArtifact, truncate_hashes
from earmark.inference.card import Measurement
from earmark.inference.header import encode_header
from earmark.inference.model_file import read_model, save_model

_CARD_METRICS = {
    *("eer", "aer", "majority-aer", "recall", "auc", "cllr", "cavg", "calibration-error"),
    *("unseen-rejected", "coverage", "event-recall", "false-alarms-per-hour"),
    *("segment-f1", "event-f1", "psds", "average-precision", "segment-prevalence"),
}
# The duration and level of an annotation are those of its event, and so are no shortcuts.
_FILE_PROPERTIES = ("rate", "codec")


def run(
    *,
    output: Path,
    refitted_model: Path,
    metrics: Path,
    folds: Path,
    training_sources: Path,
    origin: dict[str, object],
    normalization: ConfoundNormalization,
) -> None:
    """Save a refitted model with its held-out metrics, its provenance and its training data."""
    artifact = read_model(refitted_model)
    with metrics.open(encoding="utf-8", newline="") as file:
        rows = (
            {column: unescape_formula(cell) for column, cell in cells.items()}
            for cells in csv.DictReader(file)
        )
        measurements, false_alarm_note = _select_measurements(rows, artifact.card.name)
    provenance = origin | artifact.card.provenance | {"uniform": encode_header(normalization)}
    if false_alarm_note:
        provenance["false_alarms_in"] = false_alarm_note
    has_recordings = any(map(_is_recordings_condition, measurements))
    provenance |= describe_software()
    provenance |= _describe_data(FoldAssignment.load(folds), has_recordings=has_recordings)
    card = replace(artifact.card, measured=measurements, provenance=provenance)
    save_model(output, _record_training_data(replace(artifact, card=card), training_sources))


def _record_training_data(artifact: ModelArtifact, sources_path: Path) -> ModelArtifact:
    """Return `artifact` with the groups and the sketches of its training recordings."""
    sources = read_training_sources(sources_path)
    is_used = artifact.is_trained_on([source.content_hash for source in sources])
    sources = list(compress(sources, is_used))
    group_hashes = {digest for source in sources for digest in source.group_hashes}
    return replace(
        artifact,
        training_groups=truncate_hashes(sorted(group_hashes)),
        training_sketches=select_sketches(sources, MAX_SKETCHES),
    )


def _select_measurements(
    rows: Iterable[Mapping[str, str]], model_name: str
) -> tuple[dict[str, dict[str, Measurement]], str]:
    """Return the card's metrics by condition, and the note on where false alarms were counted.

    The conditions of real recordings are first.
    """
    measurements: dict[str, dict[str, Measurement]] = {}
    false_alarm_note = ""
    for row in rows:
        if row["split"] == "clip" or row["tuned_on"] == "test" or not row["value"]:
            continue
        condition, metric = row["condition"], row["metric"]
        estimate = {key: float(row[key]) for key in ("value", "low", "high") if row[key]}
        if row["name"] == model_name and metric.split(":")[0] in _CARD_METRICS:
            measurements.setdefault(condition, {})[metric] = estimate
            if metric == "false-alarms-per-hour" and condition.rpartition(":")[2] == "mixed":
                false_alarm_note = false_alarm_note or row["note"]
        elif row["system"] == METADATA_BASELINE_SYSTEM and condition in measurements:
            has_recordings = any(map(_is_recordings_condition, measurements))
            if has_recordings and row["feature"] not in _FILE_PROPERTIES:
                continue
            baseline_metric = f"{METADATA_BASELINE_SYSTEM}-{metric}:{row['feature']}"
            measurements[condition][baseline_metric] = estimate
    conditions = sorted(measurements, key=_is_recordings_condition, reverse=True)
    return {condition: measurements[condition] for condition in conditions}, false_alarm_note


def _is_recordings_condition(condition: str) -> bool:
    return condition.rpartition(":")[2] == "recordings"


def _describe_data(folds: FoldAssignment, *, has_recordings: bool) -> dict[str, object]:
    mask = folds.final_train_mask
    training_clips = list(zip(folds.clip_ids[mask], folds.labels[mask], strict=True))
    test_labels = folds.labels[folds.scoring_partitions >= 0]
    if has_recordings:  # they have negatives, however few the negative rows
        test_labels = test_labels[test_labels > 0]
    _, test_counts = np.unique(test_labels, return_counts=True)
    training_text = "".join(f"{clip_id} {label}\n" for clip_id, label in training_clips)
    return {
        "measured_on": f"{len(folds.outer)} folds" if folds.cross_validated else "the test split",
        "fewest_tested": int(test_counts.min()),
        "training_clips": len(training_clips),
        "training_groups": len(np.unique(folds.groups[mask])),
        "training_sha256": hash_text(training_text),
    }
