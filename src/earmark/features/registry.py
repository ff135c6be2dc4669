"""The modules behind the stored names of features.

`FeatureSpec` imports this module by name, so it is in no feature's fingerprint: a new entry
reruns nothing, and a changed entry reruns only the features that use it.
"""

import os
import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from earmark.errors import format_suggestion
from earmark.features.cepstra import FeatureError
from earmark.features.model_files import is_model_file

# The keys are stored in model files and must not change.
_SOURCE_MODULES = {
    "cepstral": "earmark.features.cepstral",
    "frames": "earmark.features.cepstral_embedding",
    "own": "earmark.features.custom",
    "concatenation": "earmark.features.concatenation",
}
_NAMED_MODEL_MODULES = {
    "yamnet": "earmark.features.pretrained.yamnet",
    "yamnet-dense": "earmark.features.pretrained.yamnet_dense",
}
# Models in a directory or a Hub repository, by the `model_type` of their config.json.
_MODEL_TYPE_MODULES = {"whisper": "earmark.features.pretrained.whisper"}
_MODEL_FILE_MODULES = {"file": "earmark.features.file_embedding"}

_HUB_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SUGGESTED_REPOSITORIES = [
    f"openai/whisper-{size}" for size in ("tiny", "base", "small", "medium", "large-v3")
]


def get_extractor_module(source: str, origin: str) -> str:
    """Return the name of the module whose `EXTRACTOR` computes a `FeatureSpec`."""
    if source != "pretrained":
        return _SOURCE_MODULES[source]
    modules = _MODEL_FILE_MODULES | _MODEL_TYPE_MODULES | _find_named_models()
    return modules[get_architecture(origin)]


def get_architecture(origin: str) -> str:
    """Return the architecture of a pretrained model, or raise `FeatureError`.

    `origin` is a model's name, a file, a directory or a Hub repository. It is not opened, because
    a saved model may name a path that has moved. The last two must be Whisper, whose loader
    rejects a config.json of any other model type.
    """
    if origin in _find_named_models():
        return origin
    if is_model_file(origin):
        return "file"
    if Path(origin).name != origin:  # a path, or owner/name
        return "whisper"
    raise _make_unknown_model_error(origin)


def check_pretrained_name(origin: str) -> None:
    """Raise `FeatureError` unless `origin` is a model's name, a directory or a Hub repository.

    A directory's config.json must have a supported model type. A repository's is checked when it
    is downloaded, before its weights, so this function needs no network.
    """
    if origin in _find_named_models():
        return
    # Unlike Path.is_dir and Path.exists, these do not raise for a name that is too long.
    if os.path.isdir(origin):  # noqa: PTH112
        weights = import_module(f"{_MODEL_TYPE_MODULES['whisper']}.weights")
        if (model_type := weights.read_model_type(Path(origin))) not in _MODEL_TYPE_MODULES:
            cause = f"its model_type is {model_type!r}" if model_type else "it has no model_type"
            raise FeatureError(
                f"unsupported pretrained model {origin!r}: {cause} in config.json. "
                f"{_format_supported_models()}"
            )
    elif os.path.exists(origin):  # noqa: PTH110
        raise FeatureError(
            f"unsupported pretrained model {origin!r}: it is a file. {_format_supported_models()}"
        )
    elif not _HUB_REPOSITORY.fullmatch(origin):
        raise _make_unknown_model_error(origin)


@cache
def _find_named_models() -> dict[str, str]:
    """Map each model name to its module. An unlisted module is named after its file."""
    listed_modules = {*_NAMED_MODEL_MODULES.values(), *_MODEL_TYPE_MODULES.values()}
    modules = {
        module.name: f"earmark.features.pretrained.{module.name}"
        for module in pkgutil.iter_modules([Path(__file__).with_name("pretrained")])
    }
    unlisted = {name: module for name, module in modules.items() if module not in listed_modules}
    return unlisted | _NAMED_MODEL_MODULES


def _make_unknown_model_error(origin: str) -> FeatureError:
    if Path(origin).name != origin:
        hint = "No such directory exists."
    else:
        hint = format_suggestion(origin, [*_find_named_models(), *_SUGGESTED_REPOSITORIES])
    return FeatureError(f"unknown pretrained model {origin!r}. {hint} {_format_supported_models()}")


def _format_supported_models() -> str:
    return (
        f"Supported: {', '.join(sorted(_find_named_models()))}, or a Whisper model as a directory "
        "or a Hugging Face Hub repository (owner/name). For any other model, export it to ONNX or "
        "TFLite, and name it as in model.onnx:rate=16000:window=1."
    )
