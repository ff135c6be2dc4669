"""Writing result rows without a journal: to a stream, a file, or a label file per recording."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from earmark.archive.arguments import FilePath
from earmark.archive.file_list import BatchFile
from earmark.archive.formats import FileResult, ResultFormat
from earmark.archive.journal import open_journal
from earmark.archive.label_formats import LABEL_SUFFIXES, LabelFormatter
from earmark.archive.options import OutputOptions
from earmark.archive.overwriting import check_output
from earmark.errors import EarmarkError
from earmark.files import add_path_to_write_errors, write_text
from earmark.messages import format_count

RowWriter = Callable[[BatchFile, FileResult], None]
"""Writes and flushes the rows of one file. Those of an audio stream may come in several calls."""


def has_output_directory(options: OutputOptions, files: Sequence[BatchFile]) -> bool:
    """Return whether the output is a directory, which gets a label file for each of `files`."""
    if options.format_name not in LABEL_SUFFIXES or (output := options.output_path) is None:
        return False
    is_collection = len(files) != 1 or bool(files[0].root)
    is_new_directory = is_collection and not Path(output).suffix and not Path(output).exists()
    return is_new_directory or output.endswith(os.sep) or Path(output).is_dir()


def check_label_output(options: OutputOptions, files: Sequence[BatchFile]) -> None:
    """Raise `EarmarkError` if the format needs a file per recording, and the output is one file."""
    is_single_recording = options.format_name in LABEL_SUFFIXES.keys() - {"raven"}
    if is_single_recording and len(files) > 1 and not has_output_directory(options, files):
        raise EarmarkError(
            f"The format {options.format_name} has one file per recording, so "
            f"{format_count(len(files), 'recording')} need an output directory, as in "
            f"--format {options.format_name} -o labels/."
        )


@contextmanager
def open_row_writer(
    options: OutputOptions,
    result_format: ResultFormat,
    files: Sequence[BatchFile],
    input_paths: Iterable[FilePath | None],
) -> Iterator[RowWriter]:
    """Write the header, and yield the writer for the results of `files`.

    Neither `files` nor `input_paths` are ever replaced.
    """
    if options.returns_records:
        yield lambda file, result: None
        return
    if has_output_directory(options, files):
        yield _create_directory_writer(options, result_format, files)
        return
    is_label_format = result_format.name in LABEL_SUFFIXES
    formatter = LabelFormatter(result_format.name, result_format.max_hz)
    with _open_output(options, [*input_paths, *(file.path for file in files)]) as stream:

        def write_rows(file: BatchFile, result: FileResult) -> None:
            if is_label_format:
                stream.write(formatter.format_rows(result.rows, result.seconds))
            else:
                stream.write(result_format.format_rows(result.rows))
            stream.flush()

        stream.write((formatter if is_label_format else result_format).format_header())
        stream.flush()
        yield write_rows


def _create_directory_writer(
    options: OutputOptions, result_format: ResultFormat, files: Sequence[BatchFile]
) -> RowWriter:
    """Return a writer of one label file per recording, which is empty if that has no range."""
    directory, suffix = Path(str(options.output_path)), LABEL_SUFFIXES[result_format.name]
    label_paths = {
        path: directory / f"{name}{suffix}" for path, name in _get_label_names(files).items()
    }
    for path, label_path in label_paths.items():
        check_output(label_path, options.force, [path])
    directory.mkdir(parents=True, exist_ok=True)

    def write_label_file(file: BatchFile, result: FileResult) -> None:
        if not result.failed:
            formatter = LabelFormatter(result_format.name, result_format.max_hz)
            text = formatter.format_header() + formatter.format_rows(result.rows)
            write_text(label_paths[file.path], text)

    return write_label_file


def _get_label_names(files: Sequence[BatchFile]) -> dict[str, Path]:
    """Map each path to its part below the inputs' directory, with a suffix only if needed."""
    paths = {file.path: Path(os.path.abspath(file.path)) for file in files if not file.error}  # noqa: PTH100
    roots = {os.path.abspath(file.root or Path(file.path).parent) for file in files}  # noqa: PTH100
    common_root = os.path.commonpath(roots) if roots else os.sep
    stem_counts = Counter(str(path.with_suffix("")).casefold() for path in set(paths.values()))
    return {
        key: (path if stem_counts[str(stem).casefold()] > 1 else stem).relative_to(common_root)
        for key, path in paths.items()
        for stem in [path.with_suffix("")]
    }


@contextmanager
def _open_output(options: OutputOptions, input_paths: Iterable[FilePath | None]) -> Iterator[Any]:
    """Yield the output stream, or the output file opened for results that cannot be resumed."""
    if options.output_path is None:
        yield options.output_stream
        return
    check_output(options.output_path, options.force, input_paths)
    path = Path(options.output_path)
    with (
        open_journal(path) as journal,
        add_path_to_write_errors(path),
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        # The journal is only a lock here. An earlier batch's entries would refer to deleted rows.
        os.truncate(journal.path, 0)
        yield file
