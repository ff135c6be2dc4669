"""The stage of the rule `record_provenance`."""

from pathlib import Path
from typing import Annotated

from earmark.experiment.job_arguments import KeyedBy
from earmark.experiment.provenance import describe_software
from earmark.experiment.stores.records import read_weights
from earmark.files import write_json


def run(
    *,
    output: Path,
    weights: Annotated[dict[str, dict[str, Path]], KeyedBy("experiment", "feature")],
    config: dict[str, object],
    audio_digests: dict[str, dict[str, dict[str, object]]],
) -> None:
    """Write provenance.json. `audio_digests` is keyed by experiment and then by role."""
    data_hashes = {}
    for experiment, digests in audio_digests.items():
        paths = weights.get(experiment, {})
        hashes = {feature: read_weights(path).sha256 for feature, path in paths.items()}
        data_hashes[experiment] = {"audio": digests, "weights": hashes}
    write_json(output, describe_software() | {"config": config, "data": data_hashes})
