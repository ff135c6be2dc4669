"""`earmark init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from earmark.api.study_config import write_config
from earmark.api.workflow import DEFAULT_CONFIG
from earmark.cli.arguments import get_keywords
from earmark.cli.terminal import print_message


def run(options: Namespace) -> int:
    """Write the config, print the next step, and return the exit status."""
    write_config(**get_keywords(options))
    message = f"wrote {options.output}."
    if not Path(options.manifest).exists():
        message += f" {options.manifest} does not exist yet: create it, and edit the config."
    message += " Next: earmark run"
    if options.output != DEFAULT_CONFIG:
        message += f" --configfile {shlex.quote(options.output)}"
    print_message(message)
    return 0
