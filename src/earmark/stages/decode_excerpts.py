"""The stage of the rule `decode_excerpts`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from earmark.audio.chunking import MIN_PRETRAINED_CHUNK_SECONDS, get_skip_reason
from earmark.audio.decode import AudioError
from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.corpus.targets import get_target_events
from earmark.experiment.mixing_folds import MAX_EXCERPT_SECONDS, MixingFolds, get_event_key
from earmark.experiment.recordings import iter_clip_chunks
from earmark.experiment.stores.ragged import ChunkArray, write_ragged_arrays

_MAX_EVENTS_PER_CELL = 5


def run(*, output: Path, listing: Path, folds: Path, sample_rate: int) -> None:
    """Decode some of each target's clips, and the audio that they are mixed into."""
    mixing_folds = MixingFolds.load(listing, folds)
    negatives, minutes = mixing_folds.select_mix_backgrounds()
    clips: set[Clip] = set()
    for index in (*negatives, *minutes):
        clip, parts = mixing_folds.clips[index], mixing_folds.negative_parts.get(index, [])
        clips.update([_select_interval(clip, *part) for part in parts] or [clip])
    for target in mixing_folds.targets:
        for index in mixing_folds.select_event_clips(target):
            clips.update(_list_event_clips(mixing_folds.clips[index], target))
    # Above the default rate, playback is slower: durations are limited at that speed.
    playback_rate = min(sample_rate, DEFAULT_SAMPLE_RATE)
    max_seconds = MAX_EXCERPT_SECONDS * playback_rate / sample_rate
    excerpts = [
        _select_interval(clip, clip.start, clip.start + max_seconds)
        if clip.seconds > max_seconds
        else clip
        for clip in clips
    ]

    def iter_usable_chunks() -> Iterator[ChunkArray]:
        for clip, chunks in iter_clip_chunks(excerpts, sample_rate):
            with suppress(AudioError):  # `embed_frames` reads the same clip, and reports the error
                for first_sample, samples in chunks:
                    if not get_skip_reason(samples, playback_rate, MIN_PRETRAINED_CHUNK_SECONDS):
                        yield clip.id, first_sample, samples

    write_ragged_arrays(output, iter_usable_chunks(), allow_int16=False)


def _list_event_clips(clip: Clip, target: str) -> list[Clip]:
    """Return `clip` or, if it has an `events` cell for `target`, a sample of those events."""
    events = [event for event in get_target_events(clip, target) if event[0] < clip.file_seconds]
    step = -(-len(events) // _MAX_EVENTS_PER_CELL) or 1
    keyed_clip = replace(clip, id=get_event_key(clip, target))
    return [_select_interval(keyed_clip, *event) for event in events[::step]] or [keyed_clip]


def _select_interval(clip: Clip, start: float, end: float) -> Clip:
    return replace(clip, start=start, end=end, seconds=end - start)
