"""The held-out metrics that `train` and `info` print."""

import re

import pytest

from earmark.cli.card_text import format_metrics
from earmark.inference.card import ModelCard


@pytest.mark.parametrize("prefix", ["", "mixed choir:"])
def test_format_metrics_lists_recordings_first_and_marks_synthetic_conditions(prefix):
    names_by_condition = {
        "clean": ["auc"],
        "mixed": ["auc"],
        "white-10dB": ["eer", "cllr"],
        "recordings": ["clean-time-flagged", "event-recall", "psds", "event-f1", "segment-f1"],
    }
    measured = {
        prefix + condition: {name: {"value": 0.5} for name in names}
        for condition, names in names_by_condition.items()
    }
    card = ModelCard(
        "recommended",
        ["other", "beep"],
        "detection",
        "peak",
        [0.5, 0.5],
        0,
        None,
        measured=measured,
    )
    rows = [line for line in format_metrics(card) if line.startswith(f"  {prefix}")]
    assert [re.split(" {2,}", row.strip().removeprefix(prefix))[:2] for row in rows] == [
        ["recordings", "segment F1"],
        ["recordings", "event F1"],
        ["recordings", "PSDS (DCASE scenario 1)"],
        ["recordings", "event recall (%)"],
        ["recordings", "negative audio flagged (%)"],
        ["clean", "area under the ROC curve"],
        ["mixed (synthetic)", "area under the ROC curve"],
        ["white-10dB (synthetic)", "equal error rate (%)"],
    ]
