"""The stage of the rule `validate_manifest`."""

import logging
from pathlib import Path

import msgspec

from earmark.corpus.frequency_range import (
    DEFAULT_SAMPLE_RATE,
    choose_sample_rate,
    format_covered_range,
)
from earmark.experiment.config import SubsetSpec
from earmark.experiment.invalidation import compute_sources_signature, write_token
from earmark.experiment.inventories import (
    analyze_clips_cached,
    build_inventories,
    check_subsets,
    choose_shard_count,
    merge_inventories,
    summarize_inventory,
)
from earmark.experiment.role_overlap import FingerprintCache, list_training_sources
from earmark.experiment.stores.listing import write_listing
from earmark.experiment.stores.packed import write_packed
from earmark.experiment.stores.summary import InventorySummary
from earmark.files import hash_file

logger = logging.getLogger(__name__)


def run(
    *,
    listing: Path,
    summary: Path,
    training_sources: Path,
    clips: Path,
    soundtracks: Path | None,
    noise: Path | None,
    background: Path | None,
    beds: Path | None,
    verdicts: Path | None,
    label_column: str,
    targets: list[str],
    has_detectors: bool,
    has_dense_feature: bool,
    model_sample_rate: int,
    frequency_range: list[float] | None,
    skip_bad_files: bool,
    keep_shortcuts: bool,
    shard_count: int | None,
    subsets: list[SubsetSpec],
    token: str,
    analysis_fingerprint: str,
    thread_count: int,
) -> None:
    """Validate the source of each role, and write the listing, summary and training sources."""
    optional_sources = {
        "clips": clips,
        "soundtracks": soundtracks,
        "noise": noise,
        "background": background,
        "beds": beds,
        "verdicts": verdicts,
    }
    sources = {role: source for role, source in optional_sources.items() if source}
    # Computed first, so that a file that changes during validation reruns this job.
    signature = compute_sources_signature(sources.values())
    work_directory = listing.parent
    inventories = build_inventories(
        sources,
        work_directory,
        label_column=label_column,
        targets=targets,
        has_detectors=has_detectors,
        skip_bad_files=skip_bad_files,
        thread_count=thread_count,
    )
    labeled_clips = inventories["clips"].clips
    check_subsets(subsets, labeled_clips, clips)
    cache_path = work_directory / "surveys.msgpack"
    analyses = analyze_clips_cached(labeled_clips, cache_path, analysis_fingerprint, thread_count)
    fingerprints = {clip_id: analysis.fingerprint for clip_id, analysis in analyses.items()}
    cache = FingerprintCache(
        work_directory / "fingerprints.msgpack", analysis_fingerprint, fingerprints, thread_count
    )
    inventory = merge_inventories(
        sources, inventories, analyses, cache, targets, has_detectors=has_detectors
    )
    write_packed(
        training_sources,
        list_training_sources(inventory.clips_by_role, inventory.group_hashes, cache),
    )
    cache.save()
    sample_rate = DEFAULT_SAMPLE_RATE
    if has_detectors:
        training_clips = [clip for clip in inventory.clips_by_role["clips"] if clip.split != "test"]
        sample_rate = choose_sample_rate(training_clips, targets, frequency_range)

    shard_counts = {
        role: choose_shard_count(role, role_clips, shard_count)
        for role, role_clips in inventory.clips_by_role.items()
    }
    write_listing(listing, inventory.clips_by_role, shard_counts)
    record = summarize_inventory(
        inventory,
        shard_counts,
        targets,
        keep_shortcuts=keep_shortcuts,
        sample_rate=sample_rate,
        model_sample_rate=model_sample_rate,
    )
    record = msgspec.structs.replace(record, training_digest=hash_file(training_sources))
    if sample_rate != DEFAULT_SAMPLE_RATE:
        _log_frequency_range(record, model_sample_rate, has_dense_feature=has_dense_feature)
    write_token(summary, token, signature, **msgspec.to_builtins(record))


def _log_frequency_range(
    summary: InventorySummary, model_sample_rate: int, *, has_dense_feature: bool
) -> None:
    covered_range = format_covered_range(summary.sample_rate)
    if has_dense_feature:
        logger.info("detectors decode at %d Hz, and cover %s", summary.sample_rate, covered_range)
    elif not DEFAULT_SAMPLE_RATE < summary.sample_rate <= model_sample_rate:
        logger.warning(
            "the target needs the frequency range %s, which only the pretrained model yamnet can "
            "be shifted to, if it is used alone; this detector covers frequencies up to %d Hz",
            covered_range,
            model_sample_rate // 2,
        )
    if summary.sample_rate > DEFAULT_SAMPLE_RATE and summary.normalization.band:
        logger.warning(
            "one class was recorded at a lower sample rate, so frequencies above %d Hz are "
            "removed, and perhaps the target; add recordings of that class at the higher rate",
            summary.normalization.band,
        )
