"""Grouping of soundtracks with clips, so that no model scores a source that it trained on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from earmark.corpus.checks import get_split_or_fold, merge_groups
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.inventory import Inventory, SkippedRow

# Keeps the soundtracks' groups distinct from the clips', and sorts them last.
_TRACK_PREFIX = "\U0010ffff"


def merge_soundtrack_groups(
    track_inventory: Inventory, clip_inventory: Inventory, copies: Iterable[tuple[Clip, Clip]] = ()
) -> tuple[list[Clip], list[Clip], list[SkippedRow]]:
    """Merge the groups of soundtracks and clips that share a file, a sound or a group name.

    Segments of one film may be in several groups, and so in several folds. No model could then
    score the film, so those groups are merged too.

    Args:
        track_inventory: The soundtracks.
        clip_inventory: The labeled clips.
        copies: Pairs of a part of a soundtrack and a clip of another file with the same audio.

    Returns:
        The regrouped soundtracks, the regrouped clips, and the soundtracks that are excluded: those
        whose clips the manifest puts in train, in dev or in several folds, and those that contain
        unrelated groups' recordings, which would otherwise become one group.
    """
    originals = defaultdict(set)
    for track, clip in copies:
        originals[track.content_hash].add((clip.content_hash, clip.group))
    reasons = {
        track.id: "contains the audio of clips of several groups"
        for track in track_inventory.clips
        if (pairs := originals[track.content_hash])
        and all(len(set(values)) > 1 for values in zip(*pairs, strict=True))
    }
    # The second pass undoes the merges that only an excluded soundtrack caused.
    for _ in range(2):
        tracks = [track for track in track_inventory.clips if track.id not in reasons]
        tracks, clips, leaks = _merge_groups(
            replace(track_inventory, clips=tracks), clip_inventory, originals
        )
        reasons |= leaks
    excluded_rows = [
        SkippedRow(track.line_number, track.name, reasons[track.id])
        for track in track_inventory.clips
        if track.id in reasons
    ]
    return tracks, clips, excluded_rows


def _merge_groups(
    track_inventory: Inventory,
    clip_inventory: Inventory,
    originals: Mapping[str, set[tuple[str, str]]],
) -> tuple[list[Clip], list[Clip], dict[str, str]]:
    """Return the regrouped soundtracks and clips, and why a soundtrack leaks, by id.

    `originals` has the content hash and group of each clip in a soundtrack, by the latter's hash.
    """
    clip_groups = defaultdict(set)
    for clip in clip_inventory.clips:
        clip_groups["file", clip.content_hash].add(clip.group)
    for name, group in clip_inventory.group_names.items():
        clip_groups["name", normalize_name(name)].add(group)
    track_keys = [(("file", track.content_hash), track.group) for track in track_inventory.clips]
    track_keys += [
        (("file", content_hash), track.group)
        for track in track_inventory.clips
        for content_hash, _ in originals[track.content_hash]
    ]
    track_groups = {track.group for track in track_inventory.clips}
    for name, group in track_inventory.group_names.items():
        if group in track_groups:
            track_keys.append((("name", normalize_name(name)), group))
    merged_groups = merge_groups(
        (_TRACK_PREFIX + track_group, clip_group)
        for key, track_group in track_keys
        for clip_group in clip_groups[key]
    )

    clips = [
        replace(clip, group=merged_groups.get(clip.group, clip.group))
        for clip in clip_inventory.clips
    ]
    partitions = defaultdict(set)
    for clip in clips:
        partitions[clip.group].add(get_split_or_fold(clip))
    tracks, leaks = [], {}
    for track in track_inventory.clips:
        group = merged_groups.get(_TRACK_PREFIX + track.group, "")
        tracks.append(replace(track, group=group or track.group))
        if group and (len(partitions[group]) > 1 or partitions[group] & {"train", "dev"}):
            leaks[track.id] = (
                "shares its group or its audio with clips in "
                f"{' and '.join(sorted(partitions[group]))}, so its score would not be held out"
            )
    return tracks, clips, leaks
