"""From the names in `pretrained` to features."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.features.cepstra import FeatureError
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec, slugify
from earmark.features.model_files import ModelFile, is_model_file, split_origin
from earmark.features.registry import check_pretrained_name

CEPSTRAL_FRAME_FEATURE = FeatureSpec("cepstra", source="frames")
DENSE_FEATURE = FeatureSpec("yamnet-dense", source="pretrained", origin="yamnet-dense")


def resolve_origin(name: str, locate_path: Callable[[str], str] = os.path.expanduser) -> str:
    """Return `name` with an absolute path if it is a file or a directory at `locate_path(name)`."""
    path = Path(locate_path(split_origin(name)[0]))
    # Unlike Path.is_dir and Path.is_file, these do not raise for a name that is too long.
    if not is_model_file(name):
        return str(path.resolve()) if os.path.isdir(path) else name  # noqa: PTH112
    if not os.path.isfile(path):  # noqa: PTH113
        raise FeatureError(f"the pretrained model {path} does not exist, or is not a file")
    # A link is not resolved, because its target may lack the suffix, as in a Hub cache.
    return replace(ModelFile.from_origin(name), path=path.absolute()).format_origin()


def resolve_pretrained_feature(
    name: str, locate_path: Callable[[str], str] = os.path.expanduser
) -> FeatureSpec:
    """Return the feature of an entry of `pretrained`, or raise `FeatureError`."""
    origin = resolve_origin(name, locate_path)
    if not is_model_file(origin):
        check_pretrained_name(origin)
    return make_pretrained_feature(origin)


def make_pretrained_feature(origin: str) -> FeatureSpec:
    """Return the feature that is named after the last component of the path of `origin`."""
    name = slugify(Path(split_origin(origin)[0]).name)
    return FeatureSpec(name, source="pretrained", origin=origin)


def has_model_file(feature: FeatureSpec) -> bool:
    """Return whether `feature` runs a user's ONNX or TFLite file."""
    return feature.source == "pretrained" and any(map(is_model_file, feature.origins))


def choose_frame_feature(pretrained_features: Sequence[FeatureSpec]) -> FeatureSpec:
    """Return the feature of detectors and indexes.

    That is the first of `pretrained_features` or, with a model file, the concatenation of all but
    the Whispers. YAMNet stands for its dense embeddings, and no model for the cepstral ones.
    """
    features = [DENSE_FEATURE if item.origin == "yamnet" else item for item in pretrained_features]
    if not any(map(has_model_file, features)):
        return features[0] if features else CEPSTRAL_FRAME_FEATURE
    parts = sorted(
        {feature for feature in features if not feature.is_whisper},
        key=lambda part: (-get_frame_geometry(part).hop_seconds, part.name, part.origin),
    )
    if len(parts) == 1:
        return parts[0]
    name = "+".join(part.name for part in parts)
    return FeatureSpec(name, source="pretrained", parts=tuple(part.origin for part in parts))
