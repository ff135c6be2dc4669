"""The entry point: parse the arguments, import only the selected command, and run it."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from earmark.cli.arguments import parse_arguments
from earmark.errors import EarmarkError
from earmark.process import prepare_process

EXIT_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `argv`, it is the whole process."""
    try:
        return _run_command(parse_arguments(sys.argv[1:] if argv is None else argv))
    finally:
        if argv is None:
            gc.freeze()  # Skips the garbage collection at exit.


def _run_command(options: Namespace) -> int:
    # Imported after parsing, so that `--help` does not wait for `logging`.
    from earmark.cli.terminal import install_log_handler, print_message

    try:
        prepare_process()
        install_log_handler()
        status = import_module(f"earmark.cli.{options.module}").run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes standard output once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        print_message("interrupted")
        return EXIT_INTERRUPTED
    except EarmarkError as error:
        print_message(str(error))
        return EXIT_ERROR
    except OSError as error:
        print_message(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return EXIT_ERROR
