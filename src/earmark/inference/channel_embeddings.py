"""Embed each group of channels over the parts of a recording in which it is a group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from earmark.audio.channels import ChannelGroup, group_channels, mix_group
from earmark.audio.chunking import BufferedAudioReader
from earmark.features.embedding import EmbeddingModel

FRAMES_PER_STEP = 8
"""The frames that are grouped and scored together. It divides `FRAMES_PER_BATCH`."""
_CONTEXT_SECONDS = 3.0  # at the playback speed: more than any model reads on each side of a frame


class _Step(NamedTuple):
    samples: np.ndarray  # that its frames span, of shape (samples,) or (samples, channels)
    groups: list[ChannelGroup]


@dataclass
class _GroupStream:
    """The embeddings of one group. `vectors` are computed but unused, from `first_frame`."""

    batches: Iterator[np.ndarray]
    first_frame: int
    vectors: np.ndarray
    last_step: int  # the latest step so far that has the group

    def read_from(self, frame: int) -> np.ndarray:
        """Return the computed vectors from `frame`: at least a step, unless the recording ends."""
        while self.first_frame + len(self.vectors) < frame + FRAMES_PER_STEP:
            if (batch := next(self.batches, None)) is None:
                break
            self.vectors = np.concatenate([self.vectors, batch]) if len(self.vectors) else batch
        self.vectors, self.first_frame = self.vectors[frame - self.first_frame :], frame
        return self.vectors


class ChannelGroupEmbedder:
    """Groups the channels of `reader` at each step, and embeds the mix of each group.

    A group is embedded with its own context on both sides, so its vectors are those of a whole
    recording of its mix. Memory is constant, and no result depends on `frames_per_batch`.
    """

    def __init__(
        self, model: EmbeddingModel, reader: BufferedAudioReader, frames_per_batch: int
    ) -> None:
        self._model, self._frames_per_batch = model, frames_per_batch
        self._step_samples = FRAMES_PER_STEP * model.geometry.hop_samples
        self._overlap = model.geometry.window_samples - model.geometry.hop_samples
        self._context_steps = math.ceil(_CONTEXT_SECONDS * model.playback_rate / self._step_samples)
        self._unread_steps = enumerate(self._iter_steps(reader))
        self._steps: dict[int, _Step] = {}

    def iter_batches(self) -> Iterator[list[np.ndarray]]:
        """Yield each group's (frames, dimension) vectors for consecutive runs of whole steps."""
        streams: dict[ChannelGroup, _GroupStream] = {}
        index = 0
        while step := self._get_step(index):
            streams = {
                group: stream
                for group, stream in streams.items()
                if index - stream.last_step <= self._context_steps
            }
            for group in step.groups:
                streams[group] = streams.get(group) or self._open_stream(group, index)
            batch = [streams[group].read_from(index * FRAMES_PER_STEP) for group in step.groups]
            frame_count, stop = min(map(len, batch)), index + 1
            while (stop + 1 - index) * FRAMES_PER_STEP <= frame_count:
                if self._steps[stop].groups != step.groups:
                    break
                stop += 1
            yield [vectors[: (stop - index) * FRAMES_PER_STEP] for vectors in batch]
            for group in step.groups:
                streams[group].last_step = stop - 1
            for old_index in range(index - self._context_steps, stop - self._context_steps):
                self._steps.pop(old_index, None)
            index = stop

    def _get_step(self, index: int) -> _Step | None:
        """Return the step at `index`, which is at most the first unread one, or None at the end."""
        if index not in self._steps and (item := next(self._unread_steps, None)):
            self._steps[item[0]] = item[1]
        return self._steps.get(index)

    def _iter_steps(self, reader: BufferedAudioReader) -> Iterator[_Step]:
        groups: list[ChannelGroup] = []
        for start in count(0, self._step_samples):
            samples = reader.read(start, start + self._step_samples + self._overlap)
            if len(samples) <= (self._overlap if start else 0):
                return
            # Silence continues one of the previous groups, which needs no new context.
            groups = group_channels(samples) or groups[:1] or [tuple(range(samples[0].size))]
            yield _Step(samples, groups)

    def _open_stream(self, group: ChannelGroup, step_index: int) -> _GroupStream:
        first_step, model = max(step_index - self._context_steps, 0), self._model
        blocks = self._iter_group_samples(group, first_step, step_index)
        batches = model.embed_batches(model.iter_batches(blocks, self._frames_per_batch))
        no_frames = np.empty((0, model.dimension), np.float32)
        return _GroupStream(batches, first_step * FRAMES_PER_STEP, no_frames, step_index)

    def _iter_group_samples(
        self, group: ChannelGroup, first_step: int, last_step: int
    ) -> Iterator[np.ndarray]:
        """Yield the mix of `group` from `first_step`, until no step with the group needs more."""
        index = first_step
        while index <= last_step + self._context_steps and (step := self._get_step(index)):
            if group in step.groups:
                last_step = index
            yield mix_group(step.samples[self._overlap * (index > first_step) :], group)
            index += 1
