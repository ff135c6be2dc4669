"""What the ready-made models share: YAMNet, the parsing of class names, and measurements."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from earmark.errors import EarmarkError, format_suggestion
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import open_pretrained_model
from earmark.features.pretrained.yamnet import Yamnet
from earmark.files import hash_text
from earmark.inference.base_model import Model
from earmark.inference.card import build_card
from earmark.training.task import Task

MEASUREMENTS_PATH = Path(__file__).with_name("measured.json")
"""`python -m benchmarks.ready` writes it."""


class ReadyModel(Model):
    """A model that is built on YAMNet's AudioSet classes, and has no file."""

    name: str
    summary: str
    identity: str
    """A hash of its configuration: the equivalent of a trained model's file hash."""
    base_models: list[str]
    """The pretrained models that it uses."""
    measured_on: dict[str, str]
    """A description of the test data, for each key of the card's `measured`."""

    def __init__(self, pretrained: Sequence[str | Path]) -> None:
        feature = FeatureSpec("yamnet", source="pretrained", origin="yamnet")
        yamnet = open_pretrained_model(feature, search_paths=[*map(str, pretrained)])
        assert isinstance(yamnet, Yamnet)
        self.yamnet = yamnet
        with ZipFile(yamnet.weights_path) as metadata:
            self.audioset_classes = metadata.read("yamnet_label_list.txt").decode().splitlines()

    def list_classes(self) -> Sequence[str]:
        """Return the classes as `earmark info` shows them."""
        return self.task.targets or self.task.classes

    def _set_card(self, task: Task, extra_base_models: Sequence[str] = ()) -> None:
        measurements = load_measurements()
        tests = measurements["models"].get(self.name, {})
        self.base_models = ["yamnet", *extra_base_models]
        self.measured_on = {name: test["on"] for name, test in tests.items()}
        self.card = replace(
            build_card(self.name, task),
            measured={name: test["figures"] for name, test in tests.items()},
            provenance={"rests_on": self.base_models, "measured_on": self.measured_on},
        )
        # Journals store this hash, so the types in the tuple must not change.
        key = self.name, list(task.classes), tuple(extra_base_models), measurements["calibration"]
        self.identity = hash_text(repr(key))


@cache
def load_measurements() -> dict[str, Any]:
    """Return the `calibration` constants, and the metrics of the `models`."""
    return json.loads(MEASUREMENTS_PATH.read_bytes())


def parse_class_lists(
    class_lists: Sequence[str],
    resolve_name: Callable[[str], str | None],
    choices: Collection[str],
    model_name: str,
) -> Iterator[str]:
    """Yield the classes in comma-separated lists. Names may contain commas: the longest matches.

    Args:
        class_lists: The lists, as the user typed them.
        resolve_name: From a name to its class, or to None if it is unknown.
        choices: The names to suggest for an unknown one.
        model_name: For the error message.
    """
    for text in class_lists:
        parts = [part.strip() for part in text.split(",") if part.strip()] or [text]
        while parts:
            for part_count in range(len(parts), 0, -1):
                if class_name := resolve_name(", ".join(parts[:part_count])):
                    break
            else:
                hint = format_suggestion(parts[0], choices)
                if not hint.endswith("?"):
                    hint = f"`earmark info {model_name}` lists the classes."
                raise EarmarkError(f"{model_name} has no class {parts[0]!r}. {hint}")
            yield class_name
            del parts[:part_count]
