"""Read what a model records about itself."""

from pathlib import Path

from earmark.inference.card import ModelCard
from earmark.inference.model_file import read_model
from earmark.inference.ready import is_ready_name, load_ready_model


def read_model_card(model: str | Path) -> ModelCard:
    """Return the classes, prior, held-out metrics and provenance that `earmark info` shows.

    `model` is a model file or a `ready:` name. Unlike `load_model`, this opens nothing but a model
    file, so it needs neither the model's pretrained weights nor its feature files.
    """
    if is_ready_name(model):
        return load_ready_model(str(model), None, ()).card
    return read_model(model).card
