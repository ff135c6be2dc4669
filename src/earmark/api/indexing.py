"""`earmark.index`: store the frame embeddings of an archive, for searches and repeated scans."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from earmark.api.experiment_options import PretrainedNames
from earmark.archive.arguments import (
    FilePath,
    check_path,
    check_paths,
    check_progress,
    choose_range_sample_rate,
)
from earmark.archive.file_list import BatchFile, is_in_shard, list_input_files
from earmark.archive.index.connection import is_index
from earmark.archive.index.database import IndexFile, create_index
from earmark.archive.index.writer import IndexResult, IndexWriter
from earmark.archive.options import check_files_from, check_shard
from earmark.archive.overwriting import check_output, lock_output
from earmark.archive.workers import resolve_jobs
from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.errors import EarmarkError
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import open_pretrained_model
from earmark.features.selection import (
    DENSE_FEATURE,
    choose_frame_feature,
    resolve_pretrained_feature,
)
from earmark.inference.detector_artifact import DetectorArtifact, EmbeddingSource
from earmark.inference.model_file import read_model
from earmark.messages import ProgressCallback, format_count

logger = logging.getLogger(__name__)


def index(
    paths: FilePath | Iterable[FilePath] = (),
    *,
    output: FilePath,
    files_from: FilePath | IO[bytes] | None = None,
    shard: tuple[int, int] | None = None,
    frequency_range: Sequence[float] | None = None,
    model: FilePath | None = None,
    pretrained: PretrainedNames = None,
    prune: bool = False,
    force: bool = False,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> IndexResult:
    """Create or update an index, as `earmark index` does. The same call resumes after a failure.

    An existing index keeps its kind of embeddings. A file that cannot be read raises nothing, and
    is counted.

    Args:
        paths: Files and directories.
        output: The index.
        files_from: As for `earmark.predict`.
        shard: `(index, count)`, to take one of `count` disjoint subsets. `index` starts at 1.
        frequency_range: The `(low, high)` in Hz to cover. The default is 125 to 7,500 Hz.
        model: An event detector, whose embeddings are stored so that it can scan the index.
        pretrained: "yamnet", which is the default, and ONNX or TFLite files, as for `train`. With
            `[]`, the embeddings are cepstral, and nothing is downloaded.
        prune: Also drop the missing recordings whose file system may only be unmounted.
        force: Replace `output` if it is not an index, or has other embeddings.
        jobs: The maximum number of worker processes. The default is one per core.
        progress: Called with `(completed, total)` for the files that are new, moved or changed.

    Raises:
        EarmarkError: If an argument is invalid, `output` cannot be written, or another call is
            writing it.
    """
    index_path, shard = check_path("output", output), check_shard(shard)
    jobs, progress, files_from = (
        resolve_jobs(jobs),
        check_progress(progress),
        check_files_from(files_from),
    )
    source = _choose_source(frequency_range, model, pretrained)
    files = list_input_files(check_paths("paths", paths), files_from)
    if indexed_file := next((file for file in files if file.indexed), None):
        raise EarmarkError(f"{indexed_file.index_path} is an index; expected audio or a directory.")
    list_path = files_from if isinstance(files_from, str) else None
    check_output(index_path, True, [model, list_path, *(file.path for file in files)])
    files = [file for file in files if is_in_shard(_get_shard_key(file), shard)]

    with lock_output(index_path):
        stored_source = IndexFile(index_path).source if is_index(index_path) else None
        has_other_source = source not in (None, stored_source)
        if stored_source and has_other_source and not force:
            raise EarmarkError(
                f"{index_path} has embeddings of {stored_source.format_description()}, which these "
                "options would change. Use another path, or add --force to replace it."
            )
        if not stored_source or has_other_source:
            check_output(index_path, force)
            create_index(index_path, source or _make_source(DEFAULT_SAMPLE_RATE))
        writer = IndexWriter(IndexFile(index_path))
        result = writer.update_index(files, jobs, progress, prune=prune)
    logger.info(
        "%s has %s (%.1f hours, %.1f MB): %s embedded, %s dropped, %s unreadable",
        *(index_path, format_count(result.file_count, "recording"), result.seconds / 3600),
        result.path.stat().st_size / 1e6,
        *(
            f"{count:,}"
            for count in (result.embedded_count, result.dropped_count, result.failed_count)
        ),
    )
    return result


def _choose_source(
    frequency_range: Sequence[float] | None, model: FilePath | None, pretrained: PretrainedNames
) -> EmbeddingSource | None:
    """Return the embeddings that the options request, or None if they request none."""
    if (frequency_range is not None) + (model is not None) + (pretrained is not None) > 1:
        raise EarmarkError("Set only one of --frequency-range, --model and --pretrained.")
    if sample_rate := choose_range_sample_rate(frequency_range):
        return _make_source(sample_rate)
    if pretrained is not None:
        names = check_paths("pretrained", pretrained)
        features = [resolve_pretrained_feature(name) for name in dict.fromkeys(names)]
        if whisper := next((feature for feature in features if feature.is_whisper), None):
            raise EarmarkError(f"{whisper.name} has no frame embeddings, which an index needs.")
        return _load_source(choose_frame_feature(features))
    if model is None:
        return None
    artifact = read_model(check_path("model", model))
    if not isinstance(artifact, DetectorArtifact) or not artifact.detectors[0].segmenter:
        raise EarmarkError(
            f"{model} cannot scan an index: only event detectors that were trained after release "
            "0.2.0 can."
        )
    return artifact.embedding_source


def _make_source(sample_rate: int) -> EmbeddingSource:
    is_default = sample_rate == DEFAULT_SAMPLE_RATE
    return _load_source(replace(DENSE_FEATURE, sample_rate=0 if is_default else sample_rate))


def _load_source(feature: FeatureSpec) -> EmbeddingSource:
    is_pretrained = feature.source == "pretrained"
    sha256 = open_pretrained_model(feature).get_weights_sha256() if is_pretrained else ""
    return EmbeddingSource.from_feature(feature, sha256)


def _get_shard_key(file: BatchFile) -> str:
    """Return the part of the path that stays the same when the archive moves."""
    if file.root:
        return os.path.relpath(file.path, file.root)
    return str(Path(*Path(os.path.abspath(file.path)).parts[-2:]))  # noqa: PTH100
