"""The interface from audio to vectors, for both the workflow and saved models.

`registry` maps a feature's `source` and `origin` to a module. That module's `EXTRACTOR` is
imported by name, so that a change to it reruns only its own features.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from earmark.audio.chunking import MIN_CHUNK_SECONDS
from earmark.features.cepstra import FeatureError, MfccSettings, mfcc
from earmark.features.normalization import ConfoundNormalization

Text = Annotated[str, Meta(pattern=r"^[^\x00]*$", description="contains a NUL character")]
SampleRate = Annotated[int, Meta(ge=4000, le=96_000)]
LayerIndex = Annotated[int, Meta(ge=0, le=100)]
Precision = Literal["float32", "int8"]
_REGISTRY_MODULE = "earmark.features.registry"


def slugify(text: str) -> str:
    """Return a feature's name as it appears in file names: `SDC7,1,3,7` becomes `SDC7.1.3.7`."""
    return re.sub(r"[^A-Za-z0-9.+]+", "-", text.replace(",", ".")).strip("-")


@dataclass(frozen=True)
class FeatureSpec:
    """The settings that identify a feature.

    Attributes:
        name: Its name in protocols and tables.
        mute: Frames whose c0 is below this threshold are excluded.
        source: A cepstral family, the cepstral embedding model (`frames`), a pretrained model, or
            a custom file (`own`).
        origin: A pretrained model's name, repository, directory or file (see `ModelFile`), or a
            custom feature's file.
        precision: The data type of Whisper's matrix products.
        layers: The layers of Whisper's encoder to pool, where 0 is its convolutions. If empty, the
            feature is the decoder's state.
        embedding: Whether a custom feature returns one vector per chunk.
        sample_rate: The rate in Hz at which an embedding model that supports other playback speeds
            reads audio. 0 is the model's own.
        parts: The origins of the embedding models whose vectors are concatenated, if `origin` is
            empty. The last one has the shortest hop.
    """

    name: Annotated[str, Meta(max_length=1000)]
    mute: Annotated[float, Meta(ge=0, le=1e12)] = 0.0
    source: Literal["cepstral", "frames", "pretrained", "own"] = "cepstral"
    origin: Text = ""
    precision: Precision = "float32"
    layers: tuple[LayerIndex, ...] = ()
    embedding: bool = False
    sample_rate: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    parts: Annotated[tuple[Text, ...], Meta(max_length=10)] = ()

    @property
    def key(self) -> str:
        """The identifier of the feature in file names."""
        mute = f"_mute{self.mute:g}" if self.mute else ""
        return slugify(self.name) + mute + (f"_{self.sample_rate}Hz" if self.sample_rate else "")

    @property
    def origins(self) -> tuple[str, ...]:
        """The origin of each model that the feature runs."""
        return self.parts or (self.origin,)

    @property
    def is_whisper(self) -> bool:
        """Whether the feature is a pretrained model with Whisper's architecture."""
        if self.source != "pretrained" or self.parts:
            return False
        return import_module(_REGISTRY_MODULE).get_architecture(self.origin) == "whisper"

    @property
    def module(self) -> str:
        """The qualified name of the module that defines the feature's `EXTRACTOR`."""
        return import_module(_REGISTRY_MODULE).get_extractor_module(
            "concatenation" if self.parts else self.source, self.origin
        )


@dataclass(frozen=True)
class FrontEnd:
    """The audio preprocessing that all systems of an experiment share.

    Attributes:
        sample_rate: The rate in Hz to which audio is decoded.
        mfcc: The settings of the cepstral features.
        wideband: Whether a pretrained model gets the file decoded at its native sample rate,
            instead of the audio at `sample_rate` upsampled.
        min_seconds: Shorter audio gets no decision.
        normalization: What is applied to a chunk for the systems that are `uniform`.
    """

    sample_rate: SampleRate
    mfcc: MfccSettings
    wideband: bool = False
    min_seconds: Annotated[float, Meta(ge=0.01, le=1)] = MIN_CHUNK_SECONDS
    normalization: ConfoundNormalization = field(default_factory=ConfoundNormalization)

    def __post_init__(self) -> None:
        for name, value, minimum, maximum in (
            ("window_ms", self.mfcc.window_ms, 5, 200),
            ("shift_ms", self.mfcc.shift_ms, 1, 100),
            ("lifter", self.mfcc.lifter, 0, 10**6),
        ):
            if not minimum <= value <= maximum:
                raise FeatureError(f"mfcc: {name} must be from {minimum} to {maximum}, not {value}")
        # Reject settings that are invalid at this sample rate here, instead of once per file.
        silence = np.zeros(self.mfcc.get_window_samples(self.sample_rate), np.float32)
        mfcc(silence, self.sample_rate, self.mfcc)


@dataclass(frozen=True)
class AudioChunk:
    """The input of an extractor.

    Attributes:
        samples: Mono float32 at the front end's sample rate.
        get_cepstra: Returns (frames, coefficients) MFCCs, which may be stored, or shared with
            overlapping chunks.
        wideband_samples: The same interval, decoded at a pretrained model's native sample rate.
    """

    samples: np.ndarray
    get_cepstra: Callable[[MfccSettings], np.ndarray]
    wideband_samples: np.ndarray | None = None

    @classmethod
    def from_samples(
        cls, samples: np.ndarray, sample_rate: int, wideband_samples: np.ndarray | None = None
    ) -> "AudioChunk":
        """Create a chunk that computes its cepstra on demand.

        A chunk shorter than `MIN_CHUNK_SECONDS` has no cepstra, since they would be too few to
        normalize. Only a pretrained model can score it.
        """
        mfcc_input = samples if len(samples) >= MIN_CHUNK_SECONDS * sample_rate else samples[:0]
        return cls(samples, cache(partial(mfcc, mfcc_input, sample_rate)), wideband_samples)

    def get_samples_at(self, native_sample_rate: int, sample_rate: int) -> np.ndarray:
        """Return `wideband_samples`, or else `samples` resampled from `sample_rate` Hz."""
        from earmark.audio.resample import resample_audio  # cepstral features do not need soxr

        if self.wideband_samples is not None:
            return self.wideband_samples
        return resample_audio(self.samples, sample_rate, native_sample_rate)

    def normalize_confounds(
        self, front_end: FrontEnd, wideband_rate: int | None
    ) -> list["AudioChunk"]:
        """Apply the front end's normalization, and return the parts that it splits the chunk into.

        `wideband_rate` is the sample rate of `wideband_samples`, in Hz.
        """
        normalization, sample_rate = front_end.normalization, front_end.sample_rate
        if not normalization:
            return [self]
        part_count = normalization.count_parts(len(self.samples) / sample_rate)
        parts = normalization.normalize_audio(self.samples, sample_rate, part_count)
        wideband_parts: Sequence[np.ndarray | None] = [None] * len(parts)
        if self.wideband_samples is not None and wideband_rate:
            wideband_parts = normalization.normalize_audio(
                self.wideband_samples, wideband_rate, part_count
            )
        return [
            AudioChunk.from_samples(part, sample_rate, wideband_part)
            for part, wideband_part in zip(parts, wideband_parts, strict=True)
        ]


class Extractor(ABC):
    """Converts chunks of audio to vectors.

    A feature with a `sha256` comes from a model file and is untrusted: its weights or code must
    have that hash, and are looked up in `search_paths` first.

    Threads can share any built-in extractor. A custom feature is as thread-safe as its code.
    """

    native_sample_rate: int | None = None
    """The sample rate of its input in Hz, if that is not the front end's."""
    dimension: int | None = None
    """The size of a vector, if that is known before extraction."""

    def __init__(
        self,
        feature: FeatureSpec,
        front_end: FrontEnd,
        sha256: str,
        search_paths: Sequence[str | Path],
    ) -> None:
        self.feature, self.front_end = feature, front_end
        self.sha256, self.search_paths = sha256, search_paths
        self.load_resources()

    @abstractmethod
    def load_resources(self) -> None:
        """Find and load what `extract_vectors` needs, or raise an `EarmarkError`."""

    @abstractmethod
    def extract_vectors(self, chunk: AudioChunk) -> np.ndarray:
        """Compute (vectors, dimension) float32. A chunk without vectors gets no decision."""

    def extract_from_parts(self, parts: Sequence[AudioChunk]) -> np.ndarray:
        """Compute (vectors, dimension) float32 for a chunk that is split into `parts`."""
        return np.concatenate([self.extract_vectors(part) for part in parts])


def open_extractor(
    feature: FeatureSpec,
    front_end: FrontEnd,
    sha256: str = "",
    search_paths: Sequence[str | Path] = (),
) -> Extractor:
    """Load the extractor of `feature`. `sha256` and `search_paths` are as for `Extractor`."""
    return import_module(feature.module).EXTRACTOR(feature, front_end, sha256, search_paths)
