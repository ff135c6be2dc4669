"""An ONNX or TFLite model, named as `PATH:rate=HZ:window=SECONDS[:hop=SECONDS][:output=X]`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

from earmark.features.cepstra import FeatureError
from earmark.features.geometry import FrameGeometry
from earmark.validation import validate

_ORIGIN = re.compile(r"(.*?\.(?:onnx|tflite))(?::(.*))?", re.IGNORECASE | re.DOTALL)
# A colon that starts no setting belongs to a value, as in the tensor name `Identity:0`.
_SETTING_SEPARATOR = re.compile(r":(?=\s*\w+\s*=)")
_MAX_HOPS_PER_WINDOW = 100
_Seconds = Annotated[float, Meta(ge=0.01, le=25)]


@dataclass(frozen=True)
class _Settings:
    rate: Annotated[int, Meta(ge=4000, le=384_000)]
    window: _Seconds
    hop: _Seconds | None = None
    output: str = ""


@dataclass(frozen=True)
class ModelFile:
    """A file that maps a window of samples to an embedding. `output` names that tensor."""

    path: Path
    geometry: FrameGeometry
    output: str

    @classmethod
    def from_origin(cls, origin: str) -> Self:
        """Parse an `origin` for which `is_model_file` holds, without opening the file."""
        path, settings_text = split_origin(origin)
        pairs = [item.partition("=") for item in _SETTING_SEPARATOR.split(settings_text) if item]
        raw_settings = {key.strip().lower(): value.strip() for key, _, value in pairs}
        if not {"rate", "window"} <= raw_settings.keys() or len(raw_settings) < len(pairs):
            raise FeatureError(
                f"pretrained model {origin!r} needs its sample rate in Hz and its window in "
                f"seconds, once each, as in {path}:rate=16000:window=1"
            )
        settings = validate(raw_settings, _Settings, coerce=True, location=origin)
        hop = settings.hop or settings.window / 2
        if not settings.window / _MAX_HOPS_PER_WINDOW <= hop <= settings.window:
            raise FeatureError(
                f"{origin}: hop must be from 1/{_MAX_HOPS_PER_WINDOW} of the window to the window"
            )
        sample_counts = (round(seconds * settings.rate) for seconds in (settings.window, hop))
        return cls(Path(path), FrameGeometry(settings.rate, *sample_counts), settings.output)

    def format_origin(self) -> str:
        """Return the canonical text, which `from_origin` inverts."""
        geometry = self.geometry
        return (
            f"{self.path}:rate={geometry.sample_rate}:window={geometry.window_seconds:.9g}"
            f":hop={geometry.hop_seconds:.9g}" + (f":output={self.output}" if self.output else "")
        )


def is_model_file(origin: str) -> bool:
    """Return whether `origin` names an ONNX or TFLite file, with or without settings."""
    return bool(_ORIGIN.fullmatch(origin))


def split_origin(origin: str) -> tuple[str, str]:
    """Return the path and the settings of a model file. Any other `origin` has no settings."""
    match = _ORIGIN.fullmatch(origin)
    return (match[1], match[2] or "") if match else (origin, "")
