"""The stage of the rule `embed_verdicts`."""

import logging
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.corpus.targets import PRESENT, get_verdict, has_verdict
from earmark.experiment.detector_data import load_embedding_model
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.recordings import iter_clip_readers
from earmark.experiment.stores.examples import write_examples
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import read_weights
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import SourceAudio
from earmark.training.detectors.verdicts import (
    MAX_DETECTION_SECONDS,
    embed_reviewed_detection,
    generate_false_alarm_mixes,
    get_context_seconds,
)

logger = logging.getLogger(__name__)


def run(
    *,
    output: Path,
    listing: Path,
    folds: Path,
    excerpts: Path,
    weights: Path | None,
    feature: FeatureSpec,
    cutoff_hz: int | None,
    label: int,
    seed: int,
) -> None:
    """Embed the reviewed detections of class `label`, and mixes of its false alarms."""
    mixing_folds, store = MixingFolds.load(listing, folds), RaggedArrayStore([excerpts])
    target = mixing_folds.targets[label - 1]
    model = load_embedding_model(feature, read_weights(weights), cutoff_hz)
    examples, false_alarms = [], []
    for verdict, start, audio in _iter_reviewed_audio(mixing_folds, target, model.geometry):
        is_correct = get_verdict(verdict, target) == PRESENT
        if verdict.seconds > MAX_DETECTION_SECONDS:
            logger.warning(
                "%s: the verdict at %g s lasts %.0f s, and only its first %d s are used",
                verdict.name,
                verdict.start,
                verdict.seconds,
                MAX_DETECTION_SECONDS,
            )
        end = start + min(verdict.seconds, MAX_DETECTION_SECONDS)
        examples.append(embed_reviewed_detection(audio, model, start, end, is_correct=is_correct))
        if not is_correct:
            false_alarms.append(audio)
    clips = mixing_folds.load_events(store, target)
    sampler = mixing_folds.make_background_sampler(store, use_background=True)
    examples += generate_false_alarm_mixes(false_alarms, clips, sampler, model, seed=seed)
    write_examples(output, examples)


def _iter_reviewed_audio(
    mixing_folds: MixingFolds, target: str, geometry: FrameGeometry
) -> Iterator[tuple[Clip, float, SourceAudio]]:
    """Yield each verdict on `target`, the seconds of context before it, and its audio."""
    verdict_ids = (verdict.id for verdict in mixing_folds.verdicts)
    folds_by_id = dict(zip(verdict_ids, mixing_folds.assign_verdicts(), strict=True))
    verdicts = [verdict for verdict in mixing_folds.verdicts if has_verdict(verdict, target)]
    context_seconds = get_context_seconds(geometry)
    # This sorts the verdicts and checks their files. The audio itself is read by seeking.
    checked_verdicts = (verdict for verdict, _ in iter_clip_readers(verdicts, geometry.sample_rate))
    for _, group in groupby(checked_verdicts, lambda verdict: verdict.content_hash):
        file_verdicts = list(group)
        starts = [max(0, verdict.start - context_seconds) for verdict in file_verdicts]
        ends = [
            verdict.start + min(verdict.seconds, MAX_DETECTION_SECONDS) + context_seconds
            for verdict in file_verdicts
        ]
        intervals = zip(starts, ends, strict=True)
        excerpts = read_intervals(file_verdicts[0].path, intervals, geometry.sample_rate)
        for verdict, start, samples in zip(file_verdicts, starts, excerpts, strict=True):
            if len(samples):
                yield verdict, verdict.start - start, SourceAudio(samples, folds_by_id[verdict.id])
