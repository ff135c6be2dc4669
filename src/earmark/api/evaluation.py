"""Measure a model on the clips of a manifest."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.api.evaluation_task import ClipResult, EvaluateTask, FileClips
from earmark.api.prediction_metrics import MAX_LISTED_CLASSES, measure_classifier, measure_detector
from earmark.api.recording_metrics import RecordingEvaluation
from earmark.api.training_overlap import exclude_training_data
from earmark.archive.arguments import check_path, check_progress
from earmark.archive.model_task import ModelOptions
from earmark.archive.workers import resolve_jobs
from earmark.corpus.annotations import AnnotatedRecording, find_annotated_recordings
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.inventory import Inventory, build_inventory
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.errors import EarmarkError, format_suggestion
from earmark.evaluation.intervals import Estimate
from earmark.inference.base_model import Model
from earmark.inference.priors import PriorOption
from earmark.messages import ProgressCallback, format_count
from earmark.training.task import Task
from earmark.validation import validate

logger = logging.getLogger(__name__)

Split = Literal["train", "dev", "test", "all"]


class Metric(NamedTuple):
    """A metric with its 95% interval, whose bounds are NaN if the clips are of one group."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class EvaluationResult:
    """The metrics by their names in `earmark evaluate`, and the size of the evaluation set."""

    metrics: dict[str, Metric]
    clip_count: int
    group_count: int


def evaluate(
    model: str | Path,
    manifest: str | Path,
    *,
    split: Split | None = None,
    positive: str | None = None,
    label: str = "label",
    labeled_time_only: bool = False,
    keep_training_groups: bool = False,
    skip_bad_files: bool = False,
    prior: PriorOption = None,
    channel: int | None = None,
    classes: str | Sequence[str] | None = None,
    pretrained: str | Path | Sequence[str | Path] | None = None,
    feature_files: str | Path | Sequence[str | Path] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> EvaluationResult:
    """Measure a model on labelled clips, as `earmark evaluate` does.

    The model's training recordings, their groups and their re-encoded copies are excluded.
    Intervals resample the manifest's groups. A detector scans each annotated recording whole, and
    its event metrics come first.

    Args:
        model: A model file or a `ready:` name.
        manifest: The labelled clips.
        split: The rows to score. The default is "test" if there are such rows, and else "all".
        positive: The manifest's name for the target of a single-target detector.
        label: The manifest column with the reference labels.
        labeled_time_only: In annotated recordings, score only the time that rows cover. This suits
            a corpus in which not every event is marked.
        keep_training_groups: Score the rows whose group has the name of a training group, for a
            manifest in which the same names mean other sources.
        skip_bad_files: Exclude files that cannot be read.
        prior: As for `Model.predict`.
        channel: The only channel to score, from 1. A file without it is a bad file.
        classes: As for `load_model`.
        pretrained: As for `load_model`.
        feature_files: As for `load_model`.
        jobs: The number of worker processes. The default is one for each core.
        progress: Called with the completed and the total number of files.
    """
    manifest = check_path("manifest", manifest)
    jobs, progress = resolve_jobs(jobs), check_progress(progress)
    if split is not None:
        validate(split, Split, location="split")  # type: ignore[arg-type]
    options = ModelOptions(
        model,
        classes=classes,
        pretrained=pretrained,
        feature_files=feature_files,
        prior=prior,
        channel=channel,
    )
    worker_task = EvaluateTask(options)
    loaded_model, predictor = worker_task.model, worker_task.predictor
    task = _rename_target(loaded_model.task, positive)

    inventory = _read_inventory(manifest, task, label, skip_bad_files, jobs)
    clips = _select_split(inventory.clips, split, manifest)
    if artifact := loaded_model.artifact:
        clips = exclude_training_data(
            clips, inventory, artifact, keep_training_groups=keep_training_groups, jobs=jobs
        )
    clips = [_resolve_labels(clip, loaded_model) for clip in clips]
    _check_labels(task, clips, positive)
    recordings = find_annotated_recordings(clips) if task.is_detection else []
    if labeled_time_only and not recordings:
        logger.warning(
            "--labeled-time-only is ignored: it applies only to a detector on annotated recordings"
        )

    results, issues = _score_clips(worker_task, clips, recordings, jobs, progress)
    if not skip_bad_files or not results:
        raise_for_issues(manifest, issues)
    for issue in issues:
        logger.warning("excluded %s", issue)

    estimates = {}
    if recordings:
        hashes = _find_partly_labeled_hashes(recordings, inventory.clips, labeled_time_only)
        evaluation = RecordingEvaluation(results, recordings, task, hashes)
        estimates = evaluation.measure(predictor.thresholds, predictor.has_fixed_extents)
    if task.is_detection:
        estimates.update(measure_detector(results, task, predictor.thresholds))
    else:
        can_reject = loaded_model.card.unknown_threshold is not None
        estimates.update(measure_classifier(results, task, predictor.prior, can_reject))
    estimates["clips"] = Estimate.from_exact_value(len(results))
    group_count = len({result.clip.group for result in results})
    logger.info(
        "%s in %s; 95%% intervals",
        format_count(len(results), "clip"),
        format_count(group_count, "group"),
    )
    worker_task.log_prior()
    metrics = {name: _make_metric(estimate, group_count) for name, estimate in estimates.items()}
    return EvaluationResult(metrics, len(results), group_count)


def _rename_target(task: Task, positive: str | None) -> Task:
    """Return the model's task, with its target under the manifest's name for it."""
    if positive is None:
        return task
    if len(task.targets) != 1:
        raise EarmarkError(
            "--positive requires a detector of exactly one target, and this model has "
            f"{len(task.targets)}."
        )
    return task.select_target(positive)


def _read_inventory(
    manifest: str | Path, task: Task, label_column: str, skip_bad_files: bool, jobs: int
) -> Inventory:
    inventory = build_inventory(
        manifest,
        label=label_column,
        skip_bad_files=skip_bad_files,
        for_training=False,
        targets=task.targets,
        threads=jobs,
    )
    if skipped_rows := inventory.skipped_rows:
        logger.warning(
            "excluded %s; the first is row %d: %s",
            format_count(len(skipped_rows), "row"),
            skipped_rows[0].line_number,
            skipped_rows[0].reason,
        )
    if not inventory.group_column:
        logger.warning("the manifest has no group column, so the intervals resample files")
    return inventory


def _select_split(clips: list[Clip], split: Split | None, manifest: str | Path) -> list[Clip]:
    if split is None and any(clip.split == "test" for clip in clips):
        split = "test"
        logger.info("scoring the test split only; --split all scores every row")
    selected = [clip for clip in clips if split in (None, "all", clip.split)]
    if not selected:
        raise EarmarkError(f"{manifest} has no row in the split {split!r}.")
    return selected


def _resolve_labels(clip: Clip, model: Model) -> Clip:
    """Return `clip` with each label that is an alias of a class of `model` set to that class."""
    extra_targets = {
        model.resolve_class_name(label) or label: cell for label, cell in clip.extra_targets.items()
    }
    label = model.resolve_class_name(clip.label) or clip.label
    return replace(clip, label=label, extra_targets=extra_targets)


def _find_partly_labeled_hashes(
    recordings: Sequence[AnnotatedRecording], all_clips: Sequence[Clip], labeled_time_only: bool
) -> set[str]:
    """Return the content hashes of the `recordings` whose unlabeled time cannot be scored."""
    if labeled_time_only:
        return {recording.content_hash for recording in recordings}
    # The events of another split would otherwise count as false alarms.
    row_counts = Counter(clip.content_hash for clip in all_clips)
    hashes = {
        recording.content_hash
        for recording in recordings
        if len(recording.rows) < row_counts[recording.content_hash]
    }
    if hashes:
        logger.warning(
            "scoring only the labelled time of %s with rows in several splits",
            format_count(len(hashes), "recording"),
        )
    return hashes


def _check_labels(task: Task, clips: Sequence[Clip], positive: str | None) -> None:
    """Warn of labels that are not the model's classes, and raise if a detector's may be one."""
    labels = {label for clip in clips for label in (clip.label, *clip.extra_targets)}
    negations = (f"not {target}" for target in task.targets)
    model_labels = {normalize_name(name) for name in (*task.classes, *negations)}
    other_labels = ", ".join(
        repr(label) for label in sorted(labels) if normalize_name(label) not in model_labels
    )
    if task.is_detection:
        negative, target, *_ = task.classes
        if not task.encode_labels(labels).any() and (other_labels or positive is not None):
            raise EarmarkError(
                f"No clip has the label {target!r}. {format_suggestion(target, labels)} "
                f"Name the label to detect with --positive, or label every clip {negative!r}."
            )
        if other_labels:
            logger.warning("counted as %r: %s", negative, other_labels)
    elif other_labels:
        class_list = f" ({', '.join(task.classes)})" * (len(task.classes) <= MAX_LISTED_CLASSES)
        logger.warning(
            "not among the model's classes%s, so measured as unseen classes: %s",
            class_list,
            other_labels,
        )


def _score_clips(
    worker_task: EvaluateTask,
    clips: Sequence[Clip],
    recordings: Sequence[AnnotatedRecording],
    jobs: int,
    progress: ProgressCallback,
) -> tuple[list[ClipResult], list[ValidationIssue]]:
    """Return the results in the order of `clips`, and an issue for each clip that failed."""
    annotated_hashes = {recording.content_hash for recording in recordings}
    clips_by_path = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.start):
        if clip.content_hash not in annotated_hashes:
            clips_by_path[clip.path].append(clip)
    files = [
        *(FileClips(item.rows[0].path, item.rows, True, True) for item in recordings),
        *(FileClips(path, rows, bool(recordings), False) for path, rows in clips_by_path.items()),
    ]

    results_by_id, issues = {}, []
    with closing(worker_task.iter_results(files, jobs)) as file_results:
        for completed, (results, notes) in enumerate(file_results, 1):
            for result in results:
                if error := result.prediction.error:
                    message = f"{result.clip.name}: {error}"
                    issues.append(
                        ValidationIssue("unreadable files", result.clip.line_number, message)
                    )
                else:
                    results_by_id[result.clip.id] = result
            if notes:
                logger.warning("%s: %s", results[0].clip.name, "; ".join(notes))
            progress(completed, len(files))
    # Rows with the same audio and other labels share an id.
    scored_clips = (clip for clip in clips if clip.id in results_by_id)
    return [results_by_id[clip.id]._replace(clip=clip) for clip in scored_clips], issues


def _make_metric(estimate: Estimate, group_count: int) -> Metric:
    # Every resample of one group is that group, so its interval would have no width.
    low, high = estimate.compute_interval() if group_count > 1 else (math.nan, math.nan)
    return Metric(float(estimate.value), float(low), float(high))
