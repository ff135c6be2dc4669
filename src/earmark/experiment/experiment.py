"""An experiment: a protocol applied to a manifest. The workflow's rules plan their jobs from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from earmark.corpus.frequency_range import DEFAULT_SAMPLE_RATE
from earmark.corpus.public import PUBLIC
from earmark.experiment.conditions import Condition
from earmark.experiment.config import CompositionSpec, ConfigError, CorpusSpec
from earmark.experiment.results.seeds import get_run_name
from earmark.experiment.settings import resolve_experiment
from earmark.experiment.stores.summary import InventorySummary
from earmark.experiment.system_grid import SystemGrid
from earmark.experiment.workflow_files import WORKFLOW_DIRECTORY
from earmark.features.cepstra import MfccSettings
from earmark.features.cepstral import get_mfcc_settings
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec, FrontEnd
from earmark.features.normalization import ConfoundNormalization
from earmark.features.selection import DENSE_FEATURE, has_model_file
from earmark.training.system import MixtureSpec, SystemSpec
from earmark.training.task import Task

_COMPOSED_SECONDS_PER_SHARD = 4800  # per fold
_MAX_COMPOSED_SHARDS = 16
_MIN_OPEN_SET_CLASSES = 3


class Experiment(SystemGrid):
    """One run of an experiment: its systems, its audio sources and its test conditions.

    Args:
        raw_config: An entry of the config's `experiments`.
        base_directories: The directories that relative paths are resolved against, in order.
        get_summary: Returns the inventory summary for an experiment name. It raises until the
            manifests have been validated, and so does every member that uses `summary`.
        run_number: 1 for the first seed. The first run creates the others.

    Attributes:
        runs: This run and, if it is the first, one for each further seed.
        sources: The configured audio source of each role, or None.
        composition_methods: `["laid"]` if soundtracks are mixed into background audio, `["joined"]`
            if they are concatenated from clips, and empty if they are not composed.
        coefficient_counts: The number of MFCCs that each cepstral feature needs, by feature key.
    """

    def __init__(
        self,
        raw_config: Mapping[str, object],
        base_directories: Sequence[Path],
        get_summary: Callable[[str], InventorySummary],
        run_number: int = 1,
    ) -> None:
        super().__init__(resolve_experiment(raw_config, base_directories))
        settings = self.settings
        self._get_summary = get_summary
        self.name = get_run_name(settings.name, run_number)
        self.runs = [self]
        if run_number == 1:
            self.runs += [
                self._create_repeat_run(raw_config, base_directories, repeat_number)
                for repeat_number in range(2, settings.seeds + 1)
            ]
        self.sources = {
            "clips": settings.manifest,
            "soundtracks": settings.soundtracks,
            "noise": settings.noise,
            "background": settings.background,
            "beds": None,
            "verdicts": settings.verdicts,
        }
        self.composition_methods = []
        if isinstance(settings.soundtracks, CompositionSpec):
            self.sources["beds"] = settings.soundtracks.over
            self.composition_methods = ["laid" if settings.soundtracks.over else "joined"]
        self.is_synthetic = is_synthetic_corpus(settings.manifest)
        self.report_path = WORKFLOW_DIRECTORY / "report" / self.protocol.report

        trains_with_noise = any(spec.training != "clean" for spec in self.systems.values())
        adds_noise = settings.snr_db or trains_with_noise
        self.front_end = FrontEnd(settings.rate, settings.mfcc, wideband=not adds_noise)
        self.coefficient_counts = {
            key: get_mfcc_settings(feature.name, self.front_end).coefficients
            for key, feature in self.features.items()
            if feature.source == "cepstral"
        }
        for name in settings.export:
            self.check_exportable(name)

    def _create_repeat_run(
        self, raw_config: Mapping[str, object], base_directories: Sequence[Path], run_number: int
    ) -> "Experiment":
        overrides = {
            "seed": (self.settings.seed + run_number - 1) % 2**32,
            "export": [],
            "only": self.settings.repeated or self.settings.only,
        }
        run = Experiment(
            {**raw_config, **overrides}, base_directories, self._get_summary, run_number
        )
        if {*run.exportable_names} - {*self.exportable_names}:
            raise ConfigError(
                f"`repeated` ({', '.join(self.settings.repeated or [])}) contains a set that "
                "`only` excludes"
            )
        return run

    # Members that depend on the config only.

    @property
    def test_conditions(self) -> list[str]:
        """The names of the conditions that clips are tested under."""
        noise_kinds = ["white", "recorded"] if self.settings.noise else ["white"]
        snrs_db = self.settings.snr_db
        return ["clean", *(f"{kind}-{snr_db:g}dB" for kind in noise_kinds for snr_db in snrs_db)]

    @property
    def has_dense_feature(self) -> bool:
        """Whether a detector of the protocol can shift its frequency range to its targets."""
        return any(spec.feature == DENSE_FEATURE.name for spec in self.protocol.detectors.values())

    @property
    def max_model_sample_rate(self) -> int:
        """The highest sample rate in Hz of any model file, and at least the default one."""
        features = filter(has_model_file, self.features.values())
        rates = [get_frame_geometry(feature).sample_rate for feature in features]
        return max([DEFAULT_SAMPLE_RATE, *rates])

    def get_required_downloads(self, role: str) -> Sequence[str]:
        """Return the names of the public corpora that the source of `role` is built from."""
        source = self.sources[role]
        if isinstance(source, CorpusSpec) and source.public:
            return PUBLIC[source.public].corpora
        return []

    def get_source_paths(
        self, roles: Iterable[str], get_manifest_path: Callable[[str], str]
    ) -> list[str]:
        """Return the manifest or directory of each of `roles` that has one.

        For a public or synthetic corpus, that is `get_manifest_path(role)`.
        """
        paths = []
        for role in roles:
            source = self.sources[role]
            if isinstance(source, CorpusSpec):
                paths.append(get_manifest_path(role))
            elif isinstance(source, str):
                # Without this check, Snakemake would continue with the stale inventory.
                if not Path(source).exists():
                    raise ConfigError(f"experiment {self.name}: {source} does not exist")
                paths.append(source)
        return paths

    # Members that also depend on the inventory.

    @property
    def summary(self) -> InventorySummary:
        """The summary of the inventory, which all runs of an experiment share."""
        return self._get_summary(self.settings.name)

    @property
    def normalized_front_end(self) -> FrontEnd:
        """The front end with the inventory's confound normalization."""
        return replace(self.front_end, normalization=self.summary.normalization)

    def get_confound_normalization(self, name: str) -> ConfoundNormalization:
        """Return the normalization of the audio of the system, fusion or detector `name`."""
        if name in self.detectors:  # frames already have a fixed duration
            return replace(self.summary.normalization, seconds=None)
        if all(spec.uniform for spec in self.get_member_specs(name)):
            return self.summary.normalization
        return ConfoundNormalization()

    def get_frame_feature(self, feature_key: str) -> FeatureSpec:
        """Return a detector's feature, at the inventory's sample rate if it supports that."""
        feature, sample_rate = self.features[feature_key], self.summary.sample_rate
        if feature.origin == DENSE_FEATURE.origin and sample_rate != DEFAULT_SAMPLE_RATE:
            return replace(feature, sample_rate=sample_rate)
        return feature

    def get_detector_feature(self, detector: str) -> FeatureSpec:
        """Return the result of `get_frame_feature` for the detector named `detector`."""
        return self.get_frame_feature(self.frame_features[detector].key)

    def get_extraction_front_end(self, feature_key: str, source: str) -> FrontEnd:
        """Return the front end for the wildcards `feature_key` and `source`.

        Settings that the feature ignores are reset, so that changing them does not recompute it.
        """
        front_end = self.normalized_front_end if source == "uniform" else self.front_end
        if self.features[feature_key].source == "cepstral":
            return replace(front_end, wideband=False)
        return replace(front_end, mfcc=MfccSettings())

    @property
    def task(self) -> Task:
        """The protocol's task, with the inventory's classes."""
        return Task(self.protocol.task, self.protocol.pooling, tuple(self.summary.classes))

    @property
    def has_open_set_evaluation(self) -> bool:
        """Whether the headline fusions are also evaluated with a class excluded from training."""
        has_enough_classes = len(self.summary.classes) >= _MIN_OPEN_SET_CLASSES
        return has_enough_classes and self.settings.unseen_share > 0

    @property
    def dev_tuned_systems(self) -> list[str]:
        """The systems that a sweep selects from on the dev split."""
        if self.summary.cross_validated:
            return []
        return [
            spec.name
            for selection in self.selections.values()
            if self.get_scoring_mode(selection.among) == "clips"
            for spec in self.system_sets[selection.among]
        ]

    def get_shard_indices(self, role: str) -> range:
        """Return the shard indices of `role`, which are empty if it has no source."""
        if role == "annotations":
            return (
                self.get_shard_indices("clips")
                if self.get_shard_indices("recordings")
                else range(0)
            )
        source = role in self.summary.roles if role == "recordings" else self.sources[role]
        if isinstance(source, CompositionSpec):
            total_seconds = source.composed * source.seconds
            shard_count = 1 + int(total_seconds / _COMPOSED_SECONDS_PER_SHARD)
            return range(min(shard_count, _MAX_COMPOSED_SHARDS))
        return range(len(self.summary.roles[role].audio_digests) if source else 0)

    def list_feature_wildcards(
        self, spec: SystemSpec | MixtureSpec, conditions: Iterable[str]
    ) -> list[dict[str, object]]:
        """Return the wildcards of each feature file that `spec` reads under `conditions`."""
        feature = spec.feature
        source = "uniform" if spec.uniform and self.summary.normalization else feature.source
        return [
            {"source": source, "feature": feature.key, "condition": condition, "shard": shard}
            for condition in conditions
            for shard in self.get_shard_indices(
                "soundtracks" if condition == "soundtracks" else "clips"
            )
        ]

    def list_training_wildcards(self, *specs: SystemSpec | MixtureSpec) -> list[dict[str, object]]:
        """Return the wildcards of each feature file that `specs` are trained on."""
        return [
            wildcards
            for spec in specs
            for wildcards in self.list_feature_wildcards(spec, spec.conditions)
        ]

    def list_frame_wildcards(self, detector: str, *extra_roles: str) -> list[dict[str, object]]:
        """Return the wildcards of `detector`'s frame files, for training and for `extra_roles`."""
        spec = self.detectors[detector]
        roles = ["clips", "recordings" if spec.recordings else "annotations"]
        roles += ["background"] if spec.background else []
        return [
            {"feature": self.frame_features[detector].key, "role": role, "shard": shard}
            for role in dict.fromkeys([*roles, *extra_roles])
            for shard in self.get_shard_indices(role)
        ]

    def list_example_wildcards(self, detector: str) -> list[dict[str, object]]:
        """Return the wildcards of `detector`'s example files. Label 0 is the negative class."""
        spec, feature_key = self.detectors[detector], self.frame_features[detector].key
        target_labels = range(1, len(self.task.classes))
        mix_source = "background" if spec.background else "clips"
        target_source = "files" if spec.whole_files else mix_source
        sources_and_labels = [(mix_source, 0), *((target_source, label) for label in target_labels)]
        if self.settings.verdicts and spec.mixed and not spec.whole_files:
            sources_and_labels += [("verdicts", label) for label in target_labels]
        return [
            {"feature": feature_key, "beds": source, "label": label}
            for source, label in sources_and_labels
        ]

    def get_inventory_digest(
        self,
        role: str,
        part: Literal["audio", "tested", "labels", "everything"],
        shard: str | None = None,
    ) -> str | None:
        """Return the hash of one `part` of the inventory, or None if `role` is not in it.

        The parts `audio` and `tested` have one hash for each `shard`.
        """
        if role not in self.summary.roles:
            return None
        role_summary = self.summary.roles[role]
        digests: dict[str, Any] = {
            "audio": role_summary.audio_digests,
            "tested": role_summary.test_digests,
            "labels": role_summary.label_digest,
            "everything": role_summary.record_digest,
        }
        return digests[part] if shard is None else digests[part][int(shard)]

    def get_frames_digest(self, role: str, shard: str) -> list[str | None]:
        """Return hashes of the audio in `shard` of a role's frame file.

        The role `annotations` is the rows of annotated recordings, and `clips` is the other rows.
        """
        if role not in ("clips", "annotations"):
            return [self.get_inventory_digest(role, "audio", shard)]
        recordings = self.summary.roles.get("recordings")
        recordings_digest = recordings.content_digest if recordings else None
        return [self.get_inventory_digest("clips", "audio", shard), recordings_digest]

    def get_waveform_digest(self, condition: str, shard: str) -> str | None:
        """Return a hash of what `condition` depends on in `shard`, besides its decoded audio."""
        if condition == "soundtracks":
            return self.get_inventory_digest("soundtracks", "audio", shard)
        if self.get_condition(condition).test_only:
            return self.get_inventory_digest("clips", "tested", shard)
        return None

    def get_condition(self, name: str) -> Condition:
        """Return the condition `name`, such as `white-5dB`, with this run's seed."""
        kind, _, suffix = name.partition("-")
        seed = self.settings.seed
        if kind == "training":
            return Condition(kind, seed, copies=self.settings.copies, channel="channel" in suffix)
        if kind in ("white", "recorded"):
            snr_db = float(suffix.removesuffix("dB"))
            return Condition(kind, seed, snr_db, test_only=not self.summary.cross_validated)
        return Condition(kind)


def is_synthetic_corpus(source: str | CorpusSpec | None) -> bool:
    """Return whether the configured audio `source` is a `generated` corpus."""
    return isinstance(source, CorpusSpec) and not source.public
