"""Locating a Whisper model's files, in a directory or on the Hugging Face Hub.

Only JSON and safetensors are ever downloaded or opened: no pickles, and no code.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import NotRequired, TypedDict, TypeVar

from earmark.errors import EarmarkError
from earmark.features.extractor import Precision
from earmark.files import hash_file, hash_text

_CONFIG_FILE = "config.json"
_GENERATION_FILE = "generation_config.json"
_WEIGHTS_FILE = "model.safetensors"
_INDEX_FILE = "model.safetensors.index.json"
_SHARD_PATTERN = "model-*-of-*.safetensors"
# These have the same weights on every machine. Any other repository uses its main branch.
_PINNED_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
# ONNX Runtime copies the weights. The estimate is above the peaks that were measured.
_BASE_MEMORY_MB, _WEIGHT_COPIES = 300, 2.2

_Document = TypeVar("_Document")


class WhisperConfig(TypedDict):
    """The keys that earmark reads from config.json. Other sizes come from the weights' shapes."""

    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_attention_heads: int
    decoder_attention_heads: int
    decoder_start_token_id: int
    activation_function: NotRequired[str]
    tie_word_embeddings: NotRequired[bool]


class _GenerationConfig(TypedDict, total=False):
    lang_to_id: dict[str, int] | None


class _ShardIndex(TypedDict, total=False):
    weight_map: dict[str, str]


def is_extra_installed() -> bool:
    """Return whether the packages of the `pretrained` extra can be imported."""
    return all(map(find_spec, ("huggingface_hub", "onnx", "onnxruntime", "safetensors")))


def require_extra() -> None:
    """Raise an error with the install command unless the `pretrained` extra is installed."""
    if not is_extra_installed():
        raise EarmarkError(
            'Pretrained models need the "pretrained" extra. In a checkout of earmark, run '
            'pip install ".[pretrained]". Elsewhere, run pip install "earmark[pretrained] @ URL" '
            "with the file:// URL of its wheel or the git+ URL of its repository."
        )


def locate_model(origin: str | Path, sha256: str = "") -> Path:
    """Return the directory of the Whisper model `origin`, a directory or a Hub repository.

    A repository is downloaded once, then used offline. With `sha256`, the directory's weights have
    that hash, even if the Hub has replaced them since.
    """
    require_extra()
    path = Path(origin).expanduser()
    if path.is_file():
        raise EarmarkError(
            f"{path} is a file. Pass the directory that contains {_CONFIG_FILE} and "
            f"{_WEIGHTS_FILE}."
        )
    candidates = [_validate_model(path)] if path.is_dir() else _iter_snapshots(str(origin), sha256)
    for directory in candidates:
        if not sha256 or compute_weights_sha256(directory) == sha256:
            return directory
    raise EarmarkError(
        f"{origin}: these are not the weights that the model was trained on "
        f"(SHA-256 {sha256}). Pass a directory with those weights, or train again."
    )


def compute_weights_sha256(directory: str | Path) -> str:
    """Compute the SHA-256 of the weights file, or of the shards' hashes joined by newlines."""
    return _combine_hashes([hash_file(path) for path in list_weight_files(Path(directory))])


def list_weight_files(directory: Path) -> list[Path]:
    """Return the single safetensors file, or every shard that the index lists."""
    if (directory / _WEIGHTS_FILE).is_file():
        return [directory / _WEIGHTS_FILE]
    index_path = directory / _INDEX_FILE
    shards = _read_json(index_path, _ShardIndex).get("weight_map") if index_path.is_file() else None
    if not shards:
        raise EarmarkError(
            f"{directory} has no {_WEIGHTS_FILE}. Pickled weights (.bin, .pt) can run code and "
            "are never loaded: save the model as safetensors."
        )
    paths = sorted({directory / Path(name).name for name in shards.values()})
    if missing_names := [path.name for path in paths if not path.is_file()]:
        raise EarmarkError(f"{directory} is missing weight shards: {', '.join(missing_names)}.")
    return paths


def list_model_files(directory: Path) -> list[Path]:
    """Return the config files and the weight files in `directory`."""
    config_paths = (directory / name for name in (_CONFIG_FILE, _GENERATION_FILE))
    return [*filter(Path.is_file, config_paths), *list_weight_files(directory)]


def read_model_type(directory: Path) -> str | None:
    """Return the `model_type` in the directory's config.json, or None if either is missing."""
    if not (directory / _CONFIG_FILE).is_file():
        return None
    model_type = _read_json(directory / _CONFIG_FILE, dict).get("model_type")
    return None if model_type is None else str(model_type)


def read_config(directory: Path, name: str | None = None) -> WhisperConfig:
    """Read config.json, which must be Whisper's. Errors call the model `name`, if it is given."""
    name = name or str(directory)
    if not (directory / _CONFIG_FILE).is_file():
        raise EarmarkError(f"{name} is not a Whisper model: it has no {_CONFIG_FILE}.")
    if (model_type := read_model_type(directory)) != "whisper":
        raise EarmarkError(f"{name} is not a Whisper model: its model_type is {model_type!r}.")
    return _read_json(directory / _CONFIG_FILE, WhisperConfig)


def estimate_memory_mb(directory: Path, precision: Precision, layers: Sequence[int] = ()) -> int:
    """Estimate the peak memory of converting and running a model, as `WhisperNetwork` does."""
    config, weight_bytes = read_config(directory), 1 if precision == "int8" else 4
    encoder_layer_count = max(layers, default=config["encoder_layers"])
    decoder_layer_count = 0 if layers else config["decoder_layers"]
    # A layer uses 12 square matrices' worth of weights, and a decoder layer 2 more in float32.
    bytes_per_element = 12 * weight_bytes * (encoder_layer_count + decoder_layer_count)
    bytes_per_element += 2 * 4 * decoder_layer_count
    weights_mb = bytes_per_element * config["d_model"] ** 2 / 1e6
    return math.ceil(_BASE_MEMORY_MB + _WEIGHT_COPIES * weights_mb)


def read_language_tokens(directory: Path) -> dict[str, int]:
    """Return the token of each language code, in token order. English-only models have none."""
    if not (directory / _GENERATION_FILE).is_file():
        return {}
    tokens = _read_json(directory / _GENERATION_FILE, _GenerationConfig).get("lang_to_id") or {}
    return {name.strip("<|>"): tokens[name] for name in sorted(tokens, key=tokens.__getitem__)}


def _validate_model(directory: Path) -> Path:
    read_config(directory)
    list_weight_files(directory)
    return directory


def _read_json(path: Path, schema: type[_Document]) -> _Document:
    import msgspec

    try:
        return msgspec.convert(json.loads(path.read_bytes()), schema)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise EarmarkError(f"{path} cannot be read as a model's JSON: {error}") from error


def _combine_hashes(hashes: list[str]) -> str:
    return hashes[0] if len(hashes) == 1 else hash_text("\n".join(hashes))


def _iter_snapshots(repository: str, sha256: str) -> Iterator[Path]:
    """Yield the default revision, and any other that may have `sha256`, cached ones first."""
    revision = _PINNED_REVISIONS.get(repository)
    # The cache takes precedence, so that a rerun needs no network and uses the same weights.
    if default_snapshot := _find_cached_snapshot(repository, revision):
        yield default_snapshot
    if sha256:
        for cached_commit in _list_cached_commits(repository):
            snapshot = _find_cached_snapshot(repository, cached_commit)
            if snapshot and snapshot != default_snapshot:
                yield snapshot
    if not default_snapshot:
        yield _download_snapshot(repository, revision)
    if sha256 and (commit := _find_commit(repository, sha256)):
        yield _download_snapshot(repository, commit)


def _fetch_files(
    repository: str, revision: str | None, *patterns: str, offline: bool = False
) -> Path:
    from huggingface_hub import snapshot_download

    directory = snapshot_download(
        repository,
        revision=revision,
        allow_patterns=[_CONFIG_FILE, _GENERATION_FILE, *patterns],
        local_files_only=offline,
    )
    return Path(directory)


def _find_cached_snapshot(repository: str, revision: str | None) -> Path | None:
    with suppress(OSError, ValueError, EarmarkError):
        directory = _fetch_files(repository, revision, offline=True)
        # Another program may have cached the weights without the list of languages.
        if (directory / _GENERATION_FILE).is_file():
            return _validate_model(directory)
    return None


def _list_cached_commits(repository: str) -> list[str]:
    from huggingface_hub import scan_cache_dir
    from huggingface_hub.errors import CacheNotFound

    try:
        entries = [entry for entry in scan_cache_dir().repos if entry.repo_id == repository]
    except CacheNotFound:
        return []
    return sorted(revision.commit_hash for entry in entries for revision in entry.revisions)


def _download_snapshot(repository: str, revision: str | None) -> Path:
    # The config comes first, to reject another model type before its weights are downloaded.
    with _translate_hub_errors(repository):
        config_directory = _fetch_files(repository, revision)
    read_config(config_directory, repository)
    with _translate_hub_errors(repository):
        directory = _fetch_files(repository, revision, _WEIGHTS_FILE, _INDEX_FILE, _SHARD_PATTERN)
    return _validate_model(directory)


def _find_commit(repository: str, sha256: str) -> str | None:
    """Return the newest commit whose weights have `sha256`, by the hashes that the Hub lists."""
    from huggingface_hub import list_repo_commits, model_info

    try:
        for commit in list_repo_commits(repository):
            files = model_info(repository, revision=commit.commit_id, files_metadata=True).siblings
            hashes = {file.rfilename: file.lfs.sha256 for file in files or [] if file.lfs}
            shards = [hashes[name] for name in sorted(hashes) if fnmatch(name, _SHARD_PATTERN)]
            if sha256 == (hashes.get(_WEIGHTS_FILE) or _combine_hashes(shards)):
                return commit.commit_id
    except Exception as error:  # as in `_translate_hub_errors`
        raise EarmarkError(
            f"{repository}: these are not the weights that the model was trained on (SHA-256 "
            f"{sha256}), and the Hub's other revisions could not be searched "
            f"({_format_cause(error)}). Run once with network access, or pass a directory with "
            "those weights."
        ) from error
    return None


@contextmanager
def _translate_hub_errors(repository: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError

    try:
        yield
    except HFValidationError as error:
        raise EarmarkError(
            f"{repository} is neither a directory nor a Hub repository name, such as "
            "openai/whisper-tiny."
        ) from error
    # The client's network errors have no common base class across its versions.
    except Exception as error:
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if getattr(response, "status_code", None) in (401, 403, 404):
            raise EarmarkError(
                f"{repository} is neither a directory nor an accessible repository on the Hugging "
                "Face Hub. Check its spelling, as in openai/whisper-tiny, and your access to it."
            ) from error
        raise EarmarkError(
            f"{repository} is not in the local cache and could not be downloaded "
            f"({_format_cause(error)}). Run once with network access, or pass a directory with its "
            f"{_CONFIG_FILE}, {_GENERATION_FILE} and {_WEIGHTS_FILE}."
        ) from error


def _format_cause(error: Exception) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0]
