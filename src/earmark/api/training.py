"""Train one model: run the workflow for the recommended system, in a work directory."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from earmark.api import work_directory
from earmark.api.chance_level import check_better_than_chance
from earmark.api.experiment_options import ExperimentOptions, PretrainedNames, build_settings
from earmark.api.training_manifests import (
    TrainingManifests,
    classify_manifests,
    get_workflow_manifest,
    has_weakly_labeled_songs,
    infer_targets,
    merge_manifests,
)
from earmark.api.training_steps import StepCallback, get_step
from earmark.api.workflow import LOG_NAME, run_snakemake
from earmark.archive.arguments import check_path, check_paths, check_progress
from earmark.archive.overwriting import check_output
from earmark.archive.workers import resolve_jobs
from earmark.corpus.frequency_range import format_covered_range
from earmark.corpus.lyrics import VOCAL
from earmark.corpus.table import LEGACY_ENCODING_WARNING
from earmark.errors import EarmarkError
from earmark.files import hash_file, read_json, replace_file_atomically
from earmark.inference.artifact import ModelArtifact
from earmark.inference.card import ModelCard
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.inference.model_file import read_model, save_model
from earmark.messages import ProgressCallback, format_count
from earmark.review.saved_verdicts import select_newest_saves

logger = logging.getLogger(__name__)

_MERGED_CLIPS, _MERGED_VERDICTS = "clips.csv", "verdicts.csv"
_VERDICTS_MODEL = "verdicts-model.npz"
_MAX_SHARDS = 32


@dataclass(frozen=True)
class TrainingResult:
    """The model file that `train` wrote, its card, and the directory that a rerun resumes in."""

    path: Path
    card: ModelCard
    work_directory: Path


def train(
    manifests: str | Path | Sequence[str | Path],
    *,
    output: str | Path,
    positive: str | Sequence[str] = (),
    background: str | Path | None = None,
    frequency_range: Sequence[float] | None = None,
    protocol: str | Path | None = None,
    label: str = "label",
    folds: int | None = None,
    mixtures: int | None = None,
    pretrained: PretrainedNames = None,
    skip_bad_files: bool = False,
    keep_shortcuts: bool = False,
    work: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    on_step: StepCallback | None = None,
) -> TrainingResult:
    """Train a model and measure its error on held-out groups, as `earmark train` does.

    The same call resumes an interrupted run, and replaces the model that it wrote before.

    Args:
        manifests: One or more manifests of clips, followed by any manifests of verdicts.
        output: The model file to write.
        positive: The label or labels to detect. The default is those of the verdicts. Without
            either, the labels decide: vocal and instrumental give a detector, others a classifier.
        background: Unlabelled audio from the domain that a detector will scan, or its index.
        frequency_range: The `(low, high)` in Hz that a detector must cover. By default it is
            chosen from the training data.
        protocol: A protocol's name or YAML file. The default follows from the labels.
        label: The manifest column to predict.
        folds: The number of cross-validation folds, 5 by default.
        mixtures: The number of components of each GMM.
        pretrained: "yamnet", Whisper models, or ONNX and TFLite files with their settings, as in
            "model.onnx:rate=16000:window=1". The default depends on the protocol, and `[]`
            selects the cepstral systems only.
        skip_bad_files: Exclude files that cannot be read.
        keep_shortcuts: Do not normalize bandwidth, level or duration between the classes.
        work: The work directory, by default `output` with the suffix `.work` appended.
        force: Replace `output` even if another command wrote it.
        jobs: The number of cores. The default is all.
        progress: Called with the completed and the total number of workflow jobs.
        on_step: Called with the description of each main step as it starts. By default, each step
            is logged once.

    Raises:
        EarmarkError: For invalid input, or if the model is no better than chance. In that case
            the error's `card` has the held-out metrics, and no model is written.
    """
    options = ExperimentOptions.from_keywords(
        positive=positive,
        background=background,
        frequency_range=frequency_range,
        protocol=protocol,
        label=label,
        folds=folds,
        mixtures=mixtures,
        pretrained=pretrained,
        skip_bad_files=skip_bad_files,
        keep_shortcuts=keep_shortcuts,
    )
    jobs = resolve_jobs(jobs)
    progress = check_progress(progress)
    if not (paths := check_paths("manifests", manifests)):
        raise EarmarkError("manifests is empty; expected at least one manifest of clips.")
    check_output(check_path("output", output), True, paths)
    output = Path(output)
    directory = Path(work or f"{output}.work")
    inputs = classify_manifests(select_newest_saves(paths), options)
    options = replace(options, positive=infer_targets(options, inputs))
    experiment = _build_experiment(options, inputs, directory)
    work_directory.check_work_directory(directory)
    model_hashes = work_directory.read_model_hashes(directory, experiment)

    def check_replaceable() -> None:
        check_output(output, force or (output.is_file() and hash_file(output) in model_hashes))

    check_replaceable()
    output.parent.mkdir(parents=True, exist_ok=True)
    if inputs.verdicts and not directory.exists():
        work_directory.copy_sibling_run(directory, experiment)
    work_directory.write_study_config(directory, experiment)
    work_directory.write_model_hashes(directory, model_hashes)
    merge_manifests(inputs.clips, directory / _MERGED_CLIPS, options.label, options)
    merge_manifests(inputs.verdicts, directory / _MERGED_VERDICTS, "label", options)

    logger.info("training in %s; after an interruption, the same command resumes", directory)
    _run_training_workflow(directory, jobs, progress, on_step or cache(logger.info))
    model_path = directory / work_directory.MODEL_PATH
    artifact = read_model(model_path)
    if inputs.has_only_verdicts and isinstance(artifact, DetectorArtifact):
        artifact, model_path = _remove_verdict_metrics(artifact), directory / _VERDICTS_MODEL
        save_model(model_path, artifact)
    card = artifact.card
    _log_frequency_range(artifact)
    check_better_than_chance(card)

    model_hashes.add(hash_file(model_path))
    work_directory.write_model_hashes(directory, model_hashes)
    check_replaceable()  # Another process may have written the output during training.
    with replace_file_atomically(output) as temporary_path:
        shutil.copyfile(model_path, temporary_path)
    return TrainingResult(output, card, directory)


def _build_experiment(
    options: ExperimentOptions, manifests: TrainingManifests, directory: Path
) -> work_directory.ExperimentConfig:
    is_protocol_implied = options.protocol or options.positive or options.requests_whisper
    if not is_protocol_implied and has_weakly_labeled_songs(manifests, options.label):
        logger.info("the rows label whole songs, so event-detection learns where the vocals are")
        options = replace(options, positive=[VOCAL])
    experiment: work_directory.ExperimentConfig = {
        "name": work_directory.EXPERIMENT_NAME,
        "manifest": get_workflow_manifest(manifests.clips, directory / _MERGED_CLIPS),
        **build_settings(options, manifests.labels, "event-detection"),
        "only": ["recommended"],
        "snr_db": [],
    }
    if len(manifests.clips) > 1:
        experiment.pop("label", None)  # The merged manifest has the default column.
    if manifests.verdicts:
        merged_path = directory / _MERGED_VERDICTS
        experiment["verdicts"] = get_workflow_manifest(manifests.verdicts, merged_path)
    if experiment.get("pretrained") and experiment["protocol"] != "event-detection":
        experiment["shards"] = min(os.cpu_count() or 1, _MAX_SHARDS)  # Embedding takes longest.
    return experiment


def _run_training_workflow(
    directory: Path, jobs: int, progress: ProgressCallback, on_step: StepCallback
) -> None:
    def report_rule(rule: str) -> None:
        if step := get_step(rule):
            on_step(step)

    # `earmark compare` reads the metrics.
    targets = [str(work_directory.MODEL_PATH), str(work_directory.METRICS_PATH)]
    config_path, log_path = work_directory.CONFIG_PATH, directory / LOG_NAME
    warnings = run_snakemake(config_path, targets, directory, log_path, jobs, progress, report_rule)
    for warning in dict.fromkeys(warnings):
        if LEGACY_ENCODING_WARNING not in warning:  # Parsing the manifests here has logged that.
            logger.warning(warning)
    _log_inventory_summary(directory / work_directory.INVENTORY_SUMMARY_PATH)


def _remove_verdict_metrics(artifact: DetectorArtifact) -> DetectorArtifact:
    """Keep the metrics of the mixes. Verdicts are no fair sample, and leave events unlabeled."""
    logger.info("verdicts are no test set, so the metrics are of synthetic mixes only")
    measured = artifact.card.measured.items()
    mixed = {name: metrics for name, metrics in measured if name.rpartition(":")[2] == "mixed"}
    return replace(artifact, card=replace(artifact.card, measured=mixed))


def _log_frequency_range(artifact: ModelArtifact) -> None:
    if not isinstance(artifact, DetectorArtifact):
        return
    source = artifact.embedding_source
    if source.feature.origin == "yamnet-dense":
        covered_range = format_covered_range(source.geometry.sample_rate)
        logger.info("the detector covers %s; --frequency-range sets that", covered_range)


def _log_inventory_summary(path: Path) -> None:
    summary = read_json(path)
    if duplicates := summary["copies"]:
        logger.warning(
            "merged the groups of %s of duplicate clips, such as %s and %s",
            format_count(len(duplicates), "pair"),
            *duplicates[0],
        )
    for role, role_summary in summary["roles"].items():
        if excluded := role_summary["left_out"]:
            row_count = format_count(len(excluded), "row")
            logger.warning(
                "excluded %s of the %s; the first is %s: %s", row_count, role, *excluded[0]
            )
