"""The stage of the rule `publish`."""

import shutil
from pathlib import Path

from earmark.experiment.provenance import describe_software
from earmark.files import read_json, replace_directory_atomically, write_json


def run(
    *,
    metrics: Path,
    provenance: Path,
    directories: list[Path],
    claims: list[Path],
    study_directory: str,
    published_directory: str,
) -> None:
    """Replace `published_directory` with the study's metrics, tables, figures and provenance."""
    with replace_directory_atomically(published_directory) as temporary_directory:

        def get_destination(path: Path) -> Path:
            return temporary_directory / path.relative_to(study_directory)

        for path in directories:
            shutil.copytree(path, get_destination(path), ignore=shutil.ignore_patterns(".*"))
        for path in (metrics, *claims):
            shutil.copyfile(path, get_destination(path))
        # Every job is up to date with the current code, so this is the commit to cite.
        write_json(get_destination(provenance), read_json(provenance) | describe_software())
    print(f"Published {Path(study_directory)} to {published_directory}")
