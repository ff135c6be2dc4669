"""A model that fuses systems, each of which scores windows of several seconds."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from earmark.audio.chunking import MAX_UNSPLIT_SECONDS, WINDOW_SECONDS
from earmark.errors import EarmarkError
from earmark.inference.artifact import SearchPaths, check_dimension
from earmark.inference.base_model import Model
from earmark.inference.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from earmark.inference.fusion_artifact import FusionArtifact
from earmark.inference.fusion_scoring import FusionEnsemble
from earmark.inference.options import InferenceOptions, select_threshold
from earmark.inference.priors import ClassPrior
from earmark.inference.scores import ClipScores, ScoreBuffer, Scorer, VoiceMargin, WindowScores
from earmark.inference.windows import Audio
from earmark.training.task import Pooling, compute_detection_scores, pool_scores

MIN_WINDOW_SECONDS = 1.0
MIN_HOP_SECONDS = 0.5


class FusionModel(Model):
    """The model of a `FusionArtifact`."""

    artifact: FusionArtifact

    def __init__(self, artifact: FusionArtifact, search_paths: SearchPaths) -> None:
        self.artifact, self.card = artifact, artifact.card
        self._ensemble = FusionEnsemble(
            artifact.front_end, artifact.systems, artifact.fusion, search_paths
        )
        for system in artifact.systems:
            feature_dimension = self._ensemble.extractors[system.spec.feature].dimension
            if feature_dimension is not None:
                dimension = system.validate_dimension(len(self.card.classes))
                check_dimension(system.spec.name, dimension, feature_dimension)

    def create_scorer(self, options: InferenceOptions) -> Scorer:
        """Return a scorer for the window, hop and vocals model of `options`."""
        return FusionScorer(self._ensemble, self.card.pooling, options)

    def create_decision_rule(self, options: InferenceOptions) -> DecisionRule:
        """Return a `ThresholdRule` for a detector, and otherwise an `ArgmaxRule`."""
        prior = ClassPrior(self.task, self.card.prior, options.prior)
        if self.task.is_detection:
            [options] = options.split_by_target(self.task.targets)
            threshold = select_threshold(options, prior.values, self.artifact.negative_scores)
            return ThresholdRule(prior, [threshold])
        return ArgmaxRule(
            prior,
            unknown_threshold=self.card.unknown_threshold,
            unvoiced_label=options.vocals.card.classes[0] if options.vocals else "",
        )

    def open_voice_margin(self, audio: Audio, window: float, hop: float) -> VoiceMargin:
        """Compare the score of the same window with the default threshold."""
        threshold = select_threshold(InferenceOptions(), np.array(self.card.prior))
        buffer = ScoreBuffer(
            (block.times, compute_detection_scores(block.log_likelihoods))
            for block in self._ensemble.iter_window_scores(audio, window, hop)
        )

        def get_margin(start: float, end: float) -> float:
            # At different sample rates, the two models' windows start a few samples apart.
            times, scores = buffer.read_interval(start, start)
            return scores[np.abs(times[:, 0] - start).argmin()] - threshold

        return get_margin


class FusionScorer(Scorer):
    """Scores overlapping windows for a scan, and the workflow's chunks for a prediction."""

    has_fixed_window = False
    has_separate_clip_pass = True
    no_voice_note = "nothing sung was found"

    def __init__(
        self, ensemble: FusionEnsemble, pooling: Pooling, options: InferenceOptions
    ) -> None:
        self._ensemble, self._pooling = ensemble, pooling
        self._open_margin = options.vocals.open_voice_margin if options.vocals else None
        self.window = WINDOW_SECONDS if options.window is None else options.window
        _check_seconds("window", self.window, MIN_WINDOW_SECONDS, MAX_UNSPLIT_SECONDS)
        self.hop = self.window / 2 if options.hop is None else options.hop
        _check_seconds("hop", self.hop, MIN_HOP_SECONDS, self.window)

    def iter_scores(self, audio: Audio) -> Iterator[WindowScores]:
        """Yield the scores of overlapping windows."""
        return self._ensemble.iter_window_scores(audio, self.window, self.hop, self._open_margin)

    def score_clip(self, audio: Audio) -> ClipScores:
        """Pool the clip's chunks or, in a cascade, its adjacent windows with voice."""
        if self._open_margin is None:
            return self._pool_windows(self._ensemble.score_chunks(audio))
        window = self.window
        blocks = self._ensemble.iter_window_scores(audio, window, window, self._open_margin)
        return self._pool_windows(WindowScores.from_blocks(blocks))

    def score_all(self, audio: Audio) -> tuple[WindowScores, ClipScores]:
        """Return the scores of overlapping windows, and the same scores pooled."""
        windows = WindowScores.from_blocks(self.iter_scores(audio))
        return windows, self._pool_windows(windows)

    def _pool_windows(self, windows: WindowScores) -> ClipScores:
        if not windows.skip_reason:
            scores = pool_scores(windows.log_likelihoods, self._pooling)
            return ClipScores(scores, float(np.nanmean(windows.familiarity)))
        if windows.is_unvoiced.any():
            return ClipScores(skip_reason=self.no_voice_note, is_unvoiced=True)
        return ClipScores(skip_reason=windows.skip_reason)


def _check_seconds(name: str, value: float, minimum: float, maximum: float) -> None:
    if not isinstance(value, Real) or not minimum <= value <= maximum:
        raise EarmarkError(
            f"The {name} must be from {minimum:g} to {maximum:g} seconds, not {value}."
        )


MODEL = FusionModel
