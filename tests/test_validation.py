"""Conversion of config and header data to typed values, and its error messages."""

import subprocess
import sys
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from earmark.validation import ValidationError, validate


@dataclass(frozen=True)
class Record:
    name: Annotated[str, Meta(pattern=r"^\w+$", max_length=5, description="is not a word")]
    count: Annotated[int, Meta(ge=1, le=9)] = 1
    fraction: Annotated[float, Meta(gt=0, lt=1)] | None = None
    kind: Literal["peak", "mean"] = "peak"
    tags: Annotated[list[str], Meta(min_length=1, max_length=2)] = field(default_factory=list)
    extra: dict[str, object] = field(default_factory=dict)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"name": "a b"}, "name: 'a b' is not a word"),
        ({"name": "abcdef"}, "name: its length exceeds the maximum of 5"),
        ({"count": 0}, "count: 0 is below the minimum of 1"),
        ({"count": 10}, "count: 10 exceeds the maximum of 9"),
        ({"count": 2.0}, "count: expected an integer, got 2.0"),
        ({"fraction": 0.0}, "fraction: 0.0 must be greater than 0"),
        ({"fraction": 1.0}, "fraction: 1.0 must be less than 1"),
        ({"fraction": float("nan")}, "fraction: expected a number, got nan"),
        ({"kind": "peek"}, "kind: unknown value 'peek'. Did you mean 'peak'?"),
        ({"tags": []}, "tags: its length is below the minimum of 1"),
        ({"tags": ["a", 1]}, "tags, item 2: expected a string, got 1"),
        ({"extra": 3}, "extra: expected a mapping, got 3"),
        ({"cuont": 1}, "unknown key 'cuont'. Did you mean 'count'?"),
    ],
)
def test_validate_names_location_value_and_constraint(values, expected):
    with pytest.raises(ValidationError) as error:
        validate({"name": "a"} | values, Record)
    assert str(error.value) == expected


def test_validate_reports_every_error():
    with pytest.raises(ValidationError) as error:
        validate({"name": 1, "count": 0, "kind": "x"}, Record)
    assert len(str(error.value).splitlines()) == 3


def test_validate_coerces_typed_input():
    data = {"name": 7, "count": "3", "tags": "a", "kind": None}
    assert validate(data, Record, coerce=True) == Record("7", 3, tags=["a"])


def test_validate_uses_stored_keys_in_data_and_messages():
    stored_keys = {Record: {"title": "name", "n": "count"}}
    assert validate({"title": "a", "n": 2}, Record, stored_keys=stored_keys) == Record("a", 2)
    with pytest.raises(ValidationError, match="missing required key 'title'"):
        validate({"n": 2}, Record, stored_keys=stored_keys)


def test_validate_does_not_import_jsonschema_for_valid_data():
    code = "import sys; from earmark.validation import validate; validate([1], list[int]);"
    code += "print('jsonschema' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
