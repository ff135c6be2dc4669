"""List composed soundtracks for the user and for the later stages."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.inventory import build_inventory
from earmark.corpus.manifest import write_manifest
from earmark.experiment.stores.listing import write_listing


def write_soundtrack_listing(
    listing_path: Path, directory: Path, rows: Sequence[Clip], shard_count: int
) -> None:
    """Write the manifest of `rows` beside their files in `directory`, and their listing."""
    manifest = directory / "manifest.csv"
    write_manifest(manifest, rows)
    # The paths stay relative, because a moved working directory does not compose them again.
    soundtracks = [
        replace(soundtrack, path=str(directory / soundtrack.name))
        for soundtrack in build_inventory(manifest, for_training=False).clips
    ]
    write_listing(listing_path, {"soundtracks": soundtracks}, {"soundtracks": shard_count})
