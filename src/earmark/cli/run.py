"""`earmark run`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from earmark.api.workflow import SNAKEMAKE, find_default_config, find_packaged_study


def run(options: Namespace) -> int:
    """Replace this process with Snakemake, which then handles signals and the exit status."""
    os.execv(sys.executable, build_command(options.snakemake))


def build_command(arguments: Sequence[str]) -> list[str]:
    """Return the Snakemake command: defaults for the omitted options, then `arguments`."""
    parser = ArgumentParser("earmark run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", default=[])
    parser.add_argument("--directory", "-d", default=".")
    parser.add_argument("--cores", "-c", "--jobs", "-j", nargs="?", const="all")
    options, _ = parser.parse_known_args(arguments)

    # With `=`, an option cannot consume the user's target as another value.
    defaults = [] if options.cores else ["--cores=all"]
    if not options.configfile and (config_path := find_default_config(options.directory)):
        _check_syntax(config_path)
        defaults.append(f"--configfile={config_path}")
    replacements: dict[str, str] = {}
    for name in options.configfile:
        if study_path := find_packaged_study(name):
            replacements[name] = str(study_path)
            replacements[f"--configfile={name}"] = f"--configfile={study_path}"
        elif Path(name).is_file():
            _check_syntax(Path(name))
    return [
        *SNAKEMAKE,
        *defaults,
        *(replacements.get(argument, argument) for argument in arguments),
    ]


def _check_syntax(config_path: Path) -> None:
    """Parse the config first, because Snakemake's error names neither the file nor the line."""
    from earmark.experiment.config import load_yaml

    load_yaml(config_path)
