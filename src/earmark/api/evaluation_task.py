"""Score the clips of each file of a manifest, and scan its annotated recordings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from earmark.archive.model_task import ModelTask
from earmark.corpus.annotations import is_whole_file
from earmark.corpus.clip import Clip
from earmark.inference.options import InferenceOptions
from earmark.inference.predictor import Predictor
from earmark.inference.recordings import InputFile, open_recording
from earmark.inference.records import Prediction, Scan
from earmark.training.detectors.detector import find_deciding_frame

# Below any score, but finite, as `InferenceOptions` requires.
_CANDIDATE_THRESHOLD = -1e6


class FileClips(NamedTuple):
    """The `clips` of one file, in order of start time.

    Attributes:
        needs_detections: Whether to scan as well as predict.
        is_annotated: Whether to scan the whole file instead of each clip.
    """

    path: str
    clips: Sequence[Clip]
    needs_detections: bool
    is_annotated: bool


class ClipResult(NamedTuple):
    """A labelled clip and the model's output for it.

    Attributes:
        prediction: For a detector, only its `scores` and `error` are valid.
        detections: The `(start, end, score)` rows of each of the model's targets, (n, 3). They are
            those of the whole file if it is annotated, and otherwise relative to the clip's start.
            If the model has fixed extents, they include the candidates below its thresholds.
    """

    clip: Clip
    prediction: Prediction
    detections: Mapping[str, np.ndarray] = {}


class EvaluateTask(ModelTask):
    """Scores the clips of one file. An event detector embeds an annotated file once."""

    def process(self, item: FileClips, read_ahead: bool) -> tuple[list[ClipResult], list[str]]:
        """Return each clip's result, and the decoder's notes on the file."""
        # Reading ahead would decode audio past the last clip of a file that is not scanned whole.
        read_ahead = read_ahead and item.is_annotated
        recording = open_recording(InputFile(item.path), read_ahead=read_ahead)
        intervals = [(clip.start, clip.end) for clip in item.clips]
        predictions = map(self.predictor.predict, recording.iter_clips(intervals))
        if item.is_annotated and not all(map(is_whole_file, item.clips)):
            scan = self._create_scan_predictor().scan(recording)
            if scan.error:
                return self.make_error_result(item, scan.error)
            detections = _group_detections(scan)
            is_frame_model = self.model.create_scorer(InferenceOptions()).embedder is not None
            row_predictions = self._pool_frames(scan, item.clips) if is_frame_model else predictions
            results = [
                ClipResult(clip, prediction, detections)
                for clip, prediction in zip(item.clips, row_predictions, strict=True)
            ]
        elif item.needs_detections:
            outputs = self._create_scan_predictor().predict_and_scan(recording, intervals)
            results = [
                ClipResult(clip, prediction, _group_detections(scan))
                for clip, (prediction, scan) in zip(item.clips, outputs, strict=True)
            ]
        else:
            results = list(map(ClipResult, item.clips, predictions))
        return results, list(recording.notes)

    def make_error_result(
        self, item: FileClips, message: str
    ) -> tuple[list[ClipResult], list[str]]:
        """Return the error `message` as the prediction of each clip."""
        prediction = Prediction(item.path, error=message.removeprefix(f"{item.path}: "))
        return [ClipResult(clip, prediction) for clip in item.clips], []

    def _create_scan_predictor(self) -> Predictor:
        """Return a predictor that finds every candidate, if that changes no event's extent."""
        if not self.predictor.has_fixed_extents:
            return self.predictor
        options = InferenceOptions(threshold=_CANDIDATE_THRESHOLD, channel=self.options.channel)
        return self.model.create_predictor(options)

    def _pool_frames(self, scan: Scan, clips: Sequence[Clip]) -> Iterator[Prediction]:
        """Yield each clip's scores, from the frames of `scan` whose centers lie in it."""
        task, centers = self.model.task, scan.times.mean(axis=1)
        frame_starts = np.ascontiguousarray(scan.times[:, 0])
        for clip in clips:
            first, stop = centers.searchsorted([clip.start, clip.start + clip.seconds])
            if first == stop:  # The clip is shorter than a hop.
                stop = frame_starts.searchsorted(clip.start + clip.seconds / 2, "right")
                first = stop - 1
            frames = scan.scores[first:stop]
            scores = [
                float(column[find_deciding_frame(column, task.pooling, self.predictor.hop)])
                for column in frames.T
            ]
            yield Prediction(scan.path, scores=dict(zip(task.classes, scores, strict=True)))


def _group_detections(scan: Scan) -> dict[str, np.ndarray]:
    rows_by_label = defaultdict(list)
    for segment in scan.ranges:
        rows_by_label[segment.label].append((segment.start, segment.end, segment.score))
    return {label: np.array(rows, float) for label, rows in rows_by_label.items()}
