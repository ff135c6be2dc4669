"""Loading of every system's scores, and application of the fusions fitted on held-out clips."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from earmark.corpus.clip import Clip
from earmark.experiment.held_out import AlphaChoice, AlphaSearch, FittedFusion
from earmark.experiment.protocol import ScoringMode
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import EvaluationSet, ResultKey, SystemResult
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.scores import SystemScores
from earmark.models.fusion import blend_scores
from earmark.training.fusion import Fusion
from earmark.training.task import pool_scores_by_clip

_Parameters = TypeVar("_Parameters")
_MIN_PRIOR = 1e-12


class ResultCollector:
    """The results of one run's systems and fusions.

    See `earmark.experiment.results.run.evaluate_run` for the constructor's parameters.

    Attributes:
        load_scores: Returns the scores for a system name and a condition or scheme, cached.
        test_clips: The clips that an outer partition scores.
        priors: The class priors of each outer partition's training clips, (partitions, classes).
        held_out_tuning: The `tuned_on` value of a setting that is selected without the test clips.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        folds: FoldAssignment,
        clips: Sequence[Clip],
        soundtracks: Sequence[Clip],
        score_paths: Mapping[str, Mapping[str, Path]],
        fusion_fits: Mapping[str, Sequence[FittedFusion | str]],
    ) -> None:
        self.plan, self.folds, self.clips, self._fusion_fits = plan, folds, clips, fusion_fits
        self.load_scores = cache(lambda system, key: SystemScores.load(score_paths[system][key]))
        self.test_mask = folds.scoring_partitions >= 0
        all_clips = EvaluationSet(clips, folds.labels, folds.scoring_partitions)
        self.test_clips = all_clips.select_clips(self.test_mask)
        self.soundtracks = EvaluationSet(
            soundtracks,
            plan.task.encode_labels(soundtrack.label for soundtrack in soundtracks),
            folds.assign_soundtracks(soundtracks),
        )
        self.priors = np.array([folds.compute_prior(train_mask) for train_mask, _ in folds.outer])
        self.log_priors = np.log(np.maximum(self.priors, _MIN_PRIOR))
        self.held_out_tuning = "other-folds" if folds.cross_validated else "dev"

    def iter_system_results(self) -> Iterator[SystemResult]:
        """Yield the result of each single system under each condition that it is scored on."""
        for name, (*identity, mute_threshold) in self.plan.systems.items():
            key = ResultKey._make([*identity, "clean", self.plan.split, "none"])
            if set_names := self._get_set_names(name, "clips"):
                for condition in self.plan.conditions:
                    scores = self.load_scores(name, condition)
                    yield self._make_clip_result(
                        key._replace(condition=condition), name, set_names, scores, scores.values
                    )
            if set_names := self._get_set_names(name, "soundtracks"):
                scores = self.load_scores(name, "soundtracks")
                soundtrack_scores = pool_scores_by_clip(
                    scores.clip_indices, scores.values, len(self.soundtracks.clips), "mean"
                )
                failure_reason = scores.get_failure_reason()
                yield SystemResult(
                    key._replace(condition=f"soundtrack-mute{mute_threshold:g}"),
                    name,
                    set_names,
                    self.soundtracks,
                    soundtrack_scores,
                    note=failure_reason,
                    is_missing=bool(failure_reason),
                )
            if set_names := self._get_set_names(name, "random-split"):
                yield self.load_scheme_result(
                    key._replace(split="clip"), name, set_names, "random", self.folds.random
                )

    def load_scheme_result(
        self, key: ResultKey, name: str, set_names: tuple[str, ...], scheme: str, masks: np.ndarray
    ) -> SystemResult:
        """Return the system `name`'s result on clean audio under a cross-validation `scheme`.

        `masks` has the scheme's training and test masks, (partitions, 2, clips). Each clip must be
        tested in at most one partition.
        """
        scores = self.load_scores(name, scheme)
        test_masks = masks[:, 1]
        is_scored, is_clean = np.asarray(test_masks.any(axis=0)), ~scores.is_noisy
        all_clips = EvaluationSet(self.clips, self.folds.labels, test_masks.argmax(axis=0))
        clip_scores = self._pool_by_clip(scores.clip_indices[is_clean], scores.values[is_clean])
        failure_reason = scores.get_failure_reason()
        return SystemResult(
            key,
            name,
            set_names,
            all_clips.select_clips(is_scored),
            clip_scores[is_scored],
            note=failure_reason,
            is_missing=bool(failure_reason),
        )

    def iter_alpha_results(self, search: AlphaSearch) -> Iterator[SystemResult]:
        """Yield the SVM-GMM blend with the alphas of `search`: tuned on test, then held out."""
        svm_name, gmm_name = self.plan.alpha_members
        svm = self.plan.systems[svm_name]
        test_choices = (
            [search.tuned_on_test] * len(self.folds.outer) if search.tuned_on_test else []
        )

        def blend_members(choice: AlphaChoice, values: dict[str, np.ndarray]) -> np.ndarray:
            return blend_scores(values[svm_name], values[gmm_name], choice.alpha, choice.scales)

        for tuned_on, choices in (
            ("test", test_choices),
            (self.held_out_tuning, search.per_partition),
        ):
            for condition in self.plan.conditions:
                key = ResultKey(
                    "fusion",
                    "paper",
                    svm.feature,
                    svm.mixtures,
                    condition,
                    self.plan.split,
                    tuned_on,
                )
                if search.failure_reason:
                    yield self.make_missing_result(
                        key, "alpha", self.test_clips, search.failure_reason
                    )
                    continue
                layout, fused_values = self._fuse_by_partition(
                    self.plan.alpha_members, condition, choices, blend_members
                )
                note = "alpha " + format_choices([f"{choice.alpha:g}" for choice in choices])
                yield self._make_clip_result(key, "alpha", ("alpha",), layout, fused_values, note)

    def iter_fusion_results(self) -> Iterator[SystemResult]:
        """Yield the result of each calibrated fusion under each test condition."""
        for name in self.plan.fusions:
            fits, note = self.get_fusion_fits(name)
            fusions = [fit.fusion for fit in fits]
            members = sorted({member for fusion in fusions for member in fusion.members})
            for condition in self.plan.conditions:
                key = self.make_fusion_key(name, condition)
                if not fusions:
                    yield self.make_missing_result(key, name, self.test_clips, note)
                    continue
                layout, fused_values = self._fuse_by_partition(
                    members, condition, fusions, Fusion.compute_log_likelihoods
                )
                scores = self._pool_by_clip(layout.clip_indices, fused_values)[self.test_mask]
                log_prior = self.log_priors[self.test_clips.partitions]
                yield SystemResult(key, name, (name,), self.test_clips, scores, log_prior, note)

    def get_fusion_fits(self, name: str) -> tuple[list[FittedFusion], str]:
        """Return each outer partition's fit of the fusion `name`, and a note listing its members.

        If any partition has no fit, return an empty list and the reason.
        """
        if failure_reasons := [fit for fit in self._fusion_fits[name] if isinstance(fit, str)]:
            return [], failure_reasons[0]
        fits = [fit for fit in self._fusion_fits[name] if isinstance(fit, FittedFusion)]
        return fits, format_choices([" + ".join(fit.fusion.members) for fit in fits])

    def make_fusion_key(self, name: str, condition: str) -> ResultKey:
        """Return the key of the fusion `name` under `condition`."""
        spec, split = self.plan.fusions[name], self.plan.split
        tuned_on = "inner" if self.folds.cross_validated else "dev"
        return ResultKey(spec.system, spec.variant, "several", None, condition, split, tuned_on)

    def make_missing_result(
        self, key: ResultKey, name: str, evaluation_set: EvaluationSet, reason: str
    ) -> SystemResult:
        """Return a result whose scores on `evaluation_set` are all NaN, for `reason`."""
        scores = np.full((len(evaluation_set.clips), len(self.folds.classes)), np.nan)
        return SystemResult(
            key, name, (name,), evaluation_set, scores, note=reason, is_missing=True
        )

    def _fuse_by_partition(
        self,
        members: Sequence[str],
        condition: str,
        partition_parameters: Sequence[_Parameters],
        fuse_values: Callable[[_Parameters, dict[str, np.ndarray]], np.ndarray],
    ) -> tuple[SystemScores, np.ndarray]:
        """Return the first member's scores, whose rows all members share, and the fused values."""
        member_scores = {name: self.load_scores(name, condition) for name in members}
        layout = member_scores[members[0]]
        fused_values = np.empty_like(layout.values)
        for partition, parameters in enumerate(partition_parameters):
            mask = layout.partition_indices == partition
            values = {name: scores.values[mask] for name, scores in member_scores.items()}
            fused_values[mask] = fuse_values(parameters, values)
        return layout, fused_values

    def _make_clip_result(
        self,
        key: ResultKey,
        name: str,
        set_names: tuple[str, ...],
        layout: SystemScores,
        values: np.ndarray,
        note: str = "",
    ) -> SystemResult:
        failure_reason = layout.get_failure_reason()
        return SystemResult(
            key,
            name,
            set_names,
            self.test_clips,
            self._pool_by_clip(layout.clip_indices, values)[self.test_mask],
            note=failure_reason or note,
            is_missing=bool(failure_reason),
        )

    def _pool_by_clip(self, clip_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        clip_count = len(self.folds.clip_ids)
        return pool_scores_by_clip(clip_indices, values, clip_count, self.plan.task.pooling)

    def _get_set_names(self, system: str, mode: ScoringMode) -> tuple[str, ...]:
        return tuple(
            name
            for name, system_set in self.plan.system_sets.items()
            if system_set.scoring_mode == mode and system in system_set.system_names
        )


def format_choices(choices: Sequence[str]) -> str:
    """Join the partitions' `choices` with semicolons, or return one if all are equal."""
    return choices[0] if len(set(choices)) == 1 else "; ".join(choices)
