"""Models that need no training. Each is a module, and is named `ready:` and the module's name."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.inference.ready.common import ReadyModel

PREFIX = "ready:"
NAMES = ("ready:vocals", "ready:language", "ready:sounds")


def is_ready_name(name: object) -> bool:
    """Return whether `name` has the prefix. A `Path` or `./ready:vocals` names a file instead."""
    return isinstance(name, str) and name.casefold().startswith(PREFIX)


def load_ready_model(
    name: str, classes: str | Sequence[str] | None, pretrained: Sequence[str | Path]
) -> ReadyModel:
    """Load the ready-made model `name`. `classes` and `pretrained` are as in `load_model`."""
    class_lists = [classes] if isinstance(classes, str) else [] if classes is None else classes
    if not isinstance(class_lists, Sequence) or not all(
        isinstance(text, str) for text in class_lists
    ):
        raise EarmarkError(f'`classes` must be names, as in ["en", "es"], not {classes!r}.')
    if name.casefold() not in NAMES:
        raise EarmarkError(f"{name} is not a ready-made model. Choose from {', '.join(NAMES)}.")
    module = import_module(f"{__name__}.{name.casefold().removeprefix(PREFIX)}")
    return module.MODEL(class_lists, pretrained)
