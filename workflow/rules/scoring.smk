# Scoring held-out clips and soundtracks, and fusing systems.


rule score_system:
    """Score one system under one condition."""
    input:
        trained_system=TRAINED_SYSTEM,
        folds=FOLDS,
        features=expand_inputs(
            FEATURES,
            lambda experiment, wildcards: experiment.list_feature_wildcards(
                get_system(experiment, wildcards), [wildcards.condition]
            ),
        ),
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
    output:
        SCORES,
    log:
        make_log_path("{experiment}/score_system/{system}/{condition}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_ivector_memory(scale_resource(700, 2)),
        runtime=scale_resource(10, 0.5),
    params:
        **make_job_params(
            "score_system",
            watch=lambda experiment, wildcards: (
                wildcards.condition == "soundtracks"
                and experiment.get_inventory_digest("soundtracks", "labels")
            ),
            spec=get_system,
        ),
    shell:
        RUN_STAGE


rule search_alpha:
    """Search for the language paper's fusion weight."""
    input:
        folds=FOLDS,
        outer_scores=expand_inputs(
            SCORES, system=lambda experiment, _: experiment.alpha_members, condition=["clean"]
        ),
        dev_scores=expand_inputs(
            CROSS_VALIDATION_SCORES,
            system=lambda experiment, _: (
                [] if experiment.summary.cross_validated else experiment.alpha_members
            ),
            scheme=["inner"],
        ),
    output:
        ALPHA_SEARCH,
    log:
        make_log_path("{experiment}/search_alpha"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params("search_alpha"),
    shell:
        RUN_STAGE


rule fit_fusion:
    """Select among the candidates and fit a logistic fusion on the inner split."""
    input:
        folds=FOLDS,
        inner_scores=expand_inputs(CROSS_VALIDATION_SCORES, system=get_members, scheme=["inner"]),
        weights=expand_inputs(WEIGHTS, feature=list_pretrained_keys),
    output:
        FUSIONS,
    log:
        make_log_path("{experiment}/fit_fusion/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(500, 2),
        runtime=30,
    params:
        **make_job_params("fit_fusion", candidates=get_candidates, specs=get_member_specs),
    shell:
        RUN_STAGE


rule scan_soundtracks:
    """Score one shard of soundtracks in overlapping windows."""
    input:
        defer_input(lambda *job: ancient(list_custom_files(*job))),
        listing=make_ancient_input(LISTING),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
        folds=FOLDS,
        fusions=FUSIONS,
        trained_systems=expand_inputs(TRAINED_SYSTEM, system=get_members),
        weights=expand_inputs(WEIGHTS, feature=list_pretrained_keys),
    output:
        WINDOW_SCORES,
    log:
        make_log_path("{experiment}/scan_soundtracks/{name}/{shard}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_model_memory(2000),
        runtime=scale_resource(30, 5),
    params:
        **make_job_params(
            "scan_soundtracks",
            watch=lambda experiment, _: experiment.get_inventory_digest("soundtracks", "labels"),
            specs=get_member_specs,
            front_end=lambda experiment, _: experiment.normalized_front_end,
        ),
    shell:
        RUN_STAGE


rule scan_recordings:
    """Score the held-out annotated recordings in overlapping windows."""
    input:
        defer_input(lambda *job: ancient(list_custom_files(*job))),
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        fusions=FUSIONS,
        trained_systems=expand_inputs(TRAINED_SYSTEM, system=get_members),
        weights=expand_inputs(WEIGHTS, feature=list_pretrained_keys),
    output:
        RECORDING_WINDOW_SCORES,
    log:
        make_log_path("{experiment}/scan_recordings/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_model_memory(2000),
        runtime=scale_resource(30, 5),
    params:
        **make_job_params(
            "scan_soundtracks",
            specs=get_member_specs,
            front_end=lambda experiment, _: experiment.normalized_front_end,
        ),
    shell:
        RUN_STAGE
