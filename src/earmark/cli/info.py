"""`earmark info`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from textwrap import wrap

from earmark.cli.card_text import format_measurement, format_metrics
from earmark.cli.terminal import print_lines
from earmark.inference.artifact import ModelArtifact
from earmark.inference.header import encode_header
from earmark.inference.model_file import read_model
from earmark.inference.ready import is_ready_name, load_ready_model
from earmark.inference.ready.common import ReadyModel

_LINE_WIDTH = 100


def run(options: Namespace) -> int:
    """Print the model's card as text or JSON, and return the exit status."""
    if is_ready_name(options.model):
        model = load_ready_model(options.model, None, ())
        fields, lines = encode_header(model.card), _format_ready_model(model)
    else:
        artifact = read_model(options.model)
        header = encode_header(artifact.get_header())
        fields, lines = header.pop("card") | header, _format_artifact(artifact)
    if options.format == "json":
        print(json.dumps(fields, indent=1))
    else:
        print_lines(lines)
    return 0


def _format_ready_model(model: ReadyModel) -> Iterator[str]:
    yield model.summary
    yield f"It needs no training, and is based on {', '.join(model.base_models)}."
    yield ""
    yield "Measured on public recordings, with 95% intervals:"
    for test_set, metrics in model.card.measured.items():
        description = f"{model.measured_on[test_set]}:"
        yield from wrap(description, _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
        for name, measurement in metrics.items():
            yield f"    {format_measurement(name, measurement)}"
    yield ""
    yield "Classes:"
    yield from (f"  {name}" for name in model.list_classes())


def _format_artifact(artifact: ModelArtifact) -> Iterator[str]:
    card = artifact.card
    if artifact.task.is_detection:
        yield f"Detects {', '.join(artifact.task.targets)} against {card.classes[0]}."
    else:
        rejection = "Never predicts" if card.unknown_threshold is None else "May predict"
        yield f"Predicts one of {len(card.classes)} classes. {rejection} unknown."
    prior = zip(card.classes, card.prior, strict=True)
    yield "Prior: " + ", ".join(f"{name} {probability:.3g}" for name, probability in prior)
    yield ""
    yield from format_metrics(card)
    yield ""
    yield from artifact.describe()
    yield ""
    yield "Provenance:"
    for key, value in card.provenance.items():
        if isinstance(value, dict):
            value = ", ".join(f"{name} {item}" for name, item in value.items())
        elif isinstance(value, list):
            value = " ".join(map(str, value))
        if value not in ("", None):
            yield f"  {key}: {value}"
