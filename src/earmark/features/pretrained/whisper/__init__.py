"""OpenAI's Whisper, from a Hugging Face Hub repository or a directory: one vector per chunk."""

import os
import re
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.extractor import Precision
from earmark.features.geometry import FrameGeometry
from earmark.features.pretrained import PretrainedModel
from earmark.features.pretrained.whisper.network import SAMPLE_RATE, WhisperNetwork
from earmark.features.pretrained.whisper.weights import (
    compute_weights_sha256,
    locate_model,
    read_config,
    require_extra,
)

# The only repositories that are downloaded because a model file names them.
_OPENAI_REPOSITORY = re.compile(
    r"openai/whisper-((tiny|base|small|medium)(\.en)?|large(-v2|-v3|-v3-turbo)?)"
)
# For one layer of whisper-tiny. Attention grows with the width, and the rest with its square.
_LAYER_COST = {"int8": 4.0, "float32": 8.0}


@cache
def load_whisper(
    directory: Path,
    sha256: str = "",
    precision: Precision = "float32",
    layers: tuple[int, ...] = (),
) -> WhisperNetwork:
    """Load a `WhisperNetwork`, once per process.

    `sha256` is only a cache key, which distinguishes weights that replaced others in `directory`.
    """
    return WhisperNetwork(directory, precision, layers)


class WhisperExtractor(PretrainedModel):
    """Whisper's decoder state, or its pooled encoder layers. Thread-safe.

    A chunk of up to 30 s is one frame, which is embedded at its own length and not padded.
    """

    geometry = FrameGeometry(
        SAMPLE_RATE, window_samples=30 * SAMPLE_RATE, hop_samples=30 * SAMPLE_RATE
    )

    def load_resources(self) -> None:
        """Locate the weights and read their config. The network is loaded on first use."""
        require_extra()
        self.weights_path = (
            self._find_in_search_paths() if self.search_paths else self._find_at_origin()
        )
        config, layers = read_config(self.weights_path), self.feature.layers
        if max(layers, default=0) > config["encoder_layers"]:
            raise EarmarkError(
                f"{self.feature.name} has no layer {max(layers)}: its encoder has "
                f"{config['encoder_layers']} layers"
            )
        self.dimension = config["d_model"] * (2 * len(layers) or 1)
        # The convolutions count as half a layer. The decoder runs on one token, and adds little.
        depth = max(layers, default=config["encoder_layers"]) + 0.5
        self.cost = _LAYER_COST[self.feature.precision] * depth * (config["d_model"] / 384) ** 1.6

    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Embed up to 30 s of mono samples at 16 kHz: (1, dimension) float32."""
        return self._network.embed_chunk(samples)[None]

    def get_weights_sha256(self) -> str:
        """Hash the safetensors files."""
        return compute_weights_sha256(self.weights_path)

    @cached_property
    def _network(self) -> WhisperNetwork:
        feature = self.feature
        return load_whisper(self.weights_path, self.sha256, feature.precision, feature.layers)

    def _find_in_search_paths(self) -> Path:
        """Skip the paths that do not match, which may be for other members of the model."""
        error_messages = []
        for search_path in self.search_paths:
            try:
                directory = locate_model(search_path)
            except EarmarkError as error:
                error_messages.append(str(error))
                continue
            if compute_weights_sha256(directory) == self.sha256:
                return directory
            error_messages.append(
                f"{directory}: these are not the weights that the model was trained on "
                f"({self.feature.name}, SHA-256 {self.sha256})."
            )
        raise EarmarkError(" ".join(error_messages))

    def _find_at_origin(self) -> Path:
        origin = self.feature.origin
        # Unlike Path.is_dir, this does not raise for a name that is too long.
        is_directory = os.path.isabs(origin) and os.path.isdir(origin)  # noqa: PTH112, PTH117
        if self.sha256 and not is_directory and not _OPENAI_REPOSITORY.fullmatch(origin):
            raise EarmarkError(
                f"the model needs the pretrained weights {origin!r}, which are neither a local "
                "directory nor one of OpenAI's Whisper models. Name them with --pretrained "
                "(pretrained= in Python)"
            )
        return locate_model(origin, self.sha256)


EXTRACTOR = WhisperExtractor
