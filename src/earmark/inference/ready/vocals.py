"""`ready:vocals`: label a recording and its frames as sung, spoken or instrumental."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError
from earmark.inference.decision_rules import ArgmaxRule
from earmark.inference.options import InferenceOptions
from earmark.inference.priors import ClassPrior
from earmark.inference.ready.common import ReadyModel
from earmark.inference.ready.voice import (
    CLASSES,
    VoiceChunk,
    iter_frame_scores,
    iter_voice_chunks,
    score_frames,
    score_recording,
)
from earmark.inference.ready.voice_heads import FRAME_SECONDS, VoiceHeads
from earmark.inference.scores import ClipScores, ScoreBuffer, Scorer, VoiceMargin, WindowScores
from earmark.inference.windows import Audio
from earmark.training.task import SUSTAINED_FRACTION, Task

_MIN_RUN_FRAMES = 3
_Frame = tuple[np.ndarray, np.ndarray]
"""A frame's start and end, of shape (2,), and its scores, of shape (classes,)."""


class VocalsModel(ReadyModel):
    """Chooses among `CLASSES`."""

    name = "ready:vocals"
    summary = "Labels a recording as sung, spoken or neither. `scan` returns the timeline."
    can_detect_voice = True

    def __init__(self, classes: Sequence[str], pretrained: Sequence[str | Path]) -> None:
        if classes:
            raise EarmarkError(
                f"{self.name} does not accept `classes`: they are always {', '.join(CLASSES)}."
            )
        super().__init__(pretrained)
        self.heads = VoiceHeads(self.yamnet.weights_path)
        self._set_card(Task("identification", "sustained", CLASSES))

    def create_scorer(self, options: InferenceOptions) -> Scorer:
        """Return the frame scorer. `options` must have no vocals model."""
        if options.vocals is not None:
            raise EarmarkError(f"{self.name} detects voice itself, and does not accept `vocals`.")
        return VocalsScorer(self.heads)

    def create_decision_rule(self, options: InferenceOptions) -> ArgmaxRule:
        """Return a rule under the prior of `options`."""
        prior = ClassPrior(self.task, self.card.prior, options.prior)
        return ArgmaxRule(prior, prefer_segment_peak=True)

    def open_voice_margin(self, audio: Audio, window: float, hop: float) -> VoiceMargin:
        """Return the log odds of voice that `SUSTAINED_FRACTION` of an interval's frames reach."""
        buffer = ScoreBuffer(
            (chunk.times, score_frames(chunk.logits)[:, 1:].max(axis=1))
            for chunk in iter_voice_chunks(self.heads, audio)
        )

        def get_margin(start: float, end: float) -> float:
            times, scores = buffer.read_interval(start, end)
            scores = scores[(times[:, 0] < end) & (times[:, 1] > start) & ~np.isnan(scores)]
            return float(np.quantile(scores, 1 - SUSTAINED_FRACTION)) if len(scores) else np.nan

        return get_margin


class VocalsScorer(Scorer):
    """Scores each frame in the context of the frames around it."""

    window = hop = FRAME_SECONDS

    def __init__(self, heads: VoiceHeads) -> None:
        self._heads = heads

    def iter_scores(self, audio: Audio) -> Iterator[WindowScores]:
        """Yield each frame as a block."""
        return self._iter_frames(iter_voice_chunks(self._heads, audio))

    def score_clip(self, audio: Audio) -> ClipScores:
        """Return the score that each class sustains."""
        return self._pool_chunks(iter_voice_chunks(self._heads, audio))

    def score_all(self, audio: Audio) -> tuple[WindowScores, ClipScores]:
        """Return the scores of every frame, and those of `score_clip`."""
        # Only the logits are needed, and the samples would grow with the recording.
        chunks = [
            chunk._replace(samples=np.empty(0)) for chunk in iter_voice_chunks(self._heads, audio)
        ]
        return WindowScores.from_blocks(self._iter_frames(chunks)), self._pool_chunks(chunks)

    def _pool_chunks(self, chunks: Iterable[VoiceChunk]) -> ClipScores:
        fields = ((chunk.logits, chunk.skip_reason) for chunk in chunks)
        logits, skip_reasons = zip(*fields, strict=True)
        if all(skip_reasons):
            return ClipScores(skip_reason=skip_reasons[0])
        return ClipScores(score_recording(np.concatenate(logits)))

    def _iter_frames(self, chunks: Iterable[VoiceChunk]) -> Iterator[WindowScores]:
        # Only a recording's sole chunk can be too short, so all skipped chunks have one reason.
        skip_reason = None

        def track_skip_reason(chunk: VoiceChunk) -> VoiceChunk:
            nonlocal skip_reason
            skip_reason = chunk.skip_reason or skip_reason
            return chunk

        blocks = iter_frame_scores(map(track_skip_reason, chunks))
        frames = chain.from_iterable(zip(*block, strict=True) for block in blocks)
        for times, scores in suppress_short_runs(frames):
            frame_skip_reason = skip_reason if np.isnan(scores[0]) else None
            yield WindowScores.from_scores(times[None], scores[None], frame_skip_reason)


def suppress_short_runs(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    """Give a run of one best class that is shorter than 3 s the scores of the frame before it.

    Runs of speech or silence, and a run at the start or after silence, are unchanged.
    """
    previous_class, previous_scores = None, np.empty(0)
    for best_class, run in groupby(frames, key=_get_best_class):
        head = list(islice(run, _MIN_RUN_FRAMES))
        is_suppressed = (
            len(head) < _MIN_RUN_FRAMES
            and best_class not in ("speech", None)
            and previous_class is not None
        )
        for times, scores in chain(head, run):
            if not is_suppressed:
                previous_scores = scores
            yield times, previous_scores
        previous_class = best_class


def _get_best_class(frame: _Frame) -> str | None:
    _, scores = frame
    return None if np.isnan(scores[0]) else CLASSES[scores.argmax()]


MODEL = VocalsModel
