"""Several embedding models as one, at the highest of their sample rates and frame rates."""

from collections import deque
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from earmark.audio.resample import resample_blocks
from earmark.features.embedding import (
    EmbeddingModel,
    get_embedding_model_class,
    get_frame_geometry,
    open_embedding_model,
)
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry
from earmark.features.pretrained import PretrainedModel
from earmark.features.selection import make_pretrained_feature

_DIGEST_LENGTH = 64
_PART_FRAMES_PER_BATCH = 8  # A part with a long hop reads this many frames ahead.


class ConcatenatedEmbeddingModel(EmbeddingModel, PretrainedModel):
    """Each frame of the last part, after the nearest frame of every other part. Thread-safe."""

    @classmethod
    def get_geometry(cls, feature: FeatureSpec) -> FrameGeometry:
        """Return the frames of the last part, at the highest sample rate of any part."""
        geometries = [get_frame_geometry(make_pretrained_feature(part)) for part in feature.parts]
        sample_rate, last = max(item.sample_rate for item in geometries), geometries[-1]
        durations = last.window_seconds, last.hop_seconds
        return FrameGeometry(sample_rate, *(round(seconds * sample_rate) for seconds in durations))

    @classmethod
    def get_envelope_size(cls, feature: FeatureSpec) -> int:
        """Return that of the last part, whose values end each vector."""
        last = make_pretrained_feature(feature.parts[-1])
        return get_embedding_model_class(last).get_envelope_size(last)

    def load_resources(self) -> None:
        """Load each part. `sha256` is the concatenation of their hashes."""
        self._parts = [
            open_embedding_model(
                make_pretrained_feature(origin),
                self.sha256[index * _DIGEST_LENGTH :][:_DIGEST_LENGTH],
                self.search_paths,
            )
            for index, origin in enumerate(self.feature.parts)
        ]
        self._pretrained = [part for part in self._parts if isinstance(part, PretrainedModel)]
        self.dimension = sum(part.dimension for part in self._parts)
        self.weights_path = self._pretrained[0].weights_path
        self.cost = sum(part.cost for part in self._pretrained)

    def get_weights_sha256(self) -> str:
        """Concatenate the hashes of the parts."""
        return "".join(part.get_weights_sha256() for part in self._pretrained)

    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Return the mean of the frames' vectors: (1, dimension) float32."""
        return self.embed_frames(samples).mean(axis=0, keepdims=True)

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed `samples` as a whole recording: (frames, dimension) float32."""
        return np.concatenate([*self.embed_batches([samples])])

    def embed_batches(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the (frames, dimension) vectors of each of `batches`."""
        geometry = self.geometry
        own_batches, *part_batches = _tee_batches(batches, 1 + len(self._parts))
        readers = [
            _NearestFrameReader(part, self._iter_part_samples(part, copies))
            for part, copies in zip(self._parts, part_batches, strict=True)
        ]
        first_frame = 0
        for batch in own_batches:
            frames = first_frame + np.arange(geometry.count_frames(len(batch)))
            center_seconds = frames * geometry.hop_seconds + geometry.window_seconds / 2
            yield np.hstack([reader.read_vectors(center_seconds) for reader in readers])
            first_frame += len(frames)

    def encode_vectors(self, vectors: np.ndarray) -> bytes:
        """Serialize each part's columns as a flag for each frame that differs, and those frames."""
        offsets = np.cumsum([part.dimension for part in self._parts[:-1]])
        encoded_parts = []
        for part, columns in zip(self._parts, np.hsplit(vectors, offsets), strict=True):
            is_new = np.r_[True, (columns[1:] != columns[:-1]).any(axis=1)]
            encoded_parts.append((is_new.tobytes(), part.encode_vectors(columns[is_new])))
        return msgspec.msgpack.encode(encoded_parts)

    def decode_vectors(self, data: bytes) -> np.ndarray:
        """Invert `encode_vectors`, bit for bit."""
        encoded_parts = msgspec.msgpack.decode(data, type=list[tuple[bytes, bytes]])
        return np.hstack(
            [
                part.decode_vectors(frames)[np.frombuffer(flags, bool).cumsum() - 1]
                for part, (flags, frames) in zip(self._parts, encoded_parts, strict=True)
            ]
        )

    def _iter_part_samples(
        self, part: EmbeddingModel, batches: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Yield the recording that the overlapping `batches` span, at the rate of `part`."""
        overlap = self.geometry.window_samples - self.geometry.hop_samples
        blocks = (
            (batch[overlap if index else 0 :], self.geometry.sample_rate)
            for index, batch in enumerate(batches)
        )
        return resample_blocks(blocks, part.geometry.sample_rate)


def _tee_batches(batches: Iterable[np.ndarray], count: int) -> list[Iterator[np.ndarray]]:
    """Return `count` iterators over `batches`. `itertools.tee` would retain up to 57 more."""
    source = iter(batches)
    queues: list[deque[np.ndarray]] = [deque() for _ in range(count)]

    def iter_queue(queue: deque[np.ndarray]) -> Iterator[np.ndarray]:
        while True:
            if not queue:
                if (batch := next(source, None)) is None:
                    return
                for each_queue in queues:
                    each_queue.append(batch)
            yield queue.popleft()

    return [*map(iter_queue, queues)]


class _NearestFrameReader:
    """Embeds `blocks` on demand, and keeps only the vectors that a later time can need."""

    def __init__(self, model: EmbeddingModel, blocks: Iterable[np.ndarray]) -> None:
        self._geometry = model.geometry
        self._batches = model.embed_batches(model.iter_batches(blocks, _PART_FRAMES_PER_BATCH))
        self._vectors, self._first_frame = np.empty((0, model.dimension), np.float32), 0

    def read_vectors(self, times: np.ndarray) -> np.ndarray:
        """Return the vector that is centered nearest to each of the increasing `times`."""
        positions = (times - self._geometry.window_seconds / 2) / self._geometry.hop_seconds
        indices = np.rint(positions).astype(int) - self._first_frame
        while len(self._vectors) <= max(indices[-1], 0):
            if (batch := next(self._batches, None)) is None:
                break
            self._vectors = np.concatenate([self._vectors, batch])
        indices = indices.clip(0, len(self._vectors) - 1)
        vectors = self._vectors[indices]
        self._vectors = self._vectors[indices[-1] :]
        self._first_frame += indices[-1]
        return vectors


EXTRACTOR = ConcatenatedEmbeddingModel
