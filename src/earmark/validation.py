"""Convert the data of a config, a protocol or a model header to typed values.

msgspec converts valid data. It stops at the first error and reports it as text, so a value that
it rejects is passed to jsonschema, which reports the failed constraint as data. jsonschema is
imported only then, because every workflow job imports this module.
"""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from earmark.errors import EarmarkError, format_suggestion

T = TypeVar("T")
StoredKeys = Mapping[type, Mapping[str, str]]
"""For each record type, its stored keys and the attribute that each one sets."""
_Location = tuple[str, ...]

_TYPE_NAMES = {
    bool: "true or false",
    dict: "a mapping",
    float: "a number",
    int: "an integer",
    list: "a list",
    str: "a string",
    tuple: "a list",
}
# By JSON Schema keyword.
_CONSTRAINT_MESSAGES = {
    "maximum": "{value} exceeds the maximum of {limit}",
    "minimum": "{value} is below the minimum of {limit}",
    "exclusiveMaximum": "{value} must be less than {limit}",
    "exclusiveMinimum": "{value} must be greater than {limit}",
    **dict.fromkeys(("maxItems", "maxLength"), "its length exceeds the maximum of {limit}"),
    **dict.fromkeys(("minItems", "minLength"), "its length is below the minimum of {limit}"),
    "pattern": "{value} {description}",
}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class ValidationError(EarmarkError):
    """Invalid data. The message has one line for each error, with its location."""

    def __init__(self, messages: list[str]) -> None:
        super().__init__("\n  ".join(messages))


def validate(
    data: object,
    annotation: type[T],
    *,
    coerce: bool = False,
    location: str = "",
    stored_keys: StoredKeys | None = None,
) -> T:
    """Convert `data` to `annotation`, or raise a `ValidationError` that lists every error.

    Args:
        data: Built-in values, as JSON or YAML parsers return them.
        annotation: The target type, such as a dataclass with `msgspec.Meta` constraints.
        coerce: Accept what users type: a string for a number or boolean, one value for a list,
            and an empty value for the default.
        location: The prefix of each error message.
        stored_keys: The keys of the record types whose keys are not their attribute names.
    """
    validator = _Validator(coerce, stored_keys or {})
    result = validator.convert(data, annotation, (location,) if location else ())
    if validator.errors:
        raise ValidationError(validator.errors)
    return result


class _Validator:
    """Converts from the leaves up, so that one invalid value hides no other."""

    def __init__(self, coerce: bool, stored_keys: StoredKeys) -> None:
        self._coerce, self._stored_keys = coerce, stored_keys
        self.errors: list[str] = []

    def convert(self, value: object, annotation: Any, location: _Location) -> Any:
        if get_origin(annotation) in (Union, UnionType):
            if value is None and NoneType in get_args(annotation):
                return None
            annotation = _select_union_member(value, annotation)
        error_count = len(self.errors)
        value = self._convert_children(value, _strip_metadata(annotation), location)
        if len(self.errors) == error_count:
            try:
                return msgspec.convert(value, annotation)
            except msgspec.ValidationError as error:
                self._add_error(location, self._describe_error(value, annotation) or str(error))
            except EarmarkError as error:
                self._add_error(location, str(error))
        return None

    def _convert_children(self, value: object, annotation: Any, location: _Location) -> object:
        base_type, parameters = _get_base_type(annotation), get_args(annotation)
        if base_type in (list, tuple) and (isinstance(value, list | tuple) or self._coerce):
            items = value if isinstance(value, list | tuple) else [value]
            return [
                self.convert(item, parameters[0], (*location, f"item {number}"))
                for number, item in enumerate(items, 1)
            ]
        if base_type is dict and isinstance(value, dict):
            if not parameters:
                return self._convert_fields(value, annotation, location)
            return {
                key: self.convert(item, parameters[1], (*location, str(key)))
                for key, item in value.items()
            }
        return _coerce_scalar(value, base_type) if self._coerce else value

    def _convert_fields(
        self, data: Mapping[str, object], record_type: type, location: _Location
    ) -> dict[str, object]:
        attributes, fields = self._get_attributes(record_type), {}
        for key, value in data.items():
            if key not in attributes:
                suggestion = format_suggestion(str(key), attributes)
                self._add_error(location, f"unknown key {reprlib.repr(key)}. {suggestion}")
            elif value is not None or not self._coerce:
                annotation = _get_field_types(record_type)[attributes[key]]
                fields[attributes[key]] = self.convert(value, annotation, (*location, key))
        return fields

    def _get_attributes(self, record_type: type) -> Mapping[str, str]:
        names = _get_field_types(record_type)
        return self._stored_keys.get(record_type) or {name: name for name in names}

    def _describe_error(self, value: Any, annotation: Any) -> str | None:
        """Return the constraint that `value` violates, or None if a record's own check failed."""
        from jsonschema import Draft202012Validator

        value_text, base_type = reprlib.repr(value), _get_base_type(annotation)
        if base_type is Literal:
            suggestion = format_suggestion(str(value), map(str, get_args(annotation)))
            return f"unknown value {value_text}. {suggestion}"
        # The hook gives `object` a schema without constraints.
        schema = msgspec.json.schema(annotation, schema_hook=lambda _: {"title": "any value"})
        errors = Draft202012Validator(schema).iter_errors(value)
        # The children are converted already, so only the errors of the value itself apply.
        error = next((error for error in errors if not error.path), None)
        if error is None and base_type in (dict, list, tuple):
            return None
        if error is None or error.validator not in (*_CONSTRAINT_MESSAGES, "required"):
            # JSON Schema accepts NaN within any bounds, and 2.0 as an integer.
            return f"expected {_TYPE_NAMES[base_type]}, got {value_text}"
        if error.validator == "required":
            missing = set(error.validator_value) - set(value)
            keys = self._get_attributes(_strip_metadata(annotation)).items()
            return f"missing required key {next(key for key, name in keys if name in missing)!r}"
        return _CONSTRAINT_MESSAGES[error.validator].format(
            value=value_text,
            limit=str(error.validator_value).removesuffix(".0"),
            description=error.schema.get("description"),
        )

    def _add_error(self, location: _Location, message: str) -> None:
        self.errors.append(f"{', '.join(location)}: {message}" if location else message)


@cache
def _get_field_types(record_type: type) -> dict[str, object]:
    return get_type_hints(record_type, include_extras=True)


def _strip_metadata(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _get_base_type(annotation: Any) -> Any:
    """Return the built-in type that represents `annotation`: `dict` for any record."""
    annotation = _strip_metadata(annotation)
    if is_dataclass(annotation) or is_typeddict(annotation):
        return dict
    return get_origin(annotation) or annotation


def _select_union_member(value: object, union: Any) -> Any:
    """Return the union's record type for a mapping, and otherwise its first other type."""
    members = [member for member in get_args(union) if member is not NoneType]
    is_mapping = isinstance(value, dict)
    return next(
        (member for member in members if (_get_base_type(member) is dict) == is_mapping), members[0]
    )


def _coerce_scalar(value: object, base_type: Any) -> object:
    if isinstance(value, str) and base_type in (int, float):
        with suppress(ValueError):
            return base_type(value)
    if isinstance(value, str) and base_type is bool:
        return _BOOLEANS.get(value.lower(), value)
    return str(value) if base_type is str and type(value) in (int, float) else value
