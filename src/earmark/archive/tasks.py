"""The per-file work of `predict` and `scan`, and the rows that each produces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.archive.file_list import BatchFile, hash_absolute_path
from earmark.archive.formats import (
    CLASS_COLUMN_PREFIXES,
    SEGMENT_COLUMNS,
    TIMESTAMP_WIDTH,
    FileResult,
    ResultFormat,
    ResultRow,
)
from earmark.archive.index.database import IndexFile
from earmark.archive.label_formats import LABEL_SUFFIXES
from earmark.archive.model_task import ModelOptions, ModelTask
from earmark.archive.options import BatchOptions
from earmark.archive.overwriting import check_output
from earmark.errors import EarmarkError
from earmark.inference.embeddings import EmbeddedRecording
from earmark.inference.recordings import InputFile, Recording, open_recording
from earmark.inference.records import Prediction, Scan, Segment
from earmark.messages import escape_control_characters, format_count

_PREDICTION_COLUMNS = ("path", "label", "probability", "score", "note", "error")
_SUMMARY_COLUMNS = (
    *("path", "label", "target", "score", "probability", "start", "end", "ranges"),
    *("flagged_seconds", "seconds", "threshold", "prior", "note", "error"),
)
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


class BatchTask(ModelTask):
    """A task that turns each `BatchFile` into a `FileResult`."""

    command: str
    """The name of the command, which the journal stores."""
    summary = False
    timeline: str | None = None

    def __init__(self, options: ModelOptions, batch_options: BatchOptions) -> None:
        super().__init__(options)
        # The task is copied to every worker, so it keeps neither the paths nor the streams.
        self.format_name = batch_options.format_name
        self.returns_records = batch_options.returns_records
        self._indexes: dict[str, IndexFile] = {}  # by path: those that this process has opened

    def process(self, item: BatchFile, read_ahead: bool) -> FileResult:
        """Score one file. With `read_ahead`, decode it in a second thread."""
        if item.indexed and not item.error:
            if item.index_path not in self._indexes:
                self._indexes[item.index_path] = IndexFile(item.index_path)
            index = self._indexes[item.index_path]
            return self.score_recording(index.open_recording(item.indexed.digest, item.path))
        file = InputFile(item.path, item.error)
        return self.score_recording(open_recording(file, read_ahead=read_ahead))

    def score_recording(self, recording: Recording | EmbeddedRecording) -> FileResult:
        """Score a whole recording."""
        raise NotImplementedError

    def iter_stream_results(self, recording: Recording) -> Iterator[FileResult]:
        """Yield the results for a possibly endless `recording`, each as soon as it is final."""
        yield self.score_recording(recording)

    def get_result_format(self) -> ResultFormat:
        """Return the format and the columns of this task's rows."""
        raise NotImplementedError

    def check_files(self, files: Sequence[BatchFile], overwrite: bool) -> None:
        """Raise `EarmarkError` if the task cannot score `files`, or write its outputs for them."""
        for index_path in dict.fromkeys(file.index_path for file in files if file.indexed):
            source = IndexFile(index_path).source
            try:
                self.predictor.check_embedding_source(source)
            except EarmarkError as error:
                raise EarmarkError(
                    f"{index_path}: {error}. Give the audio files instead{self._get_index_hint()}."
                ) from None

    def get_journal_settings(self, shard: tuple[int, int] | None) -> dict[str, object]:
        """Return the settings that a resumed batch must match. Their keys are stored."""
        predictor = self.predictor
        thresholds = list(predictor.thresholds.values())
        return {
            "command": self.command,
            "model": self.model_hashes,
            "--format": self.format_name,
            "--summary": self.summary,
            "--timeline": self.timeline,
            "--shard": shard,
            "prior": predictor.prior,
            "threshold": thresholds if len(thresholds) > 1 else next(iter(thresholds), None),
            "window or hop": [predictor.window, predictor.hop],
            **({"--channel": predictor.channel} if predictor.channel else {}),
        }

    def _get_index_hint(self) -> str:
        if self.predictor.has_fixed_extents and self.predictor.channel is None:
            return f", or build an index with `earmark index --model {self.options.model}`"
        return ""

    def _get_label_width(self) -> int:
        return max(map(len, self.predictor.labels))


class PredictTask(BatchTask):
    """Label each file."""

    command = "predict"

    def score_recording(self, recording: Recording | EmbeddedRecording) -> FileResult:
        """Return one row with the prediction for `recording`."""
        return self._make_result(self.predictor.predict(recording))

    def make_error_result(self, item: BatchFile, message: str) -> FileResult:
        """Return one row with the error `message`."""
        return self._make_result(Prediction(item.path, error=message))

    def get_result_format(self) -> ResultFormat:
        """Return the format, with a probability, a score and a prior column for each class."""
        class_columns = [
            f"{prefix}:{class_name}"
            for prefix in CLASS_COLUMN_PREFIXES.values()
            for class_name in self.model.card.classes
        ]
        widths = {"label": self._get_label_width(), "probability": 11, "score": 7, "path": 0}
        return ResultFormat(self.format_name, [*_PREDICTION_COLUMNS, *class_columns], widths)

    def _make_result(self, prediction: Prediction) -> FileResult:
        row: ResultRow = {
            "path": prediction.path,
            "label": prediction.label,
            "probability": prediction.probability,
            "score": prediction.score,
            "probabilities": prediction.probabilities,
            "scores": prediction.scores,
            "prior": prediction.prior,
            "note": prediction.note,
            "error": prediction.error,
        }
        record = prediction if self.returns_records else None
        return FileResult([row], failed=prediction.error is not None, record=record)


class ScanTask(BatchTask):
    """Find time ranges in each file. `summary` and `timeline` are those of `earmark.scan`."""

    command = "scan"

    def __init__(
        self,
        options: ModelOptions,
        batch_options: BatchOptions,
        summary: bool,
        timeline: str | None,
    ) -> None:
        super().__init__(options, batch_options)
        self.summary, self.timeline = summary, timeline

    def score_recording(self, recording: Recording | EmbeddedRecording) -> FileResult:
        """Scan a whole recording, and draw its timeline if one was requested."""
        keep_scores = self.returns_records or bool(self.timeline)
        scan = self.predictor.scan(recording, keep_scores=keep_scores)
        if self.timeline and not scan.error:
            from earmark.archive.timeline import draw_timeline  # imports matplotlib

            draw_timeline(scan, _get_timeline_path(self.timeline, str(recording.path)))
        return self._make_result(scan, "; ".join(recording.notes))

    def iter_stream_results(self, recording: Recording) -> Iterator[FileResult]:
        """Yield a row for each segment as it closes, unless the options need the whole scan."""
        if self.summary or self.timeline or self.returns_records:
            yield self.score_recording(recording)
            return
        scan_notes: list[str] = []
        try:
            for segment in self.predictor.iter_segments(recording.audio, scan_notes.append):
                scan = Scan(recording.path, ranges=[segment], prior=self.predictor.prior)
                yield FileResult(_make_segment_rows(scan, "; ".join(recording.notes)))
        except EarmarkError as error:
            yield self._make_result(Scan(recording.path, error=str(error)))
        yield FileResult([], message="; ".join([*scan_notes, *recording.notes]))

    def make_error_result(self, item: BatchFile, message: str) -> FileResult:
        """Return one row with the error `message`."""
        return self._make_result(Scan(item.path, error=message))

    def get_result_format(self) -> ResultFormat:
        """Return the format, with the columns of summary rows or of segment rows."""
        label_width = self._get_label_width()
        widths = {"start": TIMESTAMP_WIDTH, "end": TIMESTAMP_WIDTH, "label": label_width}
        if self.summary:
            widths["target"] = label_width
        widths |= {"score": 7, "probability": 11, "path": 0}
        columns = _SUMMARY_COLUMNS if self.summary else SEGMENT_COLUMNS
        result_format = ResultFormat(self.format_name, columns, widths)
        if embedder := self.predictor.embedder:
            return replace(result_format, max_hz=embedder.source.geometry.sample_rate / 2)
        return result_format

    def check_files(self, files: Sequence[BatchFile], overwrite: bool) -> None:
        """Also check that the timeline path suits `files`."""
        super().check_files(files, overwrite)
        if self.timeline:
            _check_timeline_paths(self.timeline, files, overwrite)

    def _make_result(self, scan: Scan, decoding_note: str = "") -> FileResult:
        failed = scan.error is not None
        record = scan if self.returns_records else None
        if self.summary:
            return FileResult(_make_summary_rows(scan), failed, record=record)
        rows = _make_segment_rows(scan, decoding_note)
        if not rows and scan.peak is None:
            message = f"{scan.label} ({scan.note})"
        elif not rows or self.format_name in LABEL_SUFFIXES:  # no note or error column to write to
            message = str(scan.error) if failed else decoding_note
        else:
            message = ""
        return FileResult(rows, failed, message, record, scan.seconds or 0.0)


def _make_segment_rows(scan: Scan, note: str) -> list[ResultRow]:
    """Return a row for each segment, or one row with the scan's error."""
    base_row = dict.fromkeys(SEGMENT_COLUMNS) | {"path": scan.path, "error": scan.error}
    if scan.error is not None:
        return [base_row]
    return [
        base_row
        | _get_segment_cells(segment)
        | {
            "label": segment.label,
            "peak": segment.peak,
            "prior": scan.prior.get(segment.label),
            "note": note or None,
        }
        for segment in scan.ranges
    ]


def _make_summary_rows(scan: Scan) -> list[ResultRow]:
    """Return a row for each target, by descending peak score, or one row if there is no peak."""
    base_row = dict.fromkeys(_SUMMARY_COLUMNS) | {
        "path": scan.path,
        "label": scan.label,
        "seconds": scan.seconds,
        "threshold": scan.threshold,
        "note": scan.note,
        "error": scan.error,
    }
    rows = []
    for peak in sorted(scan.peaks, key=lambda peak: -(peak.score or 0)):
        segments = [segment for segment in scan.ranges if segment.label == peak.label]
        row = base_row | _get_segment_cells(peak)
        row |= {"target": peak.label, "prior": scan.prior[peak.label], "ranges": len(segments)}
        row["flagged_seconds"] = math.fsum(segment.end - segment.start for segment in segments)
        if len(scan.thresholds) > 1:
            negative_class = next(iter(scan.prior))
            row["label"] = peak.label if segments else negative_class
            row["threshold"] = scan.thresholds[peak.label]
        rows.append(row)
    return rows or [base_row]


def _get_segment_cells(segment: Segment) -> ResultRow:
    return {
        "start": segment.start,
        "end": segment.end,
        "score": segment.score,
        "probability": segment.probability,
    }


def _get_timeline_path(timeline: str, audio_path: str) -> Path:
    if timeline.lower().endswith(_IMAGE_SUFFIXES):
        return Path(timeline)
    # The hash distinguishes files with the same name in different directories.
    stem = escape_control_characters(Path(audio_path).stem)[:40].lstrip(".")
    return Path(timeline, f"{stem}-{hash_absolute_path(audio_path)[:10]}.png")


def _check_timeline_paths(timeline: str, files: Sequence[BatchFile], overwrite: bool) -> None:
    path = Path(timeline)
    if timeline.lower().endswith(_IMAGE_SUFFIXES):
        if len(files) > 1:
            raise EarmarkError(
                f"--timeline must be a directory for {format_count(len(files), 'file')}, "
                f"but {timeline} is a single image."
            )
    elif not path.is_dir() and (path.exists() or path.suffix):
        raise EarmarkError(
            f"--timeline must be a directory or end in one of {', '.join(_IMAGE_SUFFIXES)}, "
            f"got {timeline}."
        )
    for file in files:
        check_output(_get_timeline_path(timeline, file.path), overwrite, [file.path])
