"""docs/python-reference.md agrees with the signatures and result types of the public API."""

import dataclasses
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import earmark
from earmark.corpus.clip import Clip
from earmark.inference.base_model import Model
from earmark.inference.stream import Stream

REFERENCE = (Path(__file__).parents[2] / "docs" / "python-reference.md").read_text("utf-8")
INTRODUCTION, *SECTIONS = REFERENCE.split("\n### ")
SIGNATURE_PATTERN = re.compile(r"```text\n([\w.]+)(\(.*\))(?: -> (.*))?\n```", re.DOTALL)
SIGNATURES = {
    match[1]: (match[2], match[3], section)
    for section in SECTIONS
    if (match := SIGNATURE_PATTERN.search(section))
}
METHODS = {
    method.__qualname__: method
    for method in (Model.predict, Model.scan, Model.stream, Stream.feed, Stream.close)
}


def resolve_callable(name):
    return METHODS.get(name) or pkgutil.resolve_name(name)


def get_parameters(function):
    """Return the parameters of `function` without `self` and without annotations."""
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]


def read_table_names(text, first_heading):
    """Return the names in the first column of the table that starts with `first_heading`."""
    table = text.partition(f"| {first_heading} |")[2].partition("\n\n")[0]
    first_cells = re.findall(r"^\|(.*?)\|", table, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", "".join(first_cells)))


def iter_result_types(annotation):
    """Yield the dataclasses and named tuples in `annotation`, and recursively in their fields."""
    for argument in typing.get_args(annotation):
        yield from iter_result_types(argument)
    origin = typing.get_origin(annotation) or annotation
    # The reference lists only the manifest columns of a `Clip`.
    if origin is not Clip and (dataclasses.is_dataclass(origin) or hasattr(origin, "_fields")):
        yield origin
        for field_type in typing.get_type_hints(origin).values():
            yield from iter_result_types(field_type)


def test_reference_has_a_signature_for_every_exported_callable():
    expected = set(METHODS)
    for name in set(earmark.__all__) - {"EarmarkError"}:
        value = getattr(earmark, name)
        members = (
            [f"{name}.{item}" for item in value.__all__] if inspect.ismodule(value) else [name]
        )
        expected.update(f"earmark.{member}" for member in members)
    assert expected - set(SIGNATURES) == set()


def test_documented_signatures_match_parameters_defaults_and_return_types():
    for name, (parameter_text, return_text, _) in SIGNATURES.items():
        function = resolve_callable(name)
        namespace = {"MfccSettings": earmark.features.MfccSettings}
        exec(f"def documented{parameter_text}: ...", namespace)
        assert get_parameters(namespace["documented"]) == get_parameters(function), name
        if not inspect.isclass(function):
            annotation = inspect.formatannotation(inspect.signature(function).return_annotation)
            assert return_text == re.sub(r"\w+\.|'", "", annotation), name


def test_parameter_tables_describe_exactly_the_parameters():
    common_names = read_table_names(INTRODUCTION, "Common parameter")
    for name, (_, _, section) in SIGNATURES.items():
        expected = {parameter.name for parameter in get_parameters(resolve_callable(name))}
        assert read_table_names(section, "Parameter") == expected - common_names, name


def test_field_tables_describe_exactly_the_fields_of_every_result_type():
    expected = {
        result_type.__name__: set(typing.get_type_hints(result_type))
        for name in SIGNATURES
        for result_type in iter_result_types(
            inspect.signature(resolve_callable(name)).return_annotation
        )
    }
    documented = {
        section.partition("\n")[0]: field_names
        for section in SECTIONS
        if (field_names := read_table_names(section, "Field"))
    }
    assert documented == expected
