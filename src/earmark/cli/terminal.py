"""Terminal output: results on standard output, messages and progress on standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from earmark.messages import ProgressCallback, escape_control_characters, ignore_progress

EXIT_PARTIAL_FAILURE = 1


def print_message(message: str) -> None:
    """Print `message` to standard error, with a prefix and with control characters escaped."""
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar may occupy the line
    text = escape_control_characters(message, keep="\n")
    print(f"{clear_line}earmark: {text}", file=sys.stderr, flush=True)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


_MESSAGE_HANDLER = _MessageHandler()


def install_log_handler() -> None:
    """Send earmark's log records of level INFO and above to `print_message`. Idempotent."""
    logger = logging.getLogger("earmark")
    logger.setLevel(logging.INFO)
    logger.addHandler(_MESSAGE_HANDLER)


class StdoutWriter:
    """A text stream on the current standard output, unaffected by later redirection.

    It writes UTF-8 in every locale, so that no file name can fail to encode.
    """

    def __init__(self) -> None:
        self._stdout = sys.stdout

    def write(self, text: str) -> None:
        """Write `text` without buffering."""
        from earmark.files import add_path_to_write_errors  # would slow --help by a third

        with add_path_to_write_errors("standard output"):
            self._stdout.flush()
            self._stdout.buffer.write(text.encode())
            self._stdout.buffer.flush()

    def flush(self) -> None:
        """Do nothing, because `write` does not buffer."""


def write_stdout(text: str) -> None:
    """Write `text` to standard output as UTF-8."""
    StdoutWriter().write(text)


def print_lines(lines: Iterable[str]) -> None:
    """Write `lines` to standard output, with control characters escaped."""
    write_stdout("".join(f"{escape_control_characters(line)}\n" for line in lines))


def choose_format(requested: str | None, output: str | None, has_segments: bool = False) -> str:
    """Return the `requested` format, or the default for the `output` file or standard output.

    If the output `has_segments`, its suffix can also select a label format.
    """
    from earmark.archive import formats  # would slow --help

    if requested:
        return requested
    if not output and sys.stdout.isatty():
        return "table"
    return formats.infer_format(
        output, formats.SEGMENT_FORMATS if has_segments else formats.FORMATS
    )


@contextmanager
def show_progress(
    unit: str, enabled: bool = True, get_description: Callable[[], str] | None = None
) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on a terminal, if the total is above 1.

    `get_description` returns the text before the bar, and is called at each update.
    """
    if not enabled or not sys.stderr.isatty():
        yield ignore_progress
        return
    progress_bar = None

    def update_bar(completed: int, total: int) -> None:
        nonlocal progress_bar
        if progress_bar is None:
            if total <= 1:
                return
            from tqdm import tqdm

            progress_bar = stack.enter_context(
                tqdm(total=total, unit=f" {unit}", leave=False, dynamic_ncols=True)
            )
        progress_bar.total = total
        progress_bar.update(completed - progress_bar.n)
        if get_description:
            progress_bar.set_description_str(get_description())

    with ExitStack() as stack:
        yield update_bar
