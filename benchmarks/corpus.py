"""The public corpora, and corpora of any size that are generated from their excerpts.

Generated clips share excerpts, so they are valid for timing only, and not for error rates.
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.decode import load
from earmark.audio.noise import sample_excerpt
from earmark.cli.terminal import install_log_handler
from earmark.corpus.clip import Clip
from earmark.corpus.download import ensure_corpus
from earmark.corpus.manifest import write_manifest
from earmark.corpus.public import PUBLIC

CLIPS_PER_GROUP = 9  # the detection paper has 6,269 clips of 698 soundtracks
EXCERPTS_PER_SECOND = 4  # Longer excerpts would overlap, and clips be detected as duplicates.
TEST_FRACTION = 2140 / 6269


def ensure_corpora(data_directory: Path, *manifest_names: str) -> None:
    """Verify or download the corpora of the public `manifest_names`, logging to stderr."""
    install_log_handler()
    for manifest_name in manifest_names:
        for corpus_name in PUBLIC[manifest_name].corpora:
            ensure_corpus(corpus_name, data_directory)


@cache
def _load_audio_by_label(
    data_directory: Path, manifest_name: str, sample_rate: int
) -> dict[str, np.ndarray]:
    """Return the concatenated recordings of each class of a public manifest."""
    paths_by_label = defaultdict(list)
    for clip in PUBLIC[manifest_name].rows(data_directory.resolve()):
        paths_by_label[clip.label].append(clip.path)
    return {
        label: np.concatenate([load(path, sample_rate) for path in dict.fromkeys(paths)])
        for label, paths in sorted(paths_by_label.items())
    }


def write_corpus(
    data_directory: Path,
    manifest_name: str,
    output_directory: Path,
    *,
    clip_count: int,
    sample_rate: int,
    clip_seconds: int,
    assign_splits: bool,
) -> Path:
    """Write 16-bit WAV files and their manifest, and return the manifest's path.

    Args:
        data_directory: The directory of the public corpora.
        manifest_name: The public manifest that provides the classes and the excerpts.
        output_directory: The directory to create. Its name is the prefix of the group names.
        clip_count: The number of files, which is also the random seed.
        sample_rate: The sample rate in Hz.
        clip_seconds: The duration of each file.
        assign_splits: Whether to assign groups of `CLIPS_PER_GROUP` clips to train and test.
            Otherwise each clip is a group, and has no split.
    """
    audio_by_label = _load_audio_by_label(data_directory, manifest_name, sample_rate)
    labels, rng = list(audio_by_label), np.random.default_rng(clip_count)
    group_size = CLIPS_PER_GROUP if assign_splits else 1
    excerpt_count = clip_seconds * EXCERPTS_PER_SECOND
    boundaries = np.linspace(0, clip_seconds * sample_rate, excerpt_count + 1, dtype=int)
    output_directory.mkdir(parents=True)
    clips = []
    for clip_index in range(clip_count):
        group_index = clip_index // group_size
        label, path = labels[group_index % len(labels)], output_directory / f"{clip_index}.wav"
        # Some excerpts are of a random class. Otherwise every system's error rate would be zero.
        uses_clip_label = rng.random(excerpt_count) < rng.random()
        excerpt_labels = np.where(uses_clip_label, label, rng.choice(labels, excerpt_count))
        excerpts = [
            sample_excerpt(audio_by_label[excerpt_label], sample_count, rng)
            for excerpt_label, sample_count in zip(excerpt_labels, np.diff(boundaries), strict=True)
        ]
        samples = np.concatenate(excerpts) * rng.uniform(0.5, 1)
        soundfile.write(path, samples, sample_rate, "PCM_16")
        split = None
        if assign_splits:
            split = "test" if group_index * group_size < clip_count * TEST_FRACTION else "train"
        clips.append(Clip(str(path), label, f"{output_directory.name}-{group_index}", split=split))
    manifest_path = output_directory / "manifest.csv"
    write_manifest(manifest_path, clips)
    return manifest_path
