"""`ready:language`: Whisper identifies the language of each utterance."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.pretrained.whisper import load_whisper
from earmark.features.pretrained.whisper.languages import get_language_code, get_language_names
from earmark.features.pretrained.whisper.weights import (
    compute_weights_sha256,
    locate_model,
    read_language_tokens,
    require_extra,
)
from earmark.features.pretrained.yamnet import FILE_NAME
from earmark.inference.blas import limit_blas_threads
from earmark.inference.decision_rules import ArgmaxRule
from earmark.inference.options import InferenceOptions
from earmark.inference.priors import ClassPrior
from earmark.inference.ready.common import ReadyModel, load_measurements, parse_class_lists
from earmark.inference.ready.language_pooling import LanguageCalibration, UtteranceScorer
from earmark.inference.ready.language_scoring import LanguageScorer
from earmark.inference.ready.smoothing import normalize_log_probabilities
from earmark.inference.ready.vocals import VocalsModel
from earmark.inference.ready.voice import CLASSES
from earmark.inference.ready.voice_heads import VoiceHeads
from earmark.inference.scores import Scorer
from earmark.training.task import Task

DEFAULT_WHISPERS = ("openai/whisper-base", "openai/whisper-small")
"""Each runs only if those before it are uncertain."""
_INSTRUMENTAL = CLASSES[0]
_PADDED_SECONDS = 4.0  # Whisper errs more on a shorter input


class LanguageModel(ReadyModel):
    """Chooses among all of Whisper's languages, or those in `classes`."""

    name = "ready:language"
    summary = "Identifies the sung or spoken language by Whisper's code, or returns instrumental."

    def __init__(self, classes: Sequence[str], pretrained: Sequence[str | Path]) -> None:
        require_extra()
        super().__init__(pretrained)
        self.calibration = load_measurements()["calibration"]["language"]
        self._heads = VoiceHeads(self.yamnet.weights_path)
        custom_whispers = [name for name in pretrained if not _is_yamnet_path(Path(name))]
        self.whisper_directories = [*map(locate_model, custom_whispers or DEFAULT_WHISPERS)]
        self._hashes = [
            compute_weights_sha256(directory) if custom_whispers else ""
            for directory in self.whisper_directories
        ]
        first_codes, *other_codes = map(read_language_tokens, self.whisper_directories)
        self._supported_codes = [
            code for code in first_codes if all(code in codes for codes in other_codes)
        ]
        if len(self._supported_codes) < 2:
            raise EarmarkError(
                f"{', '.join(map(str, custom_whispers))}: {self.name} needs a multilingual "
                "Whisper, and this one has no language tokens."
            )
        base_models = [
            f"{Path(name).name} {sha256}"
            for name, sha256 in zip(custom_whispers, self._hashes, strict=False)
        ]
        task = Task("identification", "mean", tuple(self._select_codes(classes)))
        self._set_card(task, base_models or DEFAULT_WHISPERS)

    def resolve_class_name(self, label: str) -> str | None:
        """Return Whisper's code for the language name or code `label`, if it is supported."""
        return code if (code := get_language_code(label)) in self._supported_codes else None

    def list_classes(self) -> Sequence[str]:
        """Return each language's code and English name, sorted by code."""
        names = get_language_names()
        return [f"{code:4}{names.get(code, '')}" for code in sorted(self.card.classes)]

    def score_languages(self, samples: np.ndarray, whisper_index: int) -> np.ndarray:
        """Return one Whisper's log probabilities of every language, loading it on first use."""
        directory, sha256 = self.whisper_directories[whisper_index], self._hashes[whisper_index]
        network = load_whisper(directory, sha256, "int8")
        with limit_blas_threads():
            logits = network.compute_language_logits(samples, _PADDED_SECONDS).astype(float)
        columns = [*map(network.languages.index, self._supported_codes)]
        return normalize_log_probabilities(logits[columns])

    def create_scorer(self, options: InferenceOptions) -> Scorer:
        """Return a scorer that finds the voice with the vocals model of `options`, or YAMNet."""
        # `ready:vocals` is built in, and running it separately would embed the audio twice.
        is_built_in = isinstance(options.vocals, VocalsModel)
        vocals = None if is_built_in else options.vocals
        return LanguageScorer(
            self._heads, vocals, self.create_utterance_scorer(), self.card.classes
        )

    def create_utterance_scorer(self) -> UtteranceScorer:
        """Return the scorer of single utterances, under `calibration`."""
        calibration, codes = self.calibration, self._supported_codes
        return UtteranceScorer(
            self.score_languages,
            len(self.whisper_directories),
            [*map(codes.index, self.card.classes)],
            (
                LanguageCalibration(**calibration["spoken"]),
                LanguageCalibration(**calibration["sung"]),
            ),
            np.array([calibration["sung_offsets"].get(code, 0.0) for code in codes]),
        )

    def create_decision_rule(self, options: InferenceOptions) -> ArgmaxRule:
        """Return a rule under the prior of `options`."""
        return ArgmaxRule(
            ClassPrior(self.task, self.card.prior, options.prior),
            unvoiced_label=options.vocals.card.classes[0] if options.vocals else _INSTRUMENTAL,
            prefer_segment_peak=True,
        )

    def _select_codes(self, classes: Sequence[str]) -> list[str]:
        if not classes:
            return self._supported_codes
        names = filter(self.resolve_class_name, get_language_names().values())
        choices = [*self._supported_codes, *names]
        labels = parse_class_lists(classes, self._resolve_label, choices, self.name)
        codes = [label for label in dict.fromkeys(labels) if label != _INSTRUMENTAL]
        if len(codes) < 2:
            raise EarmarkError(
                f"{self.name} needs at least two languages in `classes`, not {len(codes)}."
            )
        return codes

    def _resolve_label(self, name: str) -> str | None:
        if "," in name:
            return None
        return _INSTRUMENTAL if name.casefold() == _INSTRUMENTAL else self.resolve_class_name(name)


def _is_yamnet_path(path: Path) -> bool:
    """Return whether an entry of `pretrained` locates YAMNet rather than a Whisper."""
    has_only_yamnet = (path / FILE_NAME).is_file() and not (path / "config.json").is_file()
    return has_only_yamnet or path.suffix == Path(FILE_NAME).suffix or str(path) == "yamnet"


MODEL = LanguageModel
