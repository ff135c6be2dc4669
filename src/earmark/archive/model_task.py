"""The base of the `predict`, `scan` and `evaluate` tasks: a model that each process loads."""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from earmark.archive.arguments import (
    FilePath,
    check_number,
    check_path,
    check_paths,
    check_target_option,
)
from earmark.archive.workers import iter_results
from earmark.errors import EarmarkError
from earmark.files import hash_file
from earmark.inference.base_model import Model
from earmark.inference.model import load_model
from earmark.inference.options import InferenceOptions, TargetOption
from earmark.inference.priors import PriorOption
from earmark.inference.ready.common import ReadyModel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelOptions:
    """The picklable arguments of `load_model` and `Model.scan`. `model` and `vocals` are paths."""

    model: FilePath
    vocals: FilePath | None = None
    classes: str | Sequence[str] | None = None
    pretrained: FilePath | Sequence[FilePath] | None = None
    feature_files: FilePath | Sequence[FilePath] | None = None
    prior: PriorOption = None
    threshold: TargetOption = None
    false_alarm_rate: float | None = None
    false_alarms_per_hour: TargetOption = None
    window: float | None = None
    hop: float | None = None
    channel: int | None = None

    def get_input_paths(self) -> list[FilePath | None]:
        """Return the model files and feature files, which an output must not replace."""
        return [self.model, self.vocals, *check_paths("feature_files", self.feature_files)]


class ModelTask:
    """A `WorkerTask` with a predictor. Subclasses implement `process` and `make_error_result`."""

    def __init__(self, options: ModelOptions) -> None:
        # An arbitrary iterable or mapping may not support a second pass, or pickling.
        self.options = replace(
            options,
            pretrained=check_paths("pretrained", options.pretrained),
            feature_files=check_paths("feature_files", options.feature_files),
            threshold=check_target_option("threshold", options.threshold),
            false_alarms_per_hour=check_target_option(
                "false_alarms_per_hour", options.false_alarms_per_hour
            ),
        )
        self.model_hashes: dict[str, str] = {}
        """The identity of each model, under the key "model" or "vocals". Journals store it."""
        self.prepare()
        for message in self.predictor.warnings:
            logger.warning(message)

    def __getstate__(self) -> dict[str, object]:
        """Omit the model and the predictor, which each worker recreates in `prepare`."""
        return {
            key: value for key, value in vars(self).items() if key not in ("model", "predictor")
        }

    def prepare(self) -> None:
        """Load the model and create its predictor."""
        options = self.options
        self.model = self._load_model("model", options.model, options.classes)
        vocals = None if options.vocals is None else self._load_model("vocals", options.vocals)
        self.predictor = self.model.create_predictor(
            InferenceOptions(
                prior=options.prior,
                vocals=vocals,
                threshold=options.threshold,
                false_alarm_rate=check_number("false_alarm_rate", options.false_alarm_rate),
                false_alarms_per_hour=options.false_alarms_per_hour,
                window=check_number("window", options.window),
                hop=check_number("hop", options.hop),
                channel=options.channel,
            )
        )

    def process(self, item: Any, read_ahead: bool) -> Any:
        """Return the result for `item`. With `read_ahead`, a second core is free for decoding."""
        raise NotImplementedError

    def make_error_result(self, item: Any, message: str) -> Any:
        """Return the result for an `item` whose processing raised an exception or crashed."""
        raise NotImplementedError

    def iter_results(self, items: Sequence[Any], jobs: int | None) -> Generator[Any, None, None]:
        """Yield the result for each item, in order, using up to `jobs` cores."""
        return iter_results(self, items, jobs)

    def log_prior(self) -> None:
        """Log the prior and the thresholds in use."""
        if isinstance(self.model, ReadyModel) and self.options.prior is None:
            return  # its prior is uniform over many classes
        prior, thresholds = self.predictor.prior, self.predictor.thresholds
        message = ", ".join(f"{name} {probability:.3g}" for name, probability in prior.items())
        if thresholds:
            message += "; threshold " + ", ".join(f"{value:.3g}" for value in thresholds.values())
        logger.info("probabilities assume the prior %s", message)

    def _load_model(
        self, role: str, source: FilePath, classes: str | Sequence[str] | None = None
    ) -> Model:
        if isinstance(source, Model):
            raise EarmarkError(
                f"{role} must be a path or a ready: name, because each worker process loads it. "
                "To use a loaded model, call its predict or scan method."
            )
        path = check_path(role, source)
        model = load_model(
            path,
            pretrained=check_paths("pretrained", self.options.pretrained),
            feature_files=check_paths("feature_files", self.options.feature_files),
            classes=classes,
        )
        digest = model.identity if isinstance(model, ReadyModel) else hash_file(path)
        if self.model_hashes.setdefault(role, digest) != digest:
            raise EarmarkError(f"The model {path} changed while the batch was running.")
        return model
