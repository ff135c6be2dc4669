"""An event detector: one trained head per target, on shared frame embeddings."""

import numpy as np

from earmark.evaluation.events import HYSTERESIS, MAX_GAP_SECONDS
from earmark.features.embedding import open_embedding_model
from earmark.inference.artifact import SearchPaths, check_dimension
from earmark.inference.base_model import Model
from earmark.inference.decision_rules import ThresholdRule
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.inference.embeddings import Embedder
from earmark.inference.frame_scoring import FrameScorer
from earmark.inference.options import InferenceOptions, select_threshold
from earmark.inference.priors import MultiLabelPrior
from earmark.inference.scores import ScoreBuffer, VoiceMargin
from earmark.inference.windows import Audio


class DetectorModel(Model):
    """The model of a `DetectorArtifact`."""

    artifact: DetectorArtifact

    def __init__(self, artifact: DetectorArtifact, search_paths: SearchPaths) -> None:
        self.artifact, self.card = artifact, artifact.card
        source = artifact.embedding_source
        paths = search_paths.get(source.feature.source, ())
        model = open_embedding_model(source.feature, source.sha256, paths, source.cutoff_hz)
        for target, detector in zip(self.task.targets, artifact.detectors, strict=True):
            check_dimension(f"the head of {target!r}", len(detector.head.linear), model.dimension)
        # A detector without a segmenter is from format 2, whose results must not change.
        embedder = Embedder(model, source, artifact.detectors[0].segmenter is not None)
        self._scorer = FrameScorer(embedder, self._score_steps, self.task)

    def create_scorer(self, options: InferenceOptions) -> FrameScorer:
        """Return the frame scorer, which no option affects."""
        return self._scorer

    def create_decision_rule(self, options: InferenceOptions) -> ThresholdRule:
        """Return a rule with each target's own prior and threshold."""
        detectors = self.artifact.detectors
        prior = MultiLabelPrior(self.task, self.card.prior, options.prior)
        thresholds = [
            select_threshold(
                target_options,
                binary_prior,
                detector.negative_scores,
                detector.get_threshold_for_rate,
            )
            for target_options, binary_prior, detector in zip(
                options.split_by_target(self.task.targets),
                prior.binary_priors,
                detectors,
                strict=True,
            )
        ]
        return ThresholdRule(
            prior,
            thresholds,
            max_gap_seconds=MAX_GAP_SECONDS,
            hysteresis=HYSTERESIS,
            segmenters=[detector.segmenter for detector in detectors if detector.segmenter],
            find_peak=self._scorer.find_peak,
        )

    def open_voice_margin(self, audio: Audio, window: float, hop: float) -> VoiceMargin:
        """Compare the deciding frame of each interval with the stored threshold."""
        blocks = self._scorer.iter_scores(audio)
        buffer = ScoreBuffer((block.times, block.log_likelihoods[:, 1]) for block in blocks)

        def get_margin(start: float, end: float) -> float:
            times, scores = buffer.read_interval(start, end)
            scores = scores[(times[:, 0] <= end) & (times[:, 1] >= start)]
            return scores[self._scorer.find_peak(scores)] - self.artifact.detectors[0].threshold

        return get_margin

    def _score_steps(self, steps: np.ndarray) -> np.ndarray:
        heads = (detector.head for detector in self.artifact.detectors)
        return np.column_stack([head.compute_scores(steps).ravel() for head in heads])


MODEL = DetectorModel
