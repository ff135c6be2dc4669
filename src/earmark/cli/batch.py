"""The terminal handling that `earmark predict` and `earmark scan` share."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout

from earmark.archive.batch import BatchResult
from earmark.archive.formats import STREAM_PATH
from earmark.cli.standard_input import end_input_on_interrupt, open_audio_stdin
from earmark.cli.terminal import EXIT_PARTIAL_FAILURE, StdoutWriter, choose_format, show_progress


def run_batch_command(
    command: Callable[..., BatchResult], options: Namespace, *, sorts_table: bool = False
) -> int:
    """Call `earmark.predict` or `earmark.scan` with the parsed options, and return the exit status.

    `sorts_table` says that `command` writes a table only after the last file.
    """
    format_name = choose_format(options.format, options.output, options.module == "scan")
    if STREAM_PATH in options.paths:
        paths, progress_context = open_audio_stdin(options), end_input_on_interrupt()
    else:
        # Rows that appear on the terminal show the progress, and a bar would overwrite them.
        rows_are_visible = sys.stdout.isatty() and not options.output
        show_bar = not rows_are_visible or (sorts_table and format_name == "table")
        paths, progress_context = options.paths, show_progress("files", show_bar)
    output = options.output or StdoutWriter()
    # Anything that a custom feature prints must stay out of the results.
    with progress_context as progress, redirect_stdout(sys.stderr):
        result = command(
            options.model,
            paths,
            output=output,
            format=format_name,
            force=options.force,
            resume=options.resume,
            files_from=sys.stdin.buffer if options.files_from == "-" else options.files_from,
            shard=options.shard,
            jobs=options.jobs,
            vocals=options.vocals or None,
            classes=options.classes,
            pretrained=options.pretrained,
            feature_files=options.feature_file,
            prior=options.prior,
            threshold=options.threshold,
            false_alarm_rate=options.false_alarm_rate,
            false_alarms_per_hour=options.false_alarms_per_hour,
            channel=options.channel,
            progress=progress,
        )
    return EXIT_PARTIAL_FAILURE if result.failed_count else 0
