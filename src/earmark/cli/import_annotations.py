"""`earmark import`."""

from argparse import Namespace

from earmark.api.importing import import_annotations
from earmark.cli.arguments import COLUMN_OPTIONS
from earmark.cli.terminal import EXIT_PARTIAL_FAILURE


def run(options: Namespace) -> int:
    """Write the manifest, and return the exit status."""
    result = import_annotations(
        options.kind,
        options.source,
        output=options.output,
        audio=options.audio,
        columns={role: name for role in COLUMN_OPTIONS if (name := getattr(options, role))},
        default_label=options.default_label,
        negative_label=options.negative_label,
        metadata=options.metadata,
        clip_seconds=options.clip_seconds,
        max_clips=options.max_clips,
        max_per_class=options.max_per_class,
        skip_bad_files=options.skip_bad_files,
        force=options.force,
    )
    return EXIT_PARTIAL_FAILURE if result.unreadable_count and not options.skip_bad_files else 0
