# From clean or noisy audio to each feature variant.


rule compute_mfcc:
    """Compute the MFCCs of a shard's clean clips."""
    input:
        audio=AUDIO,
        listing=make_ancient_input(LISTING),
    output:
        fill_wildcards(CEPSTRA, condition="clean"),
    log:
        make_log_path("{experiment}/compute_mfcc/{coefficients}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=scale_resource(10, 0.1),
    params:
        **make_job_params(
            "compute_mfcc",
            condition=lambda experiment, _: experiment.get_condition("clean"),
            mfcc_settings=get_mfcc_settings,
            **select_settings(sample_rate="rate"),
        ),
    shell:
        RUN_STAGE


rule compute_noisy_mfcc:
    """Add test or training noise to a shard's clips, and compute the MFCCs."""
    input:
        audio=expand_inputs(AUDIO),
        noise=make_optional_input(NOISE_AUDIO, uses_recorded_noise),
        listing=make_ancient_input(LISTING),
    output:
        CEPSTRA,
    log:
        make_log_path("{experiment}/compute_noisy_mfcc/{coefficients}/{condition}/{shard}"),
    wildcard_constraints:
        condition="(white|recorded|training)-[^/]+",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=scale_resource(10, 0.1),
    params:
        **make_job_params(
            "compute_mfcc",
            watch=get_waveform_digest,
            condition=get_condition,
            mfcc_settings=get_mfcc_settings,
            **select_settings(sample_rate="rate"),
        ),
    shell:
        RUN_STAGE


rule compute_soundtrack_mfcc:
    """Compute the MFCCs of a shard's whole soundtracks."""
    input:
        HISTORY_MARKER,
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
    output:
        fill_wildcards(CEPSTRA, condition="soundtracks"),
    log:
        make_log_path("{experiment}/compute_soundtrack_mfcc/{coefficients}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=scale_resource(10, 0.2),
    params:
        **make_job_params(
            "compute_soundtrack_mfcc",
            watch=lambda experiment, wildcards: experiment.get_inventory_digest(
                "soundtracks", "audio", wildcards.shard
            ),
            mfcc_settings=get_mfcc_settings,
            **select_settings(sample_rate="rate"),
        ),
    shell:
        RUN_STAGE


rule compute_features:
    """Compute one cepstral feature from a shard's MFCCs."""
    input:
        cepstra=expand_inputs(
            CEPSTRA,
            coefficients=lambda experiment, wildcards: [
                experiment.coefficient_counts[wildcards.feature]
            ],
        ),
    output:
        fill_wildcards(FEATURES, source="cepstral"),
    log:
        make_log_path("{experiment}/compute_features/{feature}/{condition}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(500, 50, 2000),
        runtime=scale_resource(10, 0.1),
    params:
        **make_job_params(
            "compute_features",
            feature=get_feature,
            front_end=lambda experiment, _: replace(experiment.front_end, wideband=False),
        ),
    shell:
        RUN_STAGE


rule own_features:
    """Compute a custom feature with the user's Python file."""
    input:
        HISTORY_MARKER,
        defer_input(lambda *job: ancient(get_feature(*job).origin)),
        audio=make_optional_input(AUDIO, lambda _, wildcards: wildcards.condition != "soundtracks"),
        noise=make_optional_input(NOISE_AUDIO, uses_recorded_noise),
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
    output:
        fill_wildcards(FEATURES, source="own"),
    log:
        make_log_path("{experiment}/own_features/{feature}/{condition}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=scale_resource(30, 2),
    params:
        **make_job_params(
            "own_features",
            watch=lambda *job: [
                compute_file_fingerprint(get_custom_file(*job)),
                get_waveform_digest(*job),
            ],
            feature=get_feature,
            expected_code_hash=lambda *job: hash_custom_code(get_custom_file(*job)),
            front_end=lambda experiment, _: experiment.front_end,
            condition=get_condition,
        ),
    shell:
        RUN_STAGE


rule fetch_weights:
    """Locate or download a pretrained model on the submitting machine."""
    input:
        HISTORY_MARKER,
    output:
        WEIGHTS,
    log:
        make_log_path("{experiment}/fetch_weights/{feature}"),
    priority: 2  # a missing extra or model should stop the run before the long jobs
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=120,
    params:
        **make_job_params(
            "fetch_weights",
            watch=lambda *job: compute_weights_signature(get_feature(*job)),
            feature=get_feature,
        ),
    shell:
        RUN_STAGE


rule extract_features:
    """Extract a pretrained model's vectors, or any feature of confound-normalized audio."""
    input:
        weights=make_optional_input(WEIGHTS, is_pretrained),
        audio=expand_inputs(AUDIO),
        noise=make_optional_input(NOISE_AUDIO, uses_recorded_noise),
        listing=make_ancient_input(LISTING),
    output:
        FEATURES,
    log:
        make_log_path("{experiment}/extract_features/{source}/{feature}/{condition}/{shard}"),
    wildcard_constraints:
        source="pretrained|uniform",
    priority: 1  # the longest jobs should not start last
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_model_memory(1500),
        runtime=scale_resource(30, 15),
    params:
        **make_job_params(
            "extract_features",
            watch=get_waveform_digest,
            feature=get_feature,
            front_end=lambda experiment, wildcards: experiment.get_extraction_front_end(
                wildcards.feature, wildcards.source
            ),
            condition=get_condition,
        ),
    shell:
        RUN_STAGE
