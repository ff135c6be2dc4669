"""Load stored frames and examples as each target's `DetectorDataset`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.recording_excerpts import get_sampling_weight
from earmark.corpus.targets import ABSENT, PRESENT, get_verdict
from earmark.experiment.annotated_excerpts import (
    LabeledExcerpt,
    iter_labeled_excerpts,
    iter_overlapping_excerpts,
)
from earmark.experiment.job_arguments import KeyedBy
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.stores.examples import read_examples
from earmark.experiment.stores.frames import open_frames
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import WeightsRecord
from earmark.features.embedding import EmbeddingModel, open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample, label_recording

FramePaths = Annotated[dict[str, list[Path]], KeyedBy("role")]
ExamplePaths = Annotated[dict[str, dict[int, Path]], KeyedBy("beds", "label")]


def load_embedding_model(
    feature: FeatureSpec, weights: WeightsRecord, cutoff_hz: int | None = None
) -> EmbeddingModel:
    """Open the embedding model of `feature` with the weights that the workflow fetched."""
    return open_embedding_model(feature, weights.sha256, weights.search_paths, cutoff_hz)


class DetectorData:
    """An experiment's embedded audio, from which each target's dataset is selected.

    Args:
        folds: The clips and their mixing folds.
        frames: The frame embeddings of the labeled clips, the recordings and the background.
        examples: By the `beds` wildcard and then by class index, the mixed examples. Class 0 has
            the negatives that all targets share.
        geometry: The embedding model's frame geometry.
        use_recordings: Whether datasets have the annotated recordings, instead of their rows.

    Attributes:
        clip_examples: Each usable clip and background minute without mixing, by clip index.
    """

    def __init__(
        self,
        folds: MixingFolds,
        frames: RaggedArrayStore,
        examples: Mapping[str, Mapping[int, list[EmbeddedExample]]],
        geometry: FrameGeometry,
        *,
        use_recordings: bool,
    ) -> None:
        self.folds, self.geometry = folds, geometry
        self._frames, self._use_recordings = frames, use_recordings
        self._uses_mixed_files = "files" in examples
        self._reviewed = examples.get("verdicts", {})
        self._examples = {
            label: class_examples
            for kind, examples_by_label in examples.items()
            if kind != "verdicts"
            for label, class_examples in examples_by_label.items()
        }
        self.clip_examples = {
            index: EmbeddedExample(vectors, folds.clip_folds[index], clip.seconds, clip_index=index)
            for index, clip in enumerate(folds.clips)
            if not (use_recordings and folds.is_annotation(index))
            and (vectors := open_frames(frames, clip.id)) is not None
        }

    @classmethod
    def load(
        cls,
        folds: MixingFolds,
        frame_paths: FramePaths,
        example_paths: ExamplePaths,
        geometry: FrameGeometry,
        *,
        use_recordings: bool,
    ) -> "DetectorData":
        """Read the examples, and open the frames of every role but the soundtracks."""
        frames = RaggedArrayStore(
            path for role, paths in frame_paths.items() if role != "soundtracks" for path in paths
        )
        examples = {
            kind: {label: read_examples(path) for label, path in paths.items()}
            for kind, paths in example_paths.items()
        }
        return cls(folds, frames, examples, geometry, use_recordings=use_recordings)

    def build_dataset(self, target: str) -> DetectorDataset:
        """Return all that the detector of `target` may train on."""
        label = 1 + self.folds.targets.index(target)
        is_absent = self.folds.presence[target] == ABSENT
        negatives = self._get_clip_examples(np.flatnonzero(is_absent).tolist()) + self._examples[0]
        if self._uses_mixed_files:
            files = self._examples[label]
            return DetectorDataset(
                weak_positives=[file for file in files if len(file.events)],
                negatives=negatives + [file for file in files if not len(file.events)],
                geometry=self.geometry,
            )
        other_target_mixes = [
            example._replace(events=example.events[:0])
            for other_label in range(1, len(self._examples))
            for example in self._examples[other_label]
            if example.is_mixed and is_absent[example.clip_index]
        ]
        positives, recordings = self._examples[label], []
        if self._use_recordings:
            positives = [
                example
                for example in positives
                if example.is_mixed or not self.folds.is_annotation(example.clip_index)
            ]
            recordings = [example for _, example in self.list_recordings(target)]
        weak_indices = self.folds.list_positives(target, weakly_labeled=True)
        return DetectorDataset(
            positives=positives,
            weak_positives=self._get_clip_examples(weak_indices),
            negatives=negatives + other_target_mixes,
            background=self._label_background(target),
            reviewed=self._reviewed.get(label, ()),
            recordings=recordings,
            geometry=self.geometry,
        )

    def list_recordings(self, target: str) -> list[tuple[LabeledExcerpt, EmbeddedExample]]:
        """Return the usable results of `iter_labeled_excerpts`, each with its labeled frames.

        An example's `clip_index` is that of some clip of its group.
        """
        folds, recordings = self.folds, []
        for excerpt in iter_labeled_excerpts(
            folds.labeled_clips, folds.excerpts, target, folds.targets
        ):
            if example := self.open_excerpt(excerpt.clip):
                intervals = excerpt.events, excerpt.negative_intervals
                recordings.append((excerpt, label_recording(example, self.geometry, *intervals)))
        return recordings

    def open_excerpt(self, excerpt: Clip) -> EmbeddedExample | None:
        """Return the unlabeled frames of `excerpt` of a labeled file, or None if it is unusable."""
        if (vectors := open_frames(self._frames, excerpt.id)) is None:
            return None
        index = self.folds.group_indices[excerpt.group]
        fold = self.folds.clip_folds[index]
        weight = get_sampling_weight(excerpt)
        return EmbeddedExample(vectors, fold, excerpt.seconds, clip_index=index, weight=weight)

    def count_confirmed_positives(self, target: str) -> int:
        """Return the number of right verdicts on `target` that overlap the sampled background."""
        return len({index for index, _, _ in self._find_confirmed_positives(target)})

    def _find_confirmed_positives(self, target: str) -> list[tuple[int, Clip, np.ndarray]]:
        """Return `iter_overlapping_excerpts` of the right verdicts and the background minutes."""
        folds = self.folds
        verdicts = [
            verdict for verdict in folds.verdicts if get_verdict(verdict, target) == PRESENT
        ]
        minutes = [
            folds.clips[index] for index in folds.background_indices if index in self.clip_examples
        ]
        return list(iter_overlapping_excerpts(verdicts, minutes)) if self._reviewed else []

    def _label_background(self, target: str) -> list[EmbeddedExample]:
        """Return the background minutes, with the frames that verdicts confirm as positive."""
        intervals_by_id = defaultdict(list)
        for _, minute, interval in self._find_confirmed_positives(target):
            intervals_by_id[minute.id].append(interval)
        examples = self._get_clip_examples(self.folds.background_indices)
        for index, example in enumerate(examples):
            if intervals := intervals_by_id.get(self.folds.clips[example.clip_index].id):
                events = np.vstack(intervals)
                frames = label_recording(example, self.geometry, events, events[:0]).positive_frames
                examples[index] = example._replace(positive_frames=frames)
        return examples

    def _get_clip_examples(self, indices: Iterable[int]) -> list[EmbeddedExample]:
        return [self.clip_examples[index] for index in indices if index in self.clip_examples]
