"""The one pipeline of every model: a stream of scores, a decision rule, then segments."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from earmark.errors import EarmarkError
from earmark.inference.blas import limit_blas_threads
from earmark.inference.decision_rules import DecisionRule
from earmark.inference.detector_artifact import EmbeddingSource
from earmark.inference.embeddings import EmbeddedRecording
from earmark.inference.multichannel import select_channels
from earmark.inference.recordings import Recording
from earmark.inference.records import Prediction, Scan, Segment
from earmark.inference.scores import Scorer, WindowScores
from earmark.inference.tagging_rule import TaggingRule
from earmark.inference.tee import TeeAudioSource
from earmark.inference.windows import Audio

_Record = TypeVar("_Record", Prediction, Scan)


class Predictor:
    """A model under options that were validated once. `Model.create_predictor` returns one.

    It keeps no state between calls, so threads can share it, each with its own recordings.

    Attributes:
        prior: The probability of each class.
        thresholds: By target, and empty unless the model is a detector.
        labels: Every label that it can return.
        has_fixed_extents: Whether a threshold only selects segments, and changes no boundary.
        window: The length of a scan's windows, in seconds.
        hop: The seconds between the starts of a scan's windows.
        warnings: Messages about options that have no effect, for the caller to show.
        channel: The only channel that is scored, from 1, or None.
        embedder: What computes its frame embeddings, or None if it has none.
    """

    def __init__(
        self,
        scorer: Scorer,
        rule: DecisionRule,
        warnings: Sequence[str] = (),
        channel: int | None = None,
    ) -> None:
        self._scorer, self._rule, self.warnings, self.channel = scorer, rule, warnings, channel
        self.prior, self.thresholds = rule.prior.by_class, rule.thresholds
        self.has_fixed_extents = rule.has_fixed_extents
        self.embedder = scorer.embedder
        self.labels, self.window, self.hop = rule.labels, scorer.window, scorer.hop

    def predict(self, recording: Recording | EmbeddedRecording) -> Prediction:
        """Label `recording` as a whole. If it cannot be scored, the record has an `error`."""
        try:
            with limit_blas_threads():
                clip = self._scorer.score_clip(self._prepare_input(_get_input(recording)))
        except EarmarkError as error:
            return Prediction(recording.path, error=_format_error(error, recording.path))
        return _append_notes(self._rule.predict(recording.path, clip), recording.notes)

    def scan(self, recording: Recording | EmbeddedRecording, *, keep_scores: bool = True) -> Scan:
        """Find the segments of `recording`. If it cannot be scored, the record has an `error`.

        Without `keep_scores`, a tagger omits `times` and `scores`, which take 30 MB per hour.
        """
        if keep_scores or not isinstance(self._rule, TaggingRule):
            return self._predict_and_scan_once(recording)[1]
        try:
            with limit_blas_threads():
                blocks = self._scorer.iter_scores(self._prepare_input(_get_input(recording)))
                scan = self._rule.scan_blocks(recording.path, blocks)
        except EarmarkError as error:
            return Scan(recording.path, error=_format_error(error, recording.path))
        return _append_notes(scan, recording.notes)

    def predict_and_scan(
        self, recording: Recording, intervals: Sequence[tuple[float, float | None]]
    ) -> Iterator[tuple[Prediction, Scan]]:
        """Yield the results of `predict` and `scan` for each clip, scored once if possible.

        `intervals` has each clip's start and end in seconds, in order of start. An end of None is
        the end of the recording.
        """
        clips = recording.iter_clips(intervals)
        if not self._scorer.has_separate_clip_pass:
            return map(self._predict_and_scan_once, clips)
        # Each pass has its own decoder, so that neither has to seek backwards.
        scans = map(self.scan, recording.iter_clips(intervals))
        return zip(map(self.predict, clips), scans, strict=True)

    def iter_segments(
        self, source: Audio | EmbeddedRecording, on_note: Callable[[str], None]
    ) -> Iterator[Segment]:
        """Yield the segments of a scan: for a stream, each as it closes, in constant memory.

        If no window is scored, `on_note` is called with the reason at the end. Errors are raised.
        """
        blocks = self._scorer.iter_scores(self._prepare_input(source))
        if not isinstance(source, TeeAudioSource):
            # The fixed cost of a block is paid for each target, of which there may be hundreds.
            blocks = iter([WindowScores.from_blocks(blocks)])
        yield from self._rule.iter_segments(self._report_skip_reason(blocks, on_note))

    def check_embedding_source(self, source: EmbeddingSource) -> None:
        """Raise `EarmarkError` unless an `EmbeddedRecording` of `source` can replace audio."""
        if self.embedder is None:
            raise EarmarkError("this model needs audio, since it is not an event detector")
        if self.channel is not None:
            raise EarmarkError("a channel cannot be selected from embeddings, only from audio")
        self.embedder.check_source(source)

    def _predict_and_scan_once(
        self, recording: Recording | EmbeddedRecording
    ) -> tuple[Prediction, Scan]:
        path, notes = recording.path, recording.notes
        try:
            with limit_blas_threads():
                windows, clip = self._scorer.score_all(self._prepare_input(_get_input(recording)))
        except EarmarkError as error:
            message = _format_error(error, path)
            return Prediction(path, error=message), Scan(path, error=message)
        prediction, scan = self._rule.predict(path, clip), self._rule.scan(path, windows, clip)
        return _append_notes(prediction, notes), _append_notes(scan, notes)

    def _prepare_input(self, source: Audio | EmbeddedRecording) -> Any:
        if isinstance(source, EmbeddedRecording):
            self.check_embedding_source(source.source)
            return source
        audio = self._select_channel(source)
        if isinstance(audio, TeeAudioSource) and not self._scorer.is_single_pass:
            return audio.buffer_all()
        return audio

    def _select_channel(self, audio: Audio) -> Audio:
        if self.channel is None:
            return audio
        if isinstance(audio, TeeAudioSource):
            return audio.select_channel(self.channel)
        return select_channels(audio, self.channel)

    def _report_skip_reason(
        self, blocks: Iterable[WindowScores], on_note: Callable[[str], None]
    ) -> Iterator[WindowScores]:
        """Pass `blocks` through, and call `on_note` at the end if none had a score."""
        has_scores = has_unvoiced = False
        skip_reason = None
        for block in blocks:
            skip_reason = block.skip_reason
            has_scores = has_scores or not skip_reason
            has_unvoiced = has_unvoiced or bool(block.is_unvoiced.any())
            yield block
        if skip_reason and not has_scores:
            on_note(self._scorer.no_voice_note if has_unvoiced else skip_reason)


def _get_input(recording: Recording | EmbeddedRecording) -> Audio | EmbeddedRecording:
    return recording.audio if isinstance(recording, Recording) else recording


def _append_notes(record: _Record, notes: Iterable[str]) -> _Record:
    return replace(record, note="; ".join(filter(None, [record.note, *notes])) or None)


def _format_error(error: EarmarkError, path: str | None) -> str:
    return str(error).removeprefix(f"{path}: ")
