# Event detectors: trained on annotated recordings and on clips mixed with other audio.

RECIPE_SETTINGS = select_detector_settings(
    use_mixes="mixed", use_recordings="recordings", fixed_extents="fixed_extents"
)


rule embed_frames:
    """Embed each frame of a shard's clips, annotated recordings, soundtracks or background."""
    input:
        HISTORY_MARKER,
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
        weights=make_optional_input(WEIGHTS, is_pretrained),
    output:
        FRAMES,
    log:
        make_log_path("{experiment}/embed_frames/{feature}/{role}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=scale_resource(10, 0.5),
    params:
        **make_job_params(
            "embed_frames",
            watch=lambda experiment, wildcards: experiment.get_frames_digest(
                wildcards.role, wildcards.shard
            ),
            feature=get_frame_feature,
            cutoff_hz=get_cutoff_hz,
            **select_settings("skip_bad_files"),
        ),
    shell:
        RUN_STAGE


rule decode_excerpts:
    """Decode the audio to be mixed, at an embedding model's sample rate."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
    output:
        EXCERPTS,
    log:
        make_log_path("{experiment}/decode_excerpts/{sample_rate}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=700,
        runtime=30,
    params:
        **make_job_params(
            "decode_excerpts",
            watch=lambda experiment, _: experiment.get_inventory_digest("background", "labels"),
        ),
    shell:
        RUN_STAGE


rule mix_examples:
    """Mix and embed one target's training examples or, for label 0, the negative ones."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        excerpts=expand_inputs(EXCERPTS, sample_rate=list_embedding_sample_rate),
        weights=make_optional_input(WEIGHTS, is_pretrained),
    output:
        EXAMPLES,
    log:
        make_log_path("{experiment}/mix_examples/{feature}/{beds}/{label}"),
    priority: 1  # the longest jobs should not start last
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=30,
    params:
        **make_job_params(
            "mix_examples",
            feature=get_frame_feature,
            cutoff_hz=get_cutoff_hz,
            match_levels=lambda experiment, _: experiment.summary.normalization.level,
            **select_settings("seed"),
        ),
    shell:
        RUN_STAGE


rule embed_verdicts:
    """Embed one target's reviewed detections, and mixes of its false alarms."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        excerpts=expand_inputs(EXCERPTS, sample_rate=list_embedding_sample_rate),
        weights=make_optional_input(WEIGHTS, is_pretrained),
    output:
        fill_wildcards(EXAMPLES, beds="verdicts"),
    log:
        make_log_path("{experiment}/embed_verdicts/{feature}/{label}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=60,
    params:
        **make_job_params(
            "embed_verdicts",
            watch=lambda experiment, _: experiment.get_inventory_digest("verdicts", "labels"),
            feature=get_frame_feature,
            cutoff_hz=get_cutoff_hz,
            **select_settings("seed"),
        ),
    shell:
        RUN_STAGE


rule mix_soundtracks:
    """Compose soundtracks by mixing each fold's held-out events into unrelated audio."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        excerpts=expand_inputs(
            EXCERPTS, sample_rate=lambda *job: [get_soundtrack_sample_rate(*job)]
        ),
    output:
        composed_listing=fill_wildcards(SOUNDTRACK_LISTING, method="laid"),
        soundtrack_directory=directory(fill_wildcards(SOUNDTRACK_DIRECTORY, method="laid")),
    log:
        make_log_path("{experiment}/mix_soundtracks"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=60,
    params:
        **make_job_params(
            "mix_soundtracks",
            watch=lambda experiment, _: experiment.get_inventory_digest("beds", "audio"),
            sample_rate=get_soundtrack_sample_rate,
            **select_composition_settings(),
        ),
    shell:
        RUN_STAGE


rule train_detector:
    """Train each target's detector on each outer partition."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        frames=expand_inputs(FRAMES, list_detector_frames),
        examples=expand_inputs(EXAMPLES, list_detector_examples),
        weights=expand_inputs(WEIGHTS, feature=list_detector_weights),
    output:
        DETECTORS,
    log:
        make_log_path("{experiment}/train_detector/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=scale_resource(30, 0.5),
    params:
        **make_job_params(
            "train_detector",
            feature=get_detector_feature,
            **RECIPE_SETTINGS,
            **select_settings("seed"),
        ),
    shell:
        RUN_STAGE


rule score_detector:
    """Score each partition's detectors on its held-out audio."""
    input:
        detectors=DETECTORS,
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
        folds=FOLDS,
        frames=expand_inputs(
            FRAMES,
            lambda experiment, wildcards: experiment.list_frame_wildcards(
                wildcards.name, "recordings", "soundtracks"
            ),
        ),
        examples=expand_inputs(EXAMPLES, list_detector_examples),
    output:
        DETECTOR_SCORES,
    log:
        make_log_path("{experiment}/score_detector/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=scale_resource(10, 0.1),
    params:
        **make_job_params(
            "score_detector",
            watch=lambda experiment, _: experiment.get_inventory_digest("soundtracks", "labels"),
            geometry=lambda *job: get_frame_geometry(get_detector_feature(*job)),
            **select_detector_settings(use_recordings="recordings"),
        ),
    shell:
        RUN_STAGE


rule refit_detector:
    """Train each target's detector on all training folds. With a test split, that is done."""
    input:
        trained_detectors=make_optional_input(
            DETECTORS, lambda experiment, _: not experiment.summary.cross_validated
        ),
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        frames=expand_inputs(FRAMES, list_detector_frames),
        examples=expand_inputs(EXAMPLES, list_detector_examples),
        weights=expand_inputs(WEIGHTS, feature=list_detector_weights),
    output:
        REFITTED_DETECTORS,
    log:
        make_log_path("{experiment}/refit_detector/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=scale_resource(30, 0.5),
    params:
        **make_job_params(
            "refit_detector",
            feature=get_detector_feature,
            cutoff_hz=get_cutoff_hz,
            **RECIPE_SETTINGS,
            **select_settings("seed"),
        ),
    shell:
        RUN_STAGE
