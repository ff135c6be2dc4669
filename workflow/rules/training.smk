# Training on each outer partition, and on the schemes that select settings.


rule train_ubm:
    """Train a universal background model, shared by the systems that adapt it."""
    input:
        folds=FOLDS,
        features=expand_inputs(
            FEATURES,
            lambda experiment, wildcards: experiment.list_training_wildcards(
                experiment.ubms[wildcards.ubm]
            ),
        ),
    output:
        UBM,
    log:
        make_log_path("{experiment}/train_ubm/{ubm}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(700, 150, 2000),
        runtime=120,
    params:
        **make_job_params(
            "train_ubm", spec=lambda experiment, wildcards: experiment.ubms[wildcards.ubm]
        ),
    shell:
        RUN_STAGE


rule train_system:
    """Train one system on each outer partition."""
    input:
        folds=FOLDS,
        features=expand_inputs(FEATURES, list_training_shards),
        ubm=expand_inputs(UBM, ubm=list_ubm_names),
    output:
        TRAINED_SYSTEM,
    log:
        make_log_path("{experiment}/train_system/{system}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_ivector_memory(scale_resource(1000, 100)),
        runtime=scale_resource(60, 1),
    params:
        **make_job_params("train_system", spec=get_system),
    shell:
        RUN_STAGE


rule cross_validate_system:
    """Train and score one system on the inner split, a random split, or without one class."""
    input:
        folds=FOLDS,
        training_features=expand_inputs(FEATURES, list_training_shards),
        scoring_features=expand_inputs(
            FEATURES,
            lambda experiment, wildcards: experiment.list_feature_wildcards(
                get_system(experiment, wildcards), get_tuning_conditions(experiment, wildcards)
            ),
        ),
    output:
        CROSS_VALIDATION_SCORES,
    log:
        make_log_path("{experiment}/cross_validate_system/{system}/{scheme}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(1000, 100),
        runtime=scale_resource(120, 4),
    params:
        **make_job_params("cross_validate_system", watch=get_tuning_conditions, spec=get_system),
    shell:
        RUN_STAGE
