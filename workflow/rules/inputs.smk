# The inputs and settings that several rules share. Most are functions of `(experiment, wildcards)`.

# Corpora.


def list_sources(experiment, *roles):
    """Return each role's manifest or directory: the user's, or the output of `create_manifest`."""
    return experiment.get_source_paths(
        roles, lambda role: MANIFEST.format(experiment=experiment.name, role=role)
    )


def make_source_input(role):
    """Return the input function for a role's source, which is needed before the checkpoint."""
    return lambda wildcards: call_for_job(
        lambda experiment, _: list_sources(experiment, role), wildcards
    )


def list_composition_methods(experiment, wildcards):
    """Return how the soundtracks are composed, or nothing if the job does not read them."""
    subject = wildcards.get("condition") or wildcards.get("role") or "soundtracks"
    return experiment.composition_methods if subject == "soundtracks" else []


def select_composition_settings():
    """Return the settings of both rules that compose soundtracks."""
    return {
        "shard_count": lambda experiment, _: len(experiment.get_shard_indices("soundtracks")),
        "tracks_per_fold": lambda experiment, _: experiment.settings.soundtracks.composed,
        "seconds": lambda experiment, _: experiment.settings.soundtracks.seconds,
        **select_settings("seed"),
    }


# Features.


def get_feature(experiment, wildcards):
    return experiment.features[wildcards.feature]


def get_custom_file(experiment, wildcards):
    return Path(get_feature(experiment, wildcards).origin)


def get_condition(experiment, wildcards):
    return experiment.get_condition(wildcards.condition)


def get_waveform_digest(experiment, wildcards):
    return experiment.get_waveform_digest(wildcards.condition, wildcards.shard)


def get_mfcc_settings(experiment, wildcards):
    return replace(experiment.settings.mfcc, coefficients=int(wildcards.coefficients))


def is_pretrained(experiment, wildcards):
    return get_feature(experiment, wildcards).source == "pretrained"


def uses_recorded_noise(_, wildcards):
    return wildcards.condition.startswith("recorded")


# Systems and fusions.


def get_system(experiment, wildcards):
    return experiment.systems[wildcards.system]


def list_ubm_names(experiment, wildcards):
    ubm = get_system(experiment, wildcards).ubm
    return [ubm.name] if ubm else []


def get_members(experiment, wildcards):
    return experiment.get_members(wildcards.name)


def get_member_specs(experiment, wildcards):
    return experiment.get_member_specs(wildcards.name)


def get_candidates(experiment, wildcards):
    return experiment.get_candidates(wildcards.name)


def get_tuning_conditions(experiment, wildcards):
    return experiment.get_tuning_conditions(wildcards.system, wildcards.scheme)


def list_training_shards(experiment, wildcards):
    return experiment.list_training_wildcards(get_system(experiment, wildcards))


def get_model_names(experiment, wildcards):
    """Return the job's `name`, or every timed system in a job that has no such wildcard."""
    return [wildcards.name] if wildcards.get("name") else experiment.timed_systems


def list_pretrained_keys(experiment, wildcards):
    names = get_model_names(experiment, wildcards)
    return [feature.key for feature in experiment.get_features_by_source("pretrained", *names)]


def list_custom_files(experiment, wildcards):
    names = get_model_names(experiment, wildcards)
    return [feature.origin for feature in experiment.get_features_by_source("own", *names)]


# Event detectors.


def get_cutoff_hz(experiment, _):
    return experiment.summary.normalization.band


def get_detector_feature(experiment, wildcards):
    return experiment.get_detector_feature(wildcards.name)


def get_frame_feature(experiment, wildcards):
    return experiment.get_frame_feature(wildcards.feature)


def select_detector_settings(**renamed_keys):
    """Return these keys of the job's detector as settings for `make_job_params`."""
    return {
        name: lambda experiment, wildcards, key=key: getattr(
            experiment.detectors[wildcards.name], key
        )
        for name, key in renamed_keys.items()
    }


def list_detector_weights(experiment, wildcards):
    feature = experiment.frame_features[wildcards.name]
    return [feature.key] if feature.source == "pretrained" else []


def list_detector_frames(experiment, wildcards):
    return experiment.list_frame_wildcards(wildcards.name)


def list_detector_examples(experiment, wildcards):
    return experiment.list_example_wildcards(wildcards.name)


def list_embedding_sample_rate(experiment, wildcards):
    return [get_frame_geometry(get_frame_feature(experiment, wildcards)).sample_rate]


def get_soundtrack_sample_rate(experiment, _):
    """Return the highest sample rate of the detectors, or else that of the cepstral embedding."""
    features = [*map(experiment.get_detector_feature, experiment.detectors)]
    features = features or [FeatureSpec("cepstra", source="frames")]
    return max(get_frame_geometry(feature).sample_rate for feature in features)


# Evaluation.


def list_scored_conditions(experiment, _):
    """Return each `system` and `condition` that is evaluated on the outer partitions."""
    conditions_by_mode = {"clips": experiment.test_conditions, "soundtracks": ["soundtracks"]}
    return [
        {"system": system, "condition": condition}
        for mode, conditions in conditions_by_mode.items()
        for system in experiment.get_systems_scored_on(mode)
        for condition in conditions
    ]


def list_scored_schemes(experiment, _):
    """Return each `system` and cross-validation `scheme` that is evaluated."""
    open_set_fusions = experiment.headline_fusions if experiment.has_open_set_evaluation else []
    systems_by_scheme = {
        "random": experiment.get_systems_scored_on("random-split"),
        "inner": experiment.dev_tuned_systems,
        "unseen": experiment.get_members(*open_set_fusions),
    }
    return [
        {"system": system, "scheme": scheme}
        for scheme, systems in systems_by_scheme.items()
        for system in systems
    ]


# Exported models.


def get_model_path(experiment, name):
    pattern = MODEL if name == "recommended" else NAMED_MODEL
    return pattern.format(experiment=experiment.name, name=name)


def get_refitted_path(experiment, wildcards):
    name = wildcards.get("name", "recommended")
    experiment.check_exportable(name)
    pattern = REFITTED_DETECTORS if name in experiment.detectors else REFITTED_CLASSIFIER
    return pattern.format(experiment=experiment.name, name=name)


def find_existing_models(experiment):
    """Return the exported models' paths by name. A user's own file has no refitted counterpart."""
    names = set()
    for pattern in (REFITTED_CLASSIFIER, REFITTED_DETECTORS):
        names.update(glob_wildcards(fill_wildcards(pattern, experiment=experiment.name)).name)
    paths = {name: Path(get_model_path(experiment, name)) for name in sorted(names)}
    return {name: path for name, path in paths.items() if path.exists()}


def list_model_paths(*_):
    """Return the models that the config exports, and those that exist, so that none goes stale."""
    return [
        get_model_path(experiment, name)
        for experiment in STUDY.experiments.values()
        for name in dict.fromkeys([*experiment.exported_names, *find_existing_models(experiment)])
        if name in experiment.exportable_names
    ]


def delete_stale_exports():
    for experiment in STUDY.experiments.values():
        delete_stale_models(
            find_existing_models(experiment),
            experiment.exported_names,
            experiment.exportable_names,
            Path(EXPORT_RECORD.format(experiment=experiment.name)),
        )
