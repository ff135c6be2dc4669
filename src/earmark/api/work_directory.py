"""The work directory of `train`: its config, and which models were written from it."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import yaml

from earmark.errors import EarmarkError
from earmark.files import (
    add_path_to_write_errors,
    hash_file,
    is_temporary_path,
    replace_directory_atomically,
    write_json,
    write_text,
)

logger = logging.getLogger(__name__)

EXPERIMENT_NAME = "model"
_STUDY_NAME = "train"
# Relative to the work directory.
CONFIG_PATH = Path("earmark-train.yaml")
MODEL_PATH = Path("results", _STUDY_NAME, "models", f"{EXPERIMENT_NAME}.npz")
METRICS_PATH = Path("results", _STUDY_NAME, "metrics.csv")
INVENTORY_SUMMARY_PATH = Path("results", _STUDY_NAME, "work", EXPERIMENT_NAME, "inventory.json")
_STATE_PATH = Path("earmark-train.json")

ExperimentConfig = dict[str, object]


class TrainingState(msgspec.Struct):
    """The work directory's last location, and the SHA-256 of each model written from it."""

    directory: str = msgspec.field(name="folder")
    model_hashes: list[str] = msgspec.field(name="models")


def check_work_directory(directory: Path) -> None:
    """Raise unless `directory` is new, empty, or the work directory of an earlier run."""
    if (directory / CONFIG_PATH).is_file() or not directory.exists():
        return
    if not all(map(is_temporary_path, directory.iterdir())):
        raise EarmarkError(
            f"{directory} contains other files. Choose another work directory with --work."
        )


def write_study_config(directory: Path, experiment: ExperimentConfig) -> None:
    """Write the config of a study with this one experiment."""
    study = {"study": _STUDY_NAME, "experiments": [experiment]}
    write_text(directory / CONFIG_PATH, yaml.safe_dump(study, sort_keys=False, allow_unicode=True))


def write_model_hashes(directory: Path, model_hashes: set[str]) -> None:
    """Record the models that a rerun of the same command may replace."""
    state = TrainingState(str(directory.resolve()), sorted(model_hashes))
    write_json(directory / _STATE_PATH, msgspec.to_builtins(state))


def read_model_hashes(directory: Path, experiment: ExperimentConfig) -> set[str]:
    """Return the hashes of the models that this `experiment` produced, even before a move."""
    if (previous := _read_experiment(directory)) is None:
        return set()
    location = str(directory.resolve())
    state = TrainingState(location, [])  # Release 0.1.0 wrote no state.
    if (directory / _STATE_PATH).exists():
        try:
            state = msgspec.json.decode((directory / _STATE_PATH).read_bytes(), type=TrainingState)
        except msgspec.DecodeError:
            return set()

    def is_same_value(old: object, new: object) -> bool:
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(map(is_same_value, old, new))
        if isinstance(old, str) and isinstance(new, str) and Path(old).is_absolute():
            old_path, new_path = Path(old).resolve(), Path(new).resolve()
            return (
                old_path == new_path
                or os.path.relpath(old_path, state.directory) == os.path.relpath(new_path, location)
                or (old_path.name == new_path.name and not old_path.exists())
            )
        return old == new

    # The shard count depends on the machine, and does not change the model.
    keys = {*previous, *experiment} - {"shards"}
    if not all(is_same_value(previous.get(key), experiment.get(key)) for key in keys):
        return set()
    model_path = directory / MODEL_PATH
    return {*state.model_hashes, *([hash_file(model_path)] if model_path.is_file() else [])}


def copy_sibling_run(directory: Path, experiment: ExperimentConfig) -> None:
    """Create `directory` from the newest finished run on the same manifest beside it, if any.

    The workflow then recomputes only the files that the new experiment invalidates.
    """
    siblings = (config_path.parent for config_path in directory.parent.glob(f"*/{CONFIG_PATH}"))
    finished_runs = [
        sibling
        for sibling in siblings
        if (sibling / MODEL_PATH).is_file()
        and (_read_experiment(sibling) or {}).get("manifest") == experiment["manifest"]
        and not any(sibling.glob(".snakemake/locks/*"))
    ]
    if not finished_runs:
        return
    source = max(finished_runs, key=lambda run: (run / MODEL_PATH).stat().st_mtime)
    logger.info("starting from a copy of %s", source)
    with add_path_to_write_errors(directory), replace_directory_atomically(directory) as temporary:
        ignore = shutil.ignore_patterns(_STATE_PATH.name, MODEL_PATH.name)
        shutil.copytree(source, temporary, ignore=ignore, dirs_exist_ok=True)


def _read_experiment(directory: Path) -> ExperimentConfig | None:
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        [experiment] = yaml.safe_load((directory / CONFIG_PATH).read_bytes())["experiments"]
        return dict(experiment)
    return None
