"""The location of the Snakefile and its data: in the wheel, or at the root of a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_PACKAGED_ROOT = _PACKAGE_DIRECTORY / "_workflow"
WORKFLOW_ROOT = _PACKAGED_ROOT if _PACKAGED_ROOT.is_dir() else _PACKAGE_DIRECTORY.parents[1]
WORKFLOW_DIRECTORY = WORKFLOW_ROOT / "workflow"
