"""`ready:sounds`: each of YAMNet's AudioSet classes as an event detector."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.inference.detector_artifact import EmbeddingSource
from earmark.inference.embeddings import Embedder
from earmark.inference.frame_scoring import FrameScorer
from earmark.inference.options import InferenceOptions, select_threshold
from earmark.inference.priors import MultiLabelPrior
from earmark.inference.ready.common import ReadyModel, load_measurements, parse_class_lists
from earmark.inference.ready.normalized_yamnet import FEATURE, NormalizedYamnet
from earmark.inference.ready.sound_categories import list_category_members
from earmark.inference.tagging_rule import Category, TaggingRule
from earmark.training.task import Task

OTHER, SILENCE = "other", "Silence"
# YAMNet's logits are too low for a class that was rare in its training, and calibrated for these.
_COMMON_CLASSES = ("Speech", "Music", SILENCE)
# Of YAMNet's logits, between a category and a member that replaces it. Set on ESC-10's first fold.
_MAX_LOGIT_DIFFERENCE = 3.0


class SoundsModel(ReadyModel):
    """Detects all of AudioSet's classes, or those in `classes`."""

    name = "ready:sounds"
    summary = "Detects AudioSet's sounds. `predict` returns the strongest, and `scan` returns all."

    def __init__(self, classes: Sequence[str], pretrained: Sequence[str | Path]) -> None:
        super().__init__(pretrained)
        names = self.audioset_classes
        aliases = [(alias.casefold(), name) for name in names for alias in name.split(", ")]
        alias_counts = Counter(alias for alias, _ in aliases)
        self._class_by_alias = {alias: name for alias, name in aliases if alias_counts[alias] == 1}
        self._class_by_alias |= {name.casefold(): name for name in names}
        spellings = (spelling for name in names for spelling in (name, *name.split(", ")))
        choices = [*filter(self.resolve_class_name, spellings)]
        selected = parse_class_lists(classes, self.resolve_class_name, choices, self.name)
        targets = [*dict.fromkeys(selected)] or names
        self._has_selection = bool(classes)
        self._columns = [*map(names.index, targets)]
        offset = load_measurements()["calibration"]["sounds"]
        self._categories = {
            name: Category(members, _MAX_LOGIT_DIFFERENCE + offset * (name in _COMMON_CLASSES))
            for name, members in list_category_members(names).items()
        }
        self.logit_offsets = offset * ~np.isin(targets, _COMMON_CLASSES)
        self._set_card(Task("detection", "peak", (OTHER, *targets)))
        sha256, weights_path = self.yamnet.get_weights_sha256(), self.yamnet.weights_path
        self._model = NormalizedYamnet(FEATURE, self.yamnet.front_end, sha256, [weights_path])
        source = EmbeddingSource.from_feature(FEATURE, sha256)
        embedder = Embedder(self._model, source, separates_channels=True)
        self._scorer = FrameScorer(embedder, self._score_steps, self.task)

    @property
    def can_detect_voice(self) -> bool:
        """False, since it has no trained threshold for a cascade."""
        return False

    def resolve_class_name(self, label: str) -> str | None:
        """Return the class that `label` is the name of, or a unique comma-separated part of."""
        return self._class_by_alias.get(label.strip().casefold().replace("_", " "))

    def create_scorer(self, options: InferenceOptions) -> FrameScorer:
        """Return the frame scorer, which no option affects."""
        return self._scorer

    def create_decision_rule(self, options: InferenceOptions) -> TaggingRule:
        """Return a rule with each target's own prior and threshold."""
        prior = MultiLabelPrior(self.task, self.card.prior, options.prior)
        target_options = options.split_by_target(self.task.targets, self.resolve_class_name)
        return TaggingRule(
            prior,
            map(select_threshold, target_options, prior.binary_priors),
            self._categories,
            # The pause around a sound must not label the recording.
            fallback_target=SILENCE,
            # In a summary or a timeline, hundreds of absent sounds would hide the detected ones.
            omit_undetected=not self._has_selection,
        )

    def _score_steps(self, steps: np.ndarray) -> np.ndarray:
        logits = np.concatenate(self._model.network.compute_logits(steps))
        return logits[:, self._columns] - self.logit_offsets


MODEL = SoundsModel
