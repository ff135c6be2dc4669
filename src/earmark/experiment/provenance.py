"""The code and libraries that produced a result."""

import platform
import subprocess
from pathlib import Path

from earmark.experiment.libraries import LIBRARIES, get_library_version

_CHECKOUT = Path(__file__).resolve().parents[3]


def describe_software() -> dict[str, object]:
    """Return the `commit`, `versions` and `platform` entries of a provenance record."""
    distributions = ("earmark", "snakemake", *LIBRARIES.values())
    versions = {name: get_library_version(name) for name in distributions}
    return {
        "commit": _get_commit(),
        "versions": {"python": platform.python_version(), **versions},
        "platform": f"{platform.system()} {platform.machine()}",
    }


def _get_commit() -> str | None:
    """Return the checkout's commit, marked if the code differs from it, or None in a wheel."""
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        changes = _run_git("status", "--porcelain", "--", "src", "workflow", "Snakefile")
        return _run_git("rev-parse", "HEAD") + ("-modified" if changes else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def _run_git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(_CHECKOUT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
