"""Removing confounds: audio with one bandwidth, one level and one duration."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from earmark.audio.measurements import compute_level_dbfs

CutoffHz = Annotated[int, Meta(ge=1000, le=48_000)]
_TARGET_LEVEL_DBFS, _MAX_GAIN_DB = -26, 40


@dataclass(frozen=True)
class ConfoundNormalization:
    """The recording properties in which the classes differ. It is falsy if there are none.

    The field names are stored in the provenance of model cards, and must not change.

    Attributes:
        band: The low-pass cutoff in Hz.
        level: Whether the level is normalized.
        seconds: The duration of the parts that audio is split into.
    """

    band: CutoffHz | None = None
    level: bool = False
    seconds: Annotated[float, Meta(ge=1, le=30)] | None = None

    def __bool__(self) -> bool:
        return bool(self.band or self.level or self.seconds)

    def format_description(self) -> str:
        """Return a sentence for a report or a model card, or "" if nothing is normalized."""
        steps = []
        if self.band:
            steps.append(f"audio is low-pass filtered at {self.band:,} Hz")
        if self.level:
            steps.append("levels are normalized")
        if self.seconds:
            steps.append(f"audio is split into parts of {self.seconds:g} s")
        return f"To remove shortcuts, {', and '.join(steps)}." if steps else ""

    def count_parts(self, seconds: float) -> int:
        """Return the number of parts that cover `seconds` of audio."""
        return math.ceil(seconds / self.seconds) if self.seconds else 1

    def normalize_audio(
        self, samples: np.ndarray, sample_rate: int, part_count: int
    ) -> list[np.ndarray]:
        """Filter and scale mono `samples`, and split them into `part_count` parts.

        The parts overlap as much as is needed for each to have the full duration.
        """
        # Cepstral features do not need soxr.
        from earmark.audio.resample import concatenate_blocks, limit_bandwidth

        samples = concatenate_blocks(limit_bandwidth([samples], sample_rate, self.band))
        if self.level and len(samples):
            gain_db = min(_TARGET_LEVEL_DBFS - compute_level_dbfs(samples), _MAX_GAIN_DB)
            samples = samples * np.float32(10 ** (gain_db / 20))
        if part_count < 2 or not self.seconds:
            return [samples]
        part_samples = min(len(samples), round(self.seconds * sample_rate))
        starts = np.linspace(0, len(samples) - part_samples, part_count).astype(int)
        return [samples[start : start + part_samples] for start in starts]
