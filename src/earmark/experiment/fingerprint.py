"""Hashes of a stage's code, because Snakemake does not track the modules that a rule imports."""

import ast
import atexit
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import yaml

from earmark.errors import EarmarkError
from earmark.experiment.libraries import LIBRARIES, get_library_version
from earmark.features.cepstral import list_family_modules, parse_feature
from earmark.features.extractor import FeatureSpec
from earmark.features.selection import make_pretrained_feature
from earmark.files import hash_file, hash_text, write_json
from earmark.training.system import SystemSpec

_SOURCE_DIRECTORY = Path(__file__).resolve().parents[2]
_DATA_FILE_GLOBS = {"earmark.corpus.datasets.sources": "public_files/*.tsv"}
_SyntaxSummary = tuple[str, tuple[str, ...]]
_syntax_cache: dict[str, _SyntaxSummary] = {}  # by the SHA-256 of a file's bytes


def encode_job_param(stage: str, settings: Mapping[str, object], watched: object) -> str:
    """Return sorted JSON of a stage's settings, its code's fingerprint and the `watched` value.

    This is a job's only checked param, because Snakemake compares several as an unordered set.
    """
    modules = {"earmark.stages.__main__", f"earmark.stages.{stage}"}
    modules.update(_iter_dynamic_imports(list(settings.values())))
    code_fingerprint = compute_code_fingerprint(tuple(sorted(modules)))
    job = {"stage": stage, "settings": settings, "watched": watched, "code": code_fingerprint}
    if isinstance(spec := settings.get("spec"), SystemSpec) and spec.classifier:
        job["classifier"] = compute_file_fingerprint(Path(spec.classifier))
    return json.dumps(msgspec.to_builtins(job), sort_keys=True, separators=(",", ":"))


def _iter_dynamic_imports(setting: object) -> Iterator[str]:
    """Yield the modules that a stage imports by name for the specs in `setting`."""
    if isinstance(setting, list):
        for item in setting:
            yield from _iter_dynamic_imports(item)
    elif isinstance(setting, SystemSpec):
        yield setting.module
        yield from _iter_dynamic_imports(setting.feature)
    elif isinstance(setting, FeatureSpec):
        yield setting.module
        yield from (make_pretrained_feature(origin).module for origin in setting.parts)
        if setting.source == "cepstral":
            yield type(parse_feature(setting.name)).__module__


@cache
def compute_code_fingerprint(modules: tuple[str, ...]) -> str:
    """Hash `modules`, their transitive imports from earmark, and the versions of their libraries.

    Comments, docstrings and formatting are ignored. A module that is imported by name at run time
    counts only if it is in `modules`, so one feature's code does not rerun another feature.
    """
    digests: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if package in LIBRARIES:
            digests[package] = get_library_version(LIBRARIES[package])
        elif package == "earmark" and name not in digests and (source := _find_source(name)):
            digests[name], imports = get_syntax_summary(source)
            pending.extend(imports)
            if name in _DATA_FILE_GLOBS:
                data_files = source.parent.glob(_DATA_FILE_GLOBS[name])
                digests |= {path.name: hash_file(path) for path in data_files}
    return hash_text(repr(sorted(digests.items())))[:16]


def compute_file_fingerprint(path: Path) -> str:
    """Hash a user's Python file, the local files that it imports, and their dependencies."""
    digest, imports = _scan_custom_code(path)
    if any(name.partition(".")[0] == "earmark" for name in imports):
        # Through earmark, the file can request any feature family by name.
        imports.update(["earmark.features", *list_family_modules()])
    return hash_text(repr((digest, compute_code_fingerprint(tuple(sorted(imports))))))


def hash_custom_code(path: Path) -> str:
    """Hash a user's Python file and the local files that it imports, without any library."""
    return _scan_custom_code(path)[0]


def _scan_custom_code(path: Path) -> tuple[str, set[str]]:
    """Return the hash of a file and its local imports, and every name that they import."""
    digests: dict[Path, str] = {}
    all_imports: set[str] = set()
    pending = [path]
    while pending:
        if (source := pending.pop()) not in digests:
            digests[source], imports = get_syntax_summary(source)
            all_imports.update(imports)
            for name in imports:
                pending.extend(_iter_module_files(path.parent, name))
    return hash_text(repr(sorted(digests.values()))), all_imports


@cache
def hash_report_section(path: Path, section: str) -> str:
    """Hash one section of a report spec, so that editing a table redraws no figure."""
    return hash_text(repr(_load_yaml(path)[section]))


@cache
def _load_yaml(path: Path) -> dict[str, object]:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def _find_source(module: str) -> Path | None:
    return next(_iter_module_files(_SOURCE_DIRECTORY, module), None)


def _iter_module_files(directory: Path, module: str) -> Iterator[Path]:
    stem = directory.joinpath(*module.split("."))
    return filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))


@cache
def get_syntax_summary(path: Path) -> _SyntaxSummary:
    """Return the hash of a file's syntax tree without docstrings, and the names that it imports."""
    code = path.read_bytes()
    if (key := hashlib.sha256(code).hexdigest()) not in _syntax_cache:
        _syntax_cache[key] = _summarize_syntax(code, path)
    return _syntax_cache[key]


def persist_syntax_cache(directory: Path) -> None:
    """Load the syntax summaries cached in `directory`, and save any new ones at exit.

    Parsing the package would take a fifth of a run with nothing to do.
    """
    parser_version = hash_text(sys.version + hash_file(__file__))[:16]
    path = directory / f"earmark-syntax-{parser_version}.json"
    with suppress(OSError, msgspec.DecodeError):
        _syntax_cache.update(msgspec.json.decode(path.read_bytes(), type=dict[str, _SyntaxSummary]))
    loaded_count = len(_syntax_cache)

    @atexit.register
    def save_cache() -> None:
        if len(_syntax_cache) > loaded_count:
            with suppress(OSError, EarmarkError):
                write_json(path, _syntax_cache)


def _summarize_syntax(code: bytes, path: Path) -> _SyntaxSummary:
    try:
        tree = ast.parse(code, str(path))
    except SyntaxError as error:
        raise EarmarkError(f"{path}, line {error.lineno}: {error.msg}") from None
    imports: list[str] = []
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            imports.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports.append(node.module)
            imports.extend(f"{node.module}.{alias.name}" for alias in node.names)
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            if statements := getattr(node, field, None):
                statements[:] = _remove_docstrings(statements)
                pending.extend(statements)
    return hash_text(ast.dump(tree)), tuple(imports)


def _remove_docstrings(statements: Iterable[ast.AST]) -> list[ast.AST]:
    return [
        statement
        for statement in statements
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
    ]
