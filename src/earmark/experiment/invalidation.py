"""Invalidate outputs after changes that Snakemake does not track.

A signature of untracked files cannot be a param, because some of them do not exist until the job
has run, so the next run would see a change. Instead the param is a token. The job records it with
the signature, and the token stays the same for as long as that signature does.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from earmark.archive.index.connection import is_index, read_audio_paths
from earmark.corpus.manifest import compute_manifest_signature
from earmark.features.extractor import FeatureSpec
from earmark.features.model_files import split_origin
from earmark.files import get_stat_signature, hash_text, read_json, write_json

HISTORY_MARKER = ".snakemake/earmark-history-3"
"""An input of the first stages. It is lost with Snakemake's metadata, and then every job reruns.

Increment its number when a rule gains an output. Snakemake has no metadata for that output in an
existing directory, and then ignores every change to the job's params.
"""


def create_history_marker() -> None:
    """Create `HISTORY_MARKER` if it is missing, and otherwise keep its timestamp."""
    marker = Path(HISTORY_MARKER)
    if not marker.exists():
        marker.parent.mkdir(exist_ok=True)
        marker.touch()


def get_token(record_path: str, signature: str) -> str:
    """Return the recorded token if the record has this `signature`, and otherwise a new token."""
    if Path(record_path).exists() and (record := read_json(record_path))["signature"] == signature:
        return record["token"]
    return signature


def write_token(record_path: Path, token: str, signature: str, **fields: object) -> None:
    """Write the JSON record that `get_token` reads, with any further `fields`."""
    write_json(record_path, {"token": token, "signature": signature, **fields})


def compute_directory_signature(directory: Path) -> str:
    """Hash the path, size, modification time and change time of each file under `directory`."""
    return _compute_files_signature(sorted(directory.rglob("*")))


def compute_weights_signature(feature: FeatureSpec) -> str:
    """Hash the state of the local files and directories that the origins of `feature` name."""
    paths = [Path(split_origin(origin)[0]) for origin in feature.origins]
    return _compute_files_signature(
        file for path in paths for file in ([path] if path.is_file() else sorted(path.rglob("*")))
    )


def compute_sources_signature(sources: Iterable[str | Path]) -> str:
    """Hash the state of each source: a directory, or a manifest or an index with its files."""
    return hash_text(repr([_compute_source_signature(Path(source)) for source in sources]))


def _compute_source_signature(source: Path) -> str:
    if source.is_dir():
        return compute_directory_signature(source)
    if is_index(str(source)):
        return _compute_files_signature(read_audio_paths(str(source)).values())
    return compute_manifest_signature(source)


def _compute_files_signature(paths: Iterable[Path]) -> str:
    states = [
        (str(path), *signature.size_and_times)
        for path in paths
        if (signature := get_stat_signature(path)) and signature.size >= 0
    ]
    return hash_text(repr(states))


def delete_stale_models(
    model_paths: Mapping[str, Path],
    exported_names: Collection[str],
    exportable_names: Collection[str],
    record_path: Path,
) -> None:
    """Delete the models that no run will update.

    A model is stale if the config has stopped exporting it, or if its system no longer exists.
    A model that was requested by its path is kept.

    Args:
        model_paths: The models that earlier runs exported, by name.
        exported_names: The names that the config exports.
        exportable_names: The names of all systems that can be exported.
        record_path: The JSON file that stores `exported_names` for the next run.
    """
    previous_names = read_json(record_path) if record_path.exists() else []
    for name, path in model_paths.items():
        if name not in exported_names and (name in previous_names or name not in exportable_names):
            path.unlink()
    if sorted(exported_names) != previous_names:
        write_json(record_path, sorted(exported_names))
