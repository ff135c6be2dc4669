"""The stage of the rule `evaluate_run`."""

from pathlib import Path
from typing import Annotated

from earmark.experiment.annotated_excerpts import iter_overlapping_excerpts
from earmark.experiment.held_out import AlphaSearch, FittedFusion
from earmark.experiment.job_arguments import KeyedBy, PathsByName
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.run import evaluate_run
from earmark.experiment.results.writers import write_curves, write_inventory, write_scores
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.packed import write_packed
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import read_record
from earmark.experiment.stores.summary import InventorySummary


def run(
    *,
    measurements: Path,
    curves: Path,
    clip_scores: Path,
    clip_table: Path,
    listing: Path,
    summary: Path,
    composed_listing: Path | None,
    folds: Path,
    audio: list[Path],
    frames: list[Path],
    condition_scores: Annotated[dict[str, dict[str, Path]], KeyedBy("system", "condition")],
    scheme_scores: Annotated[dict[str, dict[str, Path]], KeyedBy("system", "scheme")],
    fusions: PathsByName,
    alpha_search: Path | None,
    window_scores: Annotated[dict[str, list[Path]], KeyedBy("name")],
    recording_window_scores: PathsByName,
    detector_scores: PathsByName,
    plan: EvaluationPlan,
) -> None:
    """Write one run's measurements, curves, per-clip scores and table of clips."""
    clips, assignment = read_listing(listing, "clips"), FoldAssignment.load(folds)
    excerpts = read_listing(listing, "recordings")
    evaluation = evaluate_run(
        plan=plan,
        folds=assignment,
        clips=clips,
        soundtracks=read_listing(composed_listing or listing, "soundtracks"),
        excerpts=excerpts,
        score_paths={
            system: condition_scores.get(system, {}) | scheme_scores.get(system, {})
            for system in plan.systems
        },
        fusion_fits={
            name: read_record(path, list[FittedFusion | str]) for name, path in fusions.items()
        },
        alpha_search=read_record(alpha_search, AlphaSearch) if alpha_search else None,
        scan_paths=window_scores,
        recording_scan_paths=recording_window_scores,
        detector_score_paths=detector_scores,
    )
    write_packed(measurements, evaluation.measurements)
    write_curves(curves, evaluation.curve_points)
    write_scores(clip_scores, evaluation.results, assignment, plan.task)
    skip_reasons = RaggedArrayStore([*frames, *audio]).skip_reasons
    skipped_excerpts = [excerpt for excerpt in excerpts if excerpt.id in skip_reasons]
    for index, excerpt, _ in iter_overlapping_excerpts(clips, skipped_excerpts):
        skip_reasons[clips[index].id] = skip_reasons[excerpt.id]
    roles = read_record(summary, InventorySummary).roles.values()
    skipped_rows = [row for role in roles for row in role.skipped_rows]
    write_inventory(clip_table, clips, assignment, skip_reasons, skipped_rows)
