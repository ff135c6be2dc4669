"""Comparison of two studies' errors on their common clips, with paired intervals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from earmark.corpus.checks import merge_groups
from earmark.errors import EarmarkError
from earmark.evaluation.intervals import Bootstrap, Estimate, average_over_seeds
from earmark.experiment.results.comparisons import get_verdict
from earmark.experiment.results.result import RESULT_KEY_COLUMNS
from earmark.experiment.results.seeds import get_run_name
from earmark.report.storage import read_columns

_KEY_COLUMNS = list(RESULT_KEY_COLUMNS)
_MIXTURES_INDEX = _KEY_COLUMNS.index("mixtures")
_KeyCells = tuple[str, ...]
_BETTER_STUDY = {"holds": "b", "does not hold": "a", "undecided": "undecided"}


class PairedErrors(NamedTuple):
    """One system's error in percent in both studies, on the same clips and resamples."""

    experiment: str
    name: str  # not unique: a selection has one result for each value of its `per` columns
    key_cells: _KeyCells  # in the order of `RESULT_KEY_COLUMNS`
    metric: str
    clip_count: int
    first: Estimate
    second: Estimate

    def to_record(self) -> dict[str, object]:
        """Return the row of `earmark compare`, in which `a` is the first study, unrounded."""
        difference = self.second - self.first
        low, high = difference.compute_interval()
        return {
            "experiment": self.experiment,
            "name": self.name,
            **dict(zip(_KEY_COLUMNS, self.key_cells, strict=True)),
            "metric": self.metric,
            "clips": self.clip_count,
            "a": self.first.value,
            "b": self.second.value,
            "difference": difference.value,
            "low": low,
            "high": high,
            "better": _BETTER_STUDY[get_verdict(difference)],
        }


@dataclass
class StudyComparison:
    """The paired errors, and the number of items of each kind that could not be paired."""

    rows: list[PairedErrors] = field(default_factory=list)
    skipped_counts: Counter[str] = field(default_factory=Counter)  # keys are plural noun phrases


class _ExperimentScores:
    """The per-clip scores of one study's experiment.

    Attributes:
        metric_names: The error metrics that metrics.csv has for each result.
        runs: For each result, the scores of each seed's run, indexed by clip id.
        clip_ids: The id of each clip, by its file's hash and its start and end times.
    """

    def __init__(self, study_directory: Path, name: str, metrics: pd.DataFrame) -> None:
        self.name = name
        errors = metrics[(metrics["experiment"] == name) & metrics["metric"].isin(["eer", "aer"])]
        self.metric_names = {
            key: [*rows["metric"]] for key, rows in errors.groupby(_KEY_COLUMNS, observed=True)
        }
        max_seeds = pd.to_numeric(errors.get("seeds", pd.Series([1])).astype(object)).max()
        run_count = int(max_seeds) if max_seeds > 1 else 1
        text_columns = ["name", *_KEY_COLUMNS, "clip", "group", "label", "predicted"]
        self.runs: dict[_KeyCells, list[pd.DataFrame]] = {}
        for run_number in range(1, run_count + 1):
            scores_path = study_directory / "scores" / f"{get_run_name(name, run_number)}.csv"
            scores = read_columns(scores_path, ["score"], text_columns)
            for key, rows in scores.groupby(_KEY_COLUMNS, observed=True):
                self.runs.setdefault(key, []).append(rows.set_index(rows["clip"].astype(object)))
        # In a detection task, the first class is the negative class.
        header = pd.read_csv(scores_path, nrows=0)
        first_score_column = next(column for column in header if column.startswith("score:"))
        self.negative_class = first_score_column.removeprefix("score:")
        content_columns = ["sha256", "start", "end"]
        inventory_path = study_directory / "inventory" / f"{name}.csv"
        inventory = read_columns(inventory_path, [], ["clip", *content_columns])
        content_keys = inventory[content_columns].itertuples(index=False)
        self.clip_ids = dict(zip(content_keys, inventory["clip"], strict=True))

    def estimate_error(
        self, key: _KeyCells, metric: str, clip_ids: pd.Index, bootstrap: Bootstrap
    ) -> Estimate:
        """Return `metric` in percent on `clip_ids`, averaged over the runs that scored them all."""
        estimates = []
        for run in self.runs[key]:
            if not clip_ids.isin(run.index).all():
                continue
            clips = run.loc[clip_ids]
            labels = clips["label"].to_numpy(object)
            if metric == "aer":
                is_error = labels != clips["predicted"].to_numpy(object)
                estimates.append(bootstrap.estimate_mean(is_error))
            else:
                scores = clips["score"].fillna(-np.inf)
                estimates.append(bootstrap.estimate_eer(labels != self.negative_class, scores))
        return 100 * average_over_seeds(estimates)


def compare_studies(first_directory: Path, second_directory: Path) -> StudyComparison:
    """Compare the studies whose results are in `first_directory` and `second_directory`.

    Experiments are paired by name, unless each study has exactly one.

    Raises:
        EarmarkError: If the studies have no experiment, or no system and clips, in common.
    """
    first_metrics = read_columns(first_directory / "metrics.csv", [])
    second_metrics = read_columns(second_directory / "metrics.csv", [])
    first_names = list(first_metrics["experiment"].unique())
    second_names = list(second_metrics["experiment"].unique())
    name_pairs = [(name, name) for name in first_names if name in second_names]
    if len(first_names) == len(second_names) == 1:
        name_pairs = [(first_names[0], second_names[0])]
    if not name_pairs:
        raise EarmarkError(
            f"No experiment has the same name in both studies: {first_directory} has "
            f"{', '.join(first_names)}, and {second_directory} has {', '.join(second_names)}."
        )
    comparison = StudyComparison()
    unpaired_count = len(first_names) + len(second_names) - 2 * len(name_pairs)
    comparison.skipped_counts["experiments in only one study"] = unpaired_count
    for first_name, second_name in name_pairs:
        first = _ExperimentScores(first_directory, first_name, first_metrics)
        second = _ExperimentScores(second_directory, second_name, second_metrics)
        comparison.rows += _iter_paired_errors(first, second, comparison.skipped_counts)
    if not comparison.rows:
        raise EarmarkError(
            f"No system scored the same clips, with the same labels, in both {first_directory} "
            f"and {second_directory}."
        )
    return comparison


def _iter_paired_errors(
    first: _ExperimentScores, second: _ExperimentScores, skipped_counts: Counter[str]
) -> Iterator[PairedErrors]:
    """Yield the errors of the results in both experiments, and add the rest to `skipped_counts`."""
    key_pairs = _match_results(set(first.runs), set(second.runs))
    unpaired_count = len(first.runs) + len(second.runs) - 2 * len(key_pairs)
    skipped_counts["results in only one study"] += unpaired_count
    # A clip is identified by its file's hash and its times, because ids differ between releases.
    id_mapping = {
        second.clip_ids[content_key]: first.clip_ids[content_key]
        for content_key in first.clip_ids.keys() & second.clip_ids.keys()
    }
    for runs in second.runs.values():
        runs[:] = (run.rename(index=id_mapping) for run in runs)

    experiment = _join_distinct(first.name, second.name)
    unpaired_ids: set[str] = set()
    relabeled_ids: set[str] = set()
    for first_key, metric_names in first.metric_names.items():
        if not (second_key := key_pairs.get(first_key)):
            continue
        first_run, second_run = first.runs[first_key][0], second.runs[second_key][0]
        unpaired_ids.update(first_run.index.symmetric_difference(second_run.index))
        common_ids = first_run.index.intersection(second_run.index)
        first_labels = first_run["label"][common_ids].to_numpy(object)
        has_same_label = first_labels == second_run["label"][common_ids].to_numpy(object)
        relabeled_ids.update(common_ids[~has_same_label])
        clip_ids = common_ids[has_same_label]
        if first_run["label"][clip_ids].nunique() < 2:
            skipped_counts["results whose common clips have fewer than two classes"] += 1
            continue
        bootstrap = _create_joint_bootstrap(
            first_run["group"][clip_ids], second_run["group"][clip_ids]
        )
        name = _join_distinct(first_run["name"].iloc[0], second_run["name"].iloc[0])
        key_cells = tuple(map(_join_distinct, first_key, second_key))
        for metric in metric_names:
            if metric in second.metric_names.get(second_key, ()):
                yield PairedErrors(
                    experiment,
                    name,
                    key_cells,
                    metric,
                    len(clip_ids),
                    first.estimate_error(first_key, metric, clip_ids, bootstrap),
                    second.estimate_error(second_key, metric, clip_ids, bootstrap),
                )
    skipped_counts["clips in only one study"] += len(unpaired_ids)
    skipped_counts["relabelled clips"] += len(relabeled_ids)


def _join_distinct(first: str, second: str) -> str:
    return first if first == second else f"{first} / {second}"


def _create_joint_bootstrap(first_groups: pd.Series, second_groups: pd.Series) -> Bootstrap:
    """Return a bootstrap that resamples clips together if they share a group in either study."""
    group_pairs = [
        (f"a{first_group}", f"b{second_group}")
        for first_group, second_group in zip(first_groups, second_groups, strict=True)
    ]
    merged_names = merge_groups(group_pairs)
    return Bootstrap.from_group_names(merged_names[group] for group, _ in group_pairs)


def _match_results(
    first_keys: set[_KeyCells], second_keys: set[_KeyCells]
) -> dict[_KeyCells, _KeyCells]:
    """Pair equal keys, and then keys that differ only in the mixture count, if unambiguous."""

    def index_without_mixtures(keys: set[_KeyCells]) -> dict[_KeyCells, _KeyCells]:
        short_keys = {key: key[:_MIXTURES_INDEX] + key[_MIXTURES_INDEX + 1 :] for key in keys}
        counts = Counter(short_keys.values())
        return {short_key: key for key, short_key in short_keys.items() if counts[short_key] == 1}

    first_index = index_without_mixtures(first_keys - second_keys)
    second_index = index_without_mixtures(second_keys - first_keys)
    exact_pairs = {key: key for key in first_keys & second_keys}
    return exact_pairs | {
        first_index[short_key]: second_index[short_key]
        for short_key in first_index.keys() & second_index
    }
