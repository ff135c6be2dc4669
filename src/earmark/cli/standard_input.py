"""Standard input as the audio source of `predict` and `scan`."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from earmark.errors import EarmarkError
from earmark.messages import ProgressCallback


def open_audio_stdin(options: Namespace) -> BinaryIO:
    """Return standard input as a binary stream, after checking that the options allow it."""
    if len(options.paths) > 1 or options.files_from or options.shard or options.resume:
        raise EarmarkError(
            "Standard input (-) cannot be combined with other paths, --files-from, --shard or "
            "--resume. For a file named '-', write ./-."
        )
    if sys.stdin is None or sys.stdin.isatty():
        raise EarmarkError(
            "The path - requires audio on standard input, as in: "
            "ffmpeg -i SOURCE -f wav - | earmark ..."
        )
    return sys.stdin.buffer


@contextmanager
def end_input_on_interrupt() -> Iterator[ProgressCallback]:
    """Make the first Ctrl-C end standard input, so that the audio read so far is still scored.

    The yielded callback installs the signal handler when reading starts. Before that, and after
    the first Ctrl-C, an interrupt stops the command immediately.
    """
    previous_handler = signal.getsignal(signal.SIGINT)
    interrupted = False

    def end_input(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, previous_handler)
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def install_handler(completed: int, total: int) -> None:
        if completed == 0:
            signal.signal(signal.SIGINT, end_input)

    try:
        yield install_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if interrupted:
        raise KeyboardInterrupt
