"""The validated inputs and outputs of a batch."""

import io
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import IO, Any, Protocol

from earmark.archive.arguments import FilePath, check_path, check_paths
from earmark.archive.formats import infer_format
from earmark.archive.workers import resolve_jobs
from earmark.errors import EarmarkError


class TextWriter(Protocol):
    """The methods that a batch needs from a text stream."""

    def write(self, text: str, /) -> object:
        """Write `text`."""

    def flush(self) -> object:
        """Flush any buffered text."""


class OutputOptions:
    """Where and how rows are written. The constructor raises `EarmarkError` for invalid arguments.

    `formats` are the allowed formats.

    Attributes:
        output_path, output_stream: Where rows are written. If both are None, records are returned.
    """

    def __init__(
        self,
        *,
        output: FilePath | TextWriter | None,
        format_name: str | None,
        formats: Sequence[str],
        force: bool,
    ) -> None:
        self.output_path, self.output_stream = _check_output_target(output)
        self.format_name, self.force = format_name or infer_format(self.output_path, formats), force
        if self.format_name not in formats:
            raise EarmarkError(f"format must be one of {', '.join(formats)}, got {format_name!r}.")
        if format_name is not None and output is None:
            raise EarmarkError("format requires output. Without output, records are returned.")

    @property
    def returns_records(self) -> bool:
        """Whether there is no output, so that records are returned instead."""
        return self.output_path is None and self.output_stream is None


class BatchOptions(OutputOptions):
    """The arguments of `earmark.predict` and `earmark.scan` that do not concern the model.

    Attributes:
        paths: Files and directories. Empty if there is an `audio_stream`.
        audio_stream: The binary file object to score, if any.
    """

    def __init__(
        self,
        *,
        paths: FilePath | Iterable[FilePath] | IO[bytes],
        output: FilePath | TextWriter | None,
        format_name: str | None,
        formats: Sequence[str],
        force: bool,
        resume: bool,
        files_from: FilePath | IO[bytes] | None,
        shard: tuple[int, int] | None,
        jobs: int | None,
    ) -> None:
        super().__init__(output=output, format_name=format_name, formats=formats, force=force)
        self.audio_stream = _get_binary_stream("paths", paths)
        self.paths = check_paths("paths", paths) if self.audio_stream is None else []
        self.files_from = check_files_from(files_from)
        self.resume, self.shard, self.jobs = resume, check_shard(shard), resolve_jobs(jobs)
        if self.audio_stream is not None and (files_from is not None or shard or resume):
            raise EarmarkError("A file object cannot be combined with files_from, shard or resume.")
        if resume and self.output_path is None:
            raise EarmarkError("--resume requires an output file: -o FILE.")

    def get_source_paths(self) -> list[str]:
        """Return the paths of the file list and the audio stream, to protect from overwriting."""
        paths = []
        for source in (self.files_from, self.audio_stream):
            if isinstance(source, str):
                paths.append(source)
            elif source is not None:
                with suppress(AttributeError, OSError, ValueError):  # it has no file descriptor
                    paths.append(f"/dev/fd/{source.fileno()}")
        return paths


def _get_binary_stream(name: str, value: Any) -> IO[bytes] | None:
    """Return `value` if it is a readable file object, and None otherwise."""
    if isinstance(value, io.TextIOBase):
        raise EarmarkError(f'{name} is a text stream. Open the file in binary mode, with "rb".')
    return value if hasattr(value, "read") else None


def _check_output_target(output: Any) -> tuple[str | None, TextWriter | None]:
    """Return `output` as `(path, stream)`, of which at most one is not None."""
    if output is None:
        return None, None
    if isinstance(output, str | os.PathLike):
        return os.fsdecode(output), None
    is_writer = hasattr(output, "write") and hasattr(output, "flush")
    if not is_writer or isinstance(output, io.RawIOBase | io.BufferedIOBase):
        raise EarmarkError(f"output must be a path or a text stream, got {type(output).__name__}.")
    return None, output


def check_files_from(files_from: FilePath | IO[bytes] | None) -> str | IO[bytes] | None:
    """Return the optional list of files as a path or a binary stream."""
    if files_from is None:
        return None
    return _get_binary_stream("files_from", files_from) or check_path("files_from", files_from)


def check_shard(shard: object) -> tuple[int, int] | None:
    """Return the optional `(index, count)`, or raise `EarmarkError`."""
    match shard:
        case None:
            return None
        case (Integral() as index, Integral() as count) if 1 <= int(index) <= int(count):
            return int(index), int(count)
    raise EarmarkError(f"shard must be (index, count) with 1 <= index <= count, got {shard!r}.")
