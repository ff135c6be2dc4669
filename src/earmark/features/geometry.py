"""How an embedding model divides audio into frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from earmark.errors import EarmarkError

FRAMES_PER_BATCH = 64
_SampleCount = Annotated[int, Meta(ge=1, le=10_000_000)]


@dataclass(frozen=True)
class FrameGeometry:
    """Frames of `window_samples`, one every `hop_samples`, of audio at `sample_rate` Hz.

    Frame `i` starts at sample `i * hop_samples`. The last frame is padded with zeros, so every
    sample is in a frame.
    """

    sample_rate: Annotated[int, Meta(ge=1000, le=1_000_000)]
    window_samples: _SampleCount
    hop_samples: _SampleCount

    def __post_init__(self) -> None:
        if not 1 <= self.hop_samples <= self.window_samples:
            raise EarmarkError(
                f"hop_samples must be from 1 to window_samples ({self.window_samples}), "
                f"not {self.hop_samples}"
            )

    @property
    def window_seconds(self) -> float:
        """The duration of a frame."""
        return self.window_samples / self.sample_rate

    @property
    def hop_seconds(self) -> float:
        """The time from the start of one frame to the start of the next."""
        return self.hop_samples / self.sample_rate

    def count_frames(self, sample_count: int) -> int:
        """Return the number of frames that cover `sample_count` samples."""
        if not sample_count:
            return 0
        return 1 + max(0, -((self.window_samples - sample_count) // self.hop_samples))

    def count_samples(self, frame_count: int) -> int:
        """Return the number of samples that `frame_count` (1 or more) consecutive frames span."""
        return self.window_samples + (frame_count - 1) * self.hop_samples

    def get_frame_times(self, frame_count: int, seconds: float, first_frame: int = 0) -> np.ndarray:
        """Return the (start, end) in seconds of each frame from `first_frame`: (frames, 2).

        A frame represents the hop at its center. The first and the last of the `frame_count`
        frames extend to the ends of the recording, whose duration is `seconds`.
        """
        margin = (self.window_samples - self.hop_samples) / 2
        edge_samples = np.arange(first_frame, frame_count + 1) * self.hop_samples + margin
        edges = np.minimum(edge_samples / self.sample_rate, seconds)
        if not first_frame:
            edges[0] = 0
        edges[-1] = seconds
        return np.column_stack([edges[:-1], edges[1:]])

    def compute_frame_energies(self, samples: np.ndarray) -> np.ndarray:
        """Compute the sum of squares of mono `samples` in each frame: (frames,) float64."""
        totals = np.r_[0, np.cumsum(np.square(samples, dtype=np.float64))]
        starts = np.arange(self.count_frames(len(samples))) * self.hop_samples
        return totals[np.minimum(starts + self.window_samples, len(samples))] - totals[starts]

    def iter_batches(
        self, blocks: Iterable[np.ndarray], frames_per_batch: int = FRAMES_PER_BATCH
    ) -> Iterator[np.ndarray]:
        """Yield float32 samples that span `frames_per_batch` frames, or fewer in the last batch.

        Each frame is in exactly one batch, whatever the sizes of the mono `blocks`.
        """
        batch_samples = self.count_samples(frames_per_batch)
        buffer: np.ndarray = np.zeros(0, np.float32)
        sample_count = yielded_frames = 0
        for block in blocks:
            sample_count += len(block)
            buffer = np.concatenate([buffer, block], dtype=np.float32)
            while len(buffer) >= batch_samples:
                yield buffer[:batch_samples]
                buffer = buffer[frames_per_batch * self.hop_samples :]
                yielded_frames += frames_per_batch
        if remaining_frames := self.count_frames(sample_count) - yielded_frames:
            yield np.pad(buffer, (0, self.count_samples(remaining_frames) - len(buffer)))
