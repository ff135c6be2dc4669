"""The stage of the rule `fetch_weights`."""

from pathlib import Path

from earmark.experiment.stores.records import WeightsRecord, write_record
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import open_pretrained_model


def run(*, output: Path, feature: FeatureSpec) -> None:
    """Locate or download a pretrained model, and record its path, hash and cost."""
    model = open_pretrained_model(feature)
    record = WeightsRecord(str(model.weights_path), model.get_weights_sha256(), model.cost)
    write_record(output, record)
