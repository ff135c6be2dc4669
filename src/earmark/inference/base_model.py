"""The public interface of every model: predict, scan and stream."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

from earmark.errors import EarmarkError, format_suggestion
from earmark.inference.artifact import ModelArtifact
from earmark.inference.card import ModelCard
from earmark.inference.decision_rules import DecisionRule
from earmark.inference.options import InferenceOptions, TargetOption
from earmark.inference.predictor import Predictor
from earmark.inference.priors import PriorOption
from earmark.inference.recordings import Source, iter_recordings
from earmark.inference.records import Prediction, Scan
from earmark.inference.scores import Scorer, VoiceMargin
from earmark.inference.windows import Audio
from earmark.training.task import Task

if TYPE_CHECKING:
    from earmark.inference.stream import Stream


class Model(ABC):
    """What `earmark.load_model` returns.

    Threads can share a model, provided that the code of its custom features is thread-safe. They
    cannot share a `Stream`.
    """

    card: ModelCard
    """The classes, prior, metrics and provenance."""
    artifact: ModelArtifact | None = None
    """The contents of its file. A ready-made model has none."""

    def __repr__(self) -> str:
        return f"<earmark model for {self.card.task}: {', '.join(self.card.classes)}>"

    @property
    def task(self) -> Task:
        """The task of the card."""
        return self.card.to_task()

    @property
    def can_detect_voice(self) -> bool:
        """Whether it can be the vocals model of a cascade."""
        return len(self.task.targets) == 1

    def resolve_class_name(self, label: str) -> str | None:
        """Return the class of which `label` is an alias, or None."""
        return None

    def predict(
        self,
        sources: Source | Iterable[Source],
        *,
        rate: int | None = None,
        prior: PriorOption = None,
        vocals: "Model | None" = None,
        threshold: TargetOption = None,
        false_alarm_rate: float | None = None,
        false_alarms_per_hour: TargetOption = None,
        channel: int | None = None,
    ) -> list[Prediction]:
        """Label each recording. One that cannot be read raises nothing, and has an `error`.

        A detector takes at most one of `threshold`, `false_alarm_rate` and
        `false_alarms_per_hour`. With none, its threshold is at even odds under the prior.
        `threshold` and `false_alarms_per_hour` may be mappings by target, in which an omitted
        target keeps that default.

        Args:
            sources: One or more files, directories, bytes, binary file objects, or arrays of
                shape (samples,) or (samples, channels).
            rate: The sample rate of the arrays, in Hz.
            prior: "equal", probabilities by class, or a detector's positive probability.
            vocals: A vocals model, so that only the sung parts are identified.
            threshold: The log-likelihood ratio above which a target is detected.
            false_alarm_rate: The fraction of held-out negative clips above the threshold.
            false_alarms_per_hour: How often the held-out background exceeded the threshold.
            channel: The only channel to score, from 1. A recording without it has an `error`.
        """
        options = InferenceOptions(
            prior, vocals, threshold, false_alarm_rate, false_alarms_per_hour, channel=channel
        )
        predictor = self.create_predictor(options)
        return [predictor.predict(recording) for recording in iter_recordings(sources, rate)]

    def scan(
        self,
        sources: Source | Iterable[Source],
        *,
        rate: int | None = None,
        prior: PriorOption = None,
        vocals: "Model | None" = None,
        threshold: TargetOption = None,
        false_alarm_rate: float | None = None,
        false_alarms_per_hour: TargetOption = None,
        window: float | None = None,
        hop: float | None = None,
        channel: int | None = None,
    ) -> list[Scan]:
        """Find the segments of each recording.

        `window` defaults to 10 seconds and `hop` to half of `window`. Event detectors and
        ready-made models ignore both, with a warning. The other arguments are those of `predict`.
        """
        options = InferenceOptions(
            prior, vocals, threshold, false_alarm_rate, false_alarms_per_hour, window, hop, channel
        )
        predictor = self._create_predictor_and_warn(options)
        return [predictor.scan(recording) for recording in iter_recordings(sources, rate)]

    def stream(self, rate: int, *, channels: int = 1, **settings: Any) -> "Stream":
        """Start a scan to `feed` with blocks of `channels` channels at `rate` Hz.

        `settings` are the other keyword arguments of `scan`.
        """
        from earmark.inference.stream import Stream

        setting_names = [field.name for field in fields(InferenceOptions)]
        for name in settings:
            if name not in setting_names:
                suggestion = format_suggestion(name, ["channels", *setting_names])
                raise EarmarkError(f"Unknown stream setting {name!r}. {suggestion}")
        return Stream(self._create_predictor_and_warn(InferenceOptions(**settings)), rate, channels)

    def create_predictor(self, options: InferenceOptions) -> Predictor:
        """Validate `options` and return the predictor for them. It emits no warning."""
        self._check_options(options)
        scorer, messages = self.create_scorer(options), []
        if scorer.has_fixed_window and (options.window is not None or options.hop is not None):
            messages.append(
                f"window and hop are ignored: this model has a fixed window of {scorer.window:g} s "
                f"and a fixed hop of {scorer.hop:g} s"
            )
        rule = self.create_decision_rule(options)
        return Predictor(scorer, rule, messages, _check_channel_option(options.channel))

    @abstractmethod
    def create_scorer(self, options: InferenceOptions) -> Scorer:
        """Return the scorer for `options`, or raise `EarmarkError`."""

    @abstractmethod
    def create_decision_rule(self, options: InferenceOptions) -> DecisionRule:
        """Return the decision rule for `options`, or raise `EarmarkError`."""

    def open_voice_margin(self, audio: Audio, window: float, hop: float) -> VoiceMargin:
        """Score `audio` for another model's windows, of `window` seconds every `hop` seconds.

        A model must implement this if it `can_detect_voice`.
        """
        raise NotImplementedError

    def _create_predictor_and_warn(self, options: InferenceOptions) -> Predictor:
        predictor = self.create_predictor(options)
        for message in predictor.warnings:
            warnings.warn(message, stacklevel=3)
        return predictor

    def _check_options(self, options: InferenceOptions) -> None:
        names, vocals = options.threshold_options, options.vocals
        if len(names) > 1:
            raise EarmarkError(f"Set only one of {' and '.join(names)}: each sets the threshold.")
        if names and not self.task.is_detection:
            raise EarmarkError(
                f"Only a detector accepts {names[0]}, and this model is a classifier. "
                "Train a detector with --positive LABEL."
            )
        if vocals is None:
            return
        if not isinstance(vocals, Model):
            raise EarmarkError(
                f"`vocals` must be a model, not {type(vocals).__name__}: pass "
                "vocals=earmark.load_model(path)."
            )
        if self.task.is_detection or not vocals.can_detect_voice:
            raise EarmarkError(
                "A cascade needs an identification model, and as `vocals` either ready:vocals or a "
                f"trained detector of one target. The model's task is {self.card.task}, and that "
                f"of `vocals` ({vocals.card.name}) is {vocals.card.task}."
            )


def _check_channel_option(channel: object) -> int | None:
    if channel is None:
        return None
    if isinstance(channel, bool) or not isinstance(channel, Integral) or int(channel) < 1:
        raise EarmarkError(f"channel must be an integer of 1 or more, not {channel!r}.")
    return int(channel)
