"""Pass a job's settings, files and wildcards from its rule to its stage's `run` function."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec

Wildcards = Mapping[str, object]


class KeyedBy:
    """Annotation for an input that `run` takes as a dict, nested one level per wildcard.

    For example, `Annotated[dict[str, list[Path]], KeyedBy("system")]` has each system's files.
    """

    def __init__(self, *wildcard_names: str) -> None:
        self.wildcard_names = wildcard_names


def encode_job_files(
    files: Mapping[str, str | Sequence[str]],
    wildcards: Wildcards,
    wildcards_by_path: Mapping[str, Wildcards],
) -> str:
    """Return one line of JSON with a job's named files, each with its wildcards if it has any."""
    entries = {
        name: [
            (path, wildcards_by_path.get(path))
            for path in ([paths] if isinstance(paths, str) else paths)
        ]
        for name, paths in files.items()
    }
    return json.dumps({"files": entries, "wildcards": wildcards}, separators=(",", ":"))


def build_arguments(
    run: Callable[..., None], settings: Mapping[str, object], files_json: str, thread_count: int
) -> dict[str, object]:
    """Return the keyword arguments of `run`, converted to their annotated types.

    Every setting and named file must be a parameter. A remaining parameter that is named after a
    wildcard, or `thread_count`, receives that value.

    Args:
        run: The stage's function.
        settings: The JSON values of the rule's settings.
        files_json: The result of `encode_job_files`.
        thread_count: The number of threads that the job may use.
    """
    annotations = run.__annotations__
    job = json.loads(files_json)
    optional_values = job["wildcards"] | {"thread_count": thread_count}
    arguments = {
        name: msgspec.convert(value, annotations[name], strict=False)
        for name, value in optional_values.items()
        if name in annotations and name not in settings and name not in job["files"]
    }
    for name, value in settings.items():
        arguments[name] = msgspec.convert(value, annotations[name])
    for name, entries in job["files"].items():
        arguments[name] = _group_files(name, entries, annotations[name])
    return arguments


def _group_files(
    name: str,
    entries: Sequence[tuple[str, Wildcards]],
    annotation: Any,
    wildcard_names: Sequence[str] = (),
) -> object:
    """Arrange `(path, wildcards)` entries as the dict, list or single path in `annotation`."""
    if get_origin(annotation) is Annotated:
        annotation, keyed_by = get_args(annotation)
        wildcard_names = keyed_by.wildcard_names
    if wildcard_names:
        key_type, value_type = get_args(annotation)
        groups: dict[object, list[tuple[str, Wildcards]]] = {}
        for path, wildcards in entries:
            groups.setdefault(key_type(wildcards[wildcard_names[0]]), []).append((path, wildcards))
        return {
            key: _group_files(name, group, value_type, wildcard_names[1:])
            for key, group in groups.items()
        }
    paths = [Path(path) for path, _ in entries]
    if annotation == list[Path]:
        return paths
    if len(paths) > 1 or (not paths and annotation is Path):
        raise TypeError(f"parameter {name!r} takes one file, but the rule passes {len(paths)}")
    return paths[0] if paths else None


PathsByExperiment = Annotated[dict[str, Path], KeyedBy("experiment")]
PathsByFeature = Annotated[dict[str, Path], KeyedBy("feature")]
PathsByName = Annotated[dict[str, Path], KeyedBy("name")]
PathsBySystem = Annotated[dict[str, Path], KeyedBy("system")]
