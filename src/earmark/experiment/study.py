"""A study: the experiments of one config."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from earmark.errors import EarmarkError
from earmark.experiment.config import ConfigError, read_config
from earmark.experiment.experiment import Experiment
from earmark.experiment.stores.summary import InventorySummary


class Study:
    """The validated experiments of a config.

    Args:
        config_paths: The packaged default config, followed by the user's files.
        overrides: Top-level keys from the command line.
        get_summary: Returns the inventory summary for an experiment name, and raises until every
            inventory is up to date.

    Attributes:
        experiments: The first run of each experiment, by name.
        runs: Those runs and their repeats with further seeds, by run name.
        config: The keys that the user set, except `data`, for the provenance record.
    """

    def __init__(
        self,
        config_paths: Sequence[Path],
        overrides: Mapping[str, object],
        get_summary: Callable[[str], InventorySummary],
    ) -> None:
        config = read_config(config_paths, overrides)
        self.name = config.study
        self.data_directory = str(Path(config.data).expanduser())
        base_directories = [Path(), *(path.parent for path in reversed(config_paths[1:]))]
        self.experiments: dict[str, Experiment] = {}
        explicit_settings = []
        for entry_number, raw_config in enumerate(config.experiments, 1):
            try:
                experiment = Experiment(raw_config, base_directories, get_summary)
            except EarmarkError as error:
                name = raw_config.get("name") or entry_number
                raise ConfigError(f"{config_paths[-1]}, experiment {name}: {error}") from None
            if experiment.name.casefold() in map(str.casefold, self.experiments):
                raise ConfigError(
                    f"{config_paths[-1]}: two experiments are named {experiment.name!r}"
                )
            self.experiments[experiment.name] = experiment
            settings = msgspec.to_builtins(experiment.settings)
            explicit_settings.append({key: settings[key] for key in raw_config})
        self.runs = {
            run.name: run for experiment in self.experiments.values() for run in experiment.runs
        }
        self.config = {"study": self.name, "experiments": explicit_settings}
