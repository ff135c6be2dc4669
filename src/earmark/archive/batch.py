"""Running a task over a batch of files or an audio stream, and writing rows incrementally."""

import logging
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, TypeVar

from earmark.archive.arguments import FilePath, check_progress
from earmark.archive.file_list import BatchFile, is_in_shard, list_input_files
from earmark.archive.formats import (
    CLASS_COLUMN_PREFIXES,
    FORMATS,
    STREAM_PATH,
    FileResult,
    ResultFormat,
)
from earmark.archive.journal import (
    JournalEntry,
    get_file_signature,
    hash_content,
    open_journal,
    resolve_parent,
)
from earmark.archive.options import BatchOptions
from earmark.archive.output import (
    RowWriter,
    check_label_output,
    has_output_directory,
    open_row_writer,
)
from earmark.archive.overwriting import check_output
from earmark.archive.results_file import hash_row
from earmark.archive.resuming import prepare_results
from earmark.archive.tasks import BatchTask
from earmark.archive.workers import iter_results
from earmark.errors import EarmarkError
from earmark.inference.recordings import open_file_object
from earmark.inference.records import Prediction, Scan
from earmark.messages import (
    ProgressCallback,
    escape_control_characters,
    format_count,
)

logger = logging.getLogger(__name__)

_Record = TypeVar("_Record", Prediction, Scan)


@dataclass(frozen=True)
class BatchResult(Generic[_Record]):
    """The return value of `earmark.predict` and `earmark.scan`.

    Attributes:
        file_count: The number of input files, after sharding.
        failed_count: How many of them could not be scored, in this run or in a resumed one.
        resumed_count: How many of them were skipped because the output had their results.
        records: One record per file, in input order. Empty if rows were written to an output.
    """

    file_count: int
    failed_count: int
    resumed_count: int = 0
    records: list[_Record] = field(default_factory=list, repr=False)


def run_batch(
    task: BatchTask, options: BatchOptions, progress: ProgressCallback | None
) -> BatchResult[Any]:
    """Score the inputs in `options`, and write their rows or return their records.

    `progress` is called with `(0, total)` before the first file is read, and after each file.
    """
    progress = check_progress(progress)
    overwrite = options.force or options.resume
    if options.audio_stream is not None:
        task.check_files([BatchFile(STREAM_PATH)], overwrite)
        return _score_stream(task, options.audio_stream, options, progress)

    files = list_input_files(options.paths, options.files_from)
    result_format, files = _add_table_columns(task.get_result_format(), files)
    files = [file for file in files if is_in_shard(file.path, options.shard)]
    task.check_files(files, overwrite)
    check_label_output(options, files)
    # Rows that are numbered, or spread over many files, cannot be replaced one file at a time.
    is_resumable = options.format_name in (*FORMATS, "audacity")
    if options.output_path and is_resumable and not has_output_directory(options, files):
        result = _score_files_with_journal(task, files, result_format, options, progress)
    elif options.resume:
        raise EarmarkError(
            f"--resume requires one of the formats {', '.join(FORMATS)}, not {options.format_name}."
        )
    else:
        result = _score_files(task, files, result_format, options, progress)
    if result.failed_count:
        total = format_count(result.file_count, "file")
        logger.warning("%s of %s could not be scored", f"{result.failed_count:,}", total)
    return result


def _add_table_columns(
    result_format: ResultFormat, files: list[BatchFile]
) -> tuple[ResultFormat, list[BatchFile]]:
    """Append the columns of a `--files-from` table. One with a result's name gets a prefix."""
    taken_names = {name.lower() for name in (*result_format.columns, *CLASS_COLUMN_PREFIXES)}
    columns = next((file.cells for file in files if file.cells), {})
    names = [f"input:{name}" if name.lower() in taken_names else name for name in columns]
    files = [
        file._replace(cells=dict(zip(names, file.cells.values(), strict=True)))
        if file.cells
        else file
        for file in files
    ]
    return replace(result_format, columns=[*result_format.columns, *names]), files


def _add_table_cells(file: BatchFile, result: FileResult) -> FileResult:
    if not file.cells:
        return result
    return result._replace(rows=[{**row, **file.cells} for row in result.rows])


def _score_files(
    task: BatchTask,
    files: Sequence[BatchFile],
    result_format: ResultFormat,
    options: BatchOptions,
    progress: ProgressCallback,
) -> BatchResult[Any]:
    """Score `files`, and write their rows to the output stream or return their records."""
    sort_by_score = task.summary and task.format_name == "table"
    failed_count = 0
    deferred_results, records = [], []
    with (
        _open_row_writer(task, files, result_format, options) as write_rows,
        closing(task.iter_results(files, options.jobs)) as results,
    ):
        progress(0, len(files))
        for completed, (file, result) in enumerate(zip(files, results, strict=True), 1):
            _log_file_message(file.path, result)
            failed_count += result.failed
            if options.returns_records:
                records.append(result.record)
            elif sort_by_score:
                deferred_results.append((file, result))
            else:
                write_rows(file, _add_table_cells(file, result))
            progress(completed, len(files))
        for file, result in sorted(deferred_results, key=lambda pair: -_get_peak_score(pair[1])):
            write_rows(file, result)
    return BatchResult(len(files), failed_count, records=records)


def _score_stream(
    task: BatchTask, stream: IO[bytes], options: BatchOptions, progress: ProgressCallback
) -> BatchResult[Any]:
    """Score one audio stream, and write each row as soon as it is final."""
    failed = False
    records: list[Any] = []
    file = BatchFile(STREAM_PATH)
    if has_output_directory(options, [file]):
        raise EarmarkError(
            f"The output for an audio stream must be a file, got {options.output_path}."
        )
    with _open_row_writer(task, [file], task.get_result_format(), options) as write_rows:
        progress(0, 1)
        for result in task.iter_stream_results(open_file_object(stream, STREAM_PATH)):
            write_rows(file, result)
            _log_file_message("input stream", result)
            failed |= result.failed
            if options.returns_records:
                records.append(result.record)
        progress(1, 1)
    return BatchResult(1, int(failed), records=records)


def _score_files_with_journal(
    task: BatchTask,
    files: Sequence[BatchFile],
    result_format: ResultFormat,
    options: BatchOptions,
    progress: ProgressCallback,
) -> BatchResult[Any]:
    """Score the `files` that have no current rows in `output`, and append their rows to it."""
    output, paths = str(options.output_path), [file.path for file in files]
    check_output(
        output,
        options.force or options.resume,
        chain(_get_input_paths(task, files, options), paths),
        hint=" to replace it or --resume to continue it",
    )
    settings = task.get_journal_settings(options.shard)
    with open_journal(Path(output)) as journal:
        result_format, entries = prepare_results(
            journal, settings, result_format, paths, options.resume
        )
        failed_count = sum(entry.failed for entry in entries if entry)
        pending_files = [file for file, entry in zip(files, entries, strict=True) if not entry]
        del entries  # not needed while scoring, and large for a long batch
        if resumed_count := len(files) - len(pending_files):
            completed_text = format_count(resumed_count, "file")
            logger.info(
                "resuming after %s, %s remaining", completed_text, f"{len(pending_files):,}"
            )
        progress(0, len(pending_files))
        with closing(iter_results(HashingTask(task), pending_files, options.jobs)) as results:
            for completed, (file, hashed) in enumerate(zip(pending_files, results, strict=True), 1):
                result, signature, digest = hashed
                _log_file_message(file.path, result)
                failed_count += result.failed
                rows = _add_table_cells(file, result).rows
                lines = [result_format.format_rows([row]) for row in rows]
                entry = JournalEntry(
                    path=file.path,
                    resolved_path=resolve_parent(file.path),
                    signature=signature,
                    digest=digest,
                    failed=result.failed,
                    row_hashes=[hash_row(line) for line in lines if line],
                )
                journal.append_entry(entry, "".join(lines))
                progress(completed, len(pending_files))
    return BatchResult(len(files), failed_count, resumed_count)


def _open_row_writer(
    task: BatchTask, files: Sequence[BatchFile], result_format: ResultFormat, options: BatchOptions
) -> AbstractContextManager[RowWriter]:
    if result_format.name == "table":  # the other formats have a prior column
        task.log_prior()
    return open_row_writer(options, result_format, files, _get_input_paths(task, files, options))


def _get_input_paths(
    task: BatchTask, files: Sequence[BatchFile], options: BatchOptions
) -> list[FilePath | None]:
    """Return the files besides the audio that an output must not replace."""
    index_paths = {file.index_path for file in files}
    return [*task.options.get_input_paths(), *options.get_source_paths(), *index_paths]


def _log_file_message(name: str, result: FileResult) -> None:
    if result.message:
        logger.warning("%s: %s", escape_control_characters(name), result.message)


def _get_peak_score(result: FileResult) -> float:
    score = result.rows[0]["score"]
    return score if isinstance(score, float) else -math.inf


class HashingTask(NamedTuple):
    """A task wrapper whose results are `(result, stat signature, content digest)`."""

    task: BatchTask

    def prepare(self) -> None:
        """Prepare the wrapped task."""
        self.task.prepare()

    def process(self, item: BatchFile, read_ahead: bool) -> tuple[FileResult, list[int], str]:
        """Score and hash one file. The digest is empty if the file changed in the meantime."""
        if item.indexed:
            return self.task.process(item, read_ahead), item.indexed.signature, item.indexed.digest
        signature = get_file_signature(item.path)
        result = self.task.process(item, read_ahead)
        digest = hash_content(item.path) if signature else ""
        return result, signature, digest if get_file_signature(item.path) == signature else ""

    def make_error_result(self, item: BatchFile, message: str) -> tuple[FileResult, list[int], str]:
        """Return an error without a signature, so that a resumed batch retries the file.

        The cause may be transient, such as insufficient memory or disk space.
        """
        return self.task.make_error_result(item, message), [], ""
