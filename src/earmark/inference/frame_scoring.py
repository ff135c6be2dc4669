"""Score frame embeddings for several targets, as event detectors and `ready:sounds` do."""

from collections.abc import Callable, Iterator

import numpy as np

from earmark.inference.blas import limit_blas_threads
from earmark.inference.channel_embeddings import FRAMES_PER_STEP
from earmark.inference.embeddings import (
    EmbeddedRecording,
    Embedder,
    EmbeddingStream,
    GroupVectors,
)
from earmark.inference.scores import ClipScores, Scorer, WindowScores
from earmark.inference.windows import Audio
from earmark.training.detectors.detector import find_deciding_frame, smooth_scores
from earmark.training.task import Task


class FrameScorer(Scorer):
    """A recording's score for a target is its deciding frame's, so `predict` agrees with `scan`.

    A frame with several groups of channels has, for each target, the highest of their scores.

    Args:
        embedder: Computes the frames.
        score_steps: From vectors of shape (steps, `FRAMES_PER_STEP`, dimension) to log-likelihood
            ratios of shape (steps * `FRAMES_PER_STEP`, targets).
        task: Its targets and pooling.
    """

    embedder: Embedder

    def __init__(
        self, embedder: Embedder, score_steps: Callable[[np.ndarray], np.ndarray], task: Task
    ) -> None:
        self.embedder, self._score_steps, self._task = embedder, score_steps, task
        self._geometry = embedder.source.geometry
        self.window, self.hop = self._geometry.window_seconds, self._geometry.hop_seconds

    def iter_scores(self, audio: Audio | EmbeddedRecording) -> Iterator[WindowScores]:
        """Yield the smoothed scores of each batch of frames. The negative class scores 0."""
        if isinstance(audio, EmbeddedRecording):
            return self._iter_smoothed_scores(audio)
        return self._iter_smoothed_scores(EmbeddingStream(self.embedder, audio))

    def score_clip(self, audio: Audio | EmbeddedRecording) -> ClipScores:
        """Return each target's pooled score."""
        if self._task.pooling == "sustained":
            return self.score_all(audio)[1]
        # A running maximum, since there may be hundreds of scores for every frame.
        peaks = np.full(len(self._task.classes), -np.inf)
        for block in self.iter_scores(audio):
            if block.skip_reason:
                return ClipScores(skip_reason=block.skip_reason)
            peaks = np.maximum(peaks, block.log_likelihoods.max(axis=0))
        return ClipScores(peaks)

    def score_all(self, audio: Audio | EmbeddedRecording) -> tuple[WindowScores, ClipScores]:
        """Return the scores of every frame, and each target's pooled score."""
        frames = WindowScores.from_blocks(self.iter_scores(audio))
        if frames.skip_reason:
            return frames, ClipScores(skip_reason=frames.skip_reason)
        peaks = [scores[self.find_peak(scores)] for scores in frames.log_likelihoods.T[1:]]
        return frames, ClipScores(np.array([0.0, *peaks]))

    def find_peak(self, scores: np.ndarray) -> int:
        """Return the index of the deciding frame among one target's `scores` of shape (frames,)."""
        return find_deciding_frame(scores, self._task.pooling, self.hop)

    def _iter_smoothed_scores(
        self, embeddings: EmbeddingStream | EmbeddedRecording
    ) -> Iterator[WindowScores]:
        # Smoothing needs a frame on each side, so the last frame of a batch waits for the next
        # batch, and the one before it is kept as context.
        pending: list[np.ndarray] = []
        first_frame = 0
        for batch in embeddings.iter_batches():
            pending.append(self._score_groups(batch))
            if not embeddings.skip_reason and len(rows := np.concatenate(pending)) > 1:
                stop_frame = first_frame + len(rows) - bool(first_frame) - 1
                times = self._geometry.get_frame_times(stop_frame + 1, np.inf, first_frame)
                yield self._make_block(times[:-1], rows, slice(bool(first_frame), -1))
                pending, first_frame = [rows[-2:]], stop_frame
        if embeddings.skip_reason:
            times = np.array([[0, embeddings.seconds]], float)
            no_scores = np.full((1, len(self._task.classes)), np.nan)
            yield WindowScores.from_scores(times, no_scores, embeddings.skip_reason)
            return
        rows = np.concatenate(pending)
        frame_count = first_frame + len(rows) - bool(first_frame)
        times = self._geometry.get_frame_times(frame_count, embeddings.seconds, first_frame)
        yield self._make_block(times, rows, slice(bool(first_frame), None))

    def _score_groups(self, batch: GroupVectors) -> np.ndarray:
        """Return the result of `_score_vectors` for the best group of each frame and target."""
        rows = self._score_vectors(batch[0])
        for group_rows in map(self._score_vectors, batch[1:]):
            rows = np.where(group_rows[..., :1] > rows[..., :1], group_rows, rows)
        return rows

    def _score_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return each raw score followed by the frame's envelope: (frames, targets, 1 + steps).

        Frames are scored in steps of one size, since a matrix product's bits depend on its shape.
        """
        frame_count, dimension = vectors.shape
        if padding := -frame_count % FRAMES_PER_STEP:
            vectors = np.pad(vectors, ((0, padding), (0, 0)))
        with limit_blas_threads():
            scores = self._score_steps(vectors.reshape(-1, FRAMES_PER_STEP, dimension))
        envelope = vectors[:, None, dimension - self.embedder.model.envelope_size :]
        envelopes = envelope.repeat(scores.shape[1], axis=1)
        return np.concatenate([scores[..., None], envelopes], axis=2)[:frame_count]

    def _make_block(self, times: np.ndarray, rows: np.ndarray, frames: slice) -> WindowScores:
        """Smooth the scores in `rows` from `_score_groups`, and return those of `frames`."""
        scores = np.column_stack([np.zeros(len(times)), smooth_scores(rows[..., 0])[frames]])
        return WindowScores.from_scores(times, scores, envelope=rows[frames, :, 1:].copy())
