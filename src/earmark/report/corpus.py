"""Tables about the clips: class counts, excluded files and the most confident errors."""

import math
from pathlib import Path

import pandas as pd

from earmark.corpus.public import PUBLIC
from earmark.report.display_names import (
    format_condition_name,
    format_list,
    format_snrs,
    render_template,
)
from earmark.report.results import ExperimentResults
from earmark.report.table import Cell, NumericCell, ReportTable

_MAX_PROBLEM_ROWS, _MAX_ERROR_ROWS = 50, 15
_MAX_LISTED_CLASSES = 10


def build_corpus_table(results: ExperimentResults) -> ReportTable:
    """Return the number of clips, groups and minutes of each class in the inventory."""
    clips = _get_included_clips(results)
    splits = [] if results.info.is_cross_validated else ["train", "dev", "test"]
    splits = [split for split in splits if (clips["fold"] == split).any()]

    def make_row(label: str, class_clips: pd.DataFrame) -> list[Cell]:
        return [
            label,
            NumericCell.from_count(len(class_clips)),
            NumericCell(100 * len(class_clips) / len(clips)),
            NumericCell.from_count(class_clips["group"].nunique()),
            NumericCell(float(class_clips["seconds"].sum()) / 60),
            *(NumericCell.from_count((class_clips["fold"] == split).sum()) for split in splits),
        ]

    rows = [make_row(name, clips[clips["class"] == name]) for name in results.info.classes]
    rows.append(make_row("All classes", clips))
    header = ["Class", "Clips", "Clips (%)", "Groups", "Minutes"]
    header += [f"In {split}" for split in splits]
    return ReportTable(header, rows, caption=_format_corpus_caption(results, clips))


def format_data_summary(results: ExperimentResults) -> str:
    """Return a paragraph on the source, size, classes, split and test conditions of the clips."""
    info, clips = results.info, _get_included_clips(results)
    class_counts = clips["class"].value_counts()
    classes = [f"{name} ({class_counts.get(name, 0):,})" for name in info.classes]
    if len(classes) > _MAX_LISTED_CLASSES + 1:
        classes[_MAX_LISTED_CLASSES:] = [f"{len(classes) - _MAX_LISTED_CLASSES} others"]
    return (
        f"{len(clips):,} clips ({clips['seconds'].sum() / 60:,.1f} minutes) in "
        f"{clips['group'].nunique():,} groups, from {_format_source(results)}. "
        f"Classes: {format_list(classes)}. {_format_split(results, clips)} "
        f"Test conditions: {'; '.join(_list_test_conditions(results))}."
    )


def _get_included_clips(results: ExperimentResults) -> pd.DataFrame:
    return results.inventory[results.inventory["clip"] != ""]


def _format_source(results: ExperimentResults) -> str:
    manifest = results.variables["manifest"]
    if isinstance(manifest, str):
        return f"the manifest {Path(manifest).name}"
    if name := manifest.get("public"):
        return f"public recordings ({', '.join(PUBLIC[name].corpora)})"
    return "earmark's generator of synthetic audio"


def _list_test_conditions(results: ExperimentResults) -> list[str]:
    """Return the display name of each kind of condition that has a result."""
    info = results.info
    kinds = {row["condition"].partition("-")[0] for row in results.rows}
    noise_suffix = " (synthetic here)" if info.has_synthetic_noise else ""
    names = {
        "clean": "clean clips",
        "white": f"white noise at {format_snrs(info)}",
        "recorded": f"recorded noise at {format_snrs(info)}{noise_suffix}",
        "soundtrack": render_template("$soundtracks", results),
        **{kind: format_condition_name(kind, info) for kind in ("recordings", "mixed")},
    }
    return [name for kind, name in names.items() if kind in kinds] or ["none"]


def _format_split(results: ExperimentResults, clips: pd.DataFrame) -> str:
    if results.info.is_cross_validated:
        return f"Cross-validated in {clips['fold'].nunique()} folds, by {results.info.split}."
    return "Evaluated on the manifest's test split."


def _format_corpus_caption(results: ExperimentResults, clips: pd.DataFrame) -> str:
    info, caption = results.info, _format_split(results, clips)
    exclusions = [
        f"{count} of the {role}" for role, count in info.excluded_row_counts.items() if count
    ]
    caption += f" Excluded rows: {', '.join(exclusions) or 'none'}."
    if info.duplicate_pair_count:
        caption += (
            f" Pairs of duplicate clips whose groups were merged: {info.duplicate_pair_count}."
        )
    if unusable_count := (clips["problem"] != "").sum():
        caption += f" Included clips without usable audio: {unusable_count}."
    return caption


def build_problems_table(results: ExperimentResults) -> ReportTable:
    """Return the first files of the inventory that are excluded or unusable, with the reasons."""
    problems = results.inventory[results.inventory["problem"] != ""]
    rows = problems.head(_MAX_PROBLEM_ROWS)[["path", "problem"]].to_numpy().tolist()
    return ReportTable(
        ["File", "Problem"],
        rows,
        name="problems",
        title="Excluded and unusable files",
        caption=f"{len(rows)} of {len(problems)} are shown. The inventory lists them all.",
    )


def build_worst_errors_table(misclassified_clips: pd.DataFrame, system_label: str) -> ReportTable:
    """Return the files with the most confident errors, each with its worst clip.

    `misclassified_clips` is the result of `read_misclassified_clips` for the system `system_label`.
    """
    clips_by_file: dict[str, list[dict[str, str]]] = {}
    for clip in sorted(misclassified_clips.to_dict("records"), key=_compute_margin, reverse=True):
        clips_by_file.setdefault(clip["path"], []).append(clip)
    rows: list[list[Cell]] = []
    for path, clips in list(clips_by_file.items())[:_MAX_ERROR_ROWS]:
        clip = clips[0]
        rows.append(
            [
                path,
                f"{clip['start'] or 0} to {clip['end'] or 'the end'}",
                clip["label"],
                clip["predicted"] or "no decision",
                NumericCell(_compute_margin(clip), decimals=2) if clip["predicted"] else "",
                NumericCell.from_count(len(clips)),
            ]
        )
    return ReportTable(
        ["File", "Seconds", "Label", "Prediction", "Margin", "Misclassified clips in the file"],
        rows,
        name="worst-errors",
        title="The most confident errors, by file",
        caption=f"{system_label}, on clean audio: {len(rows)} of the {len(clips_by_file)} files "
        "with an error. The margin is the predicted class's score minus the true class's. "
        "Review these first, because a confident error often indicates an incorrect label.",
    )


def _compute_margin(clip: dict[str, str]) -> float:
    if not clip["predicted"]:
        return -math.inf
    return float(clip[f"score:{clip['predicted']}"]) - float(clip[f"score:{clip['label']}"])
