"""Each outer partition's trained systems, assembled as for prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from earmark.experiment.stores.arrays import read_training_results
from earmark.experiment.stores.records import read_weights
from earmark.features.extractor import FrontEnd
from earmark.inference.fusion_scoring import FusionEnsemble
from earmark.training.fusion import Fusion
from earmark.training.system import System, SystemSpec


class FoldModels:
    """Load ensembles from `system_paths` (by system name) and `weights_paths` (by feature key)."""

    def __init__(
        self,
        front_end: FrontEnd,
        specs: Sequence[SystemSpec],
        system_paths: Mapping[str, Path],
        weights_paths: Mapping[str, Path],
    ) -> None:
        self._front_end = front_end
        self._specs = {spec.name: spec for spec in specs}
        self._system_paths = system_paths
        self._weights_paths = weights_paths

    def load_ensemble(self, partition: int, fusion: Fusion) -> FusionEnsemble | None:
        """Return the members of `fusion` as trained on `partition`, or None if any failed."""
        systems, search_paths = [], []
        for name in fusion.members:
            arrays = read_training_results(self._system_paths[name])[partition]
            if isinstance(arrays, str):
                return None
            spec = self._specs[name]
            weights = read_weights(self._weights_paths.get(spec.feature.key))
            systems.append(System(spec, arrays, weights.sha256))
            search_paths += weights.search_paths
        return FusionEnsemble(self._front_end, systems, fusion, {"pretrained": search_paths})
