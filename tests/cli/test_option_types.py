from argparse import ArgumentTypeError

import pytest

from earmark.cli.option_types import parse_frequency_range


def test_parse_frequency_range_returns_bounds_in_hz():
    assert parse_frequency_range("62.5-80000") == (62.5, 80_000)


@pytest.mark.parametrize("text", ["400", "400-100", "400-400", "-1-400", "1-inf", "20k-80k"])
def test_parse_frequency_range_rejects_invalid_range(text):
    with pytest.raises(ArgumentTypeError, match="expected LOW-HIGH in Hz"):
        parse_frequency_range(text)
