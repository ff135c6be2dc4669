# Exported models.

if RUNS_JOBS:
    call_or_exit(delete_stale_exports)


rule refit_classifier:
    """Train the selected systems on all training clips."""
    input:
        defer_input(list_custom_files),
        folds=FOLDS,
        features=expand_inputs(
            FEATURES,
            lambda experiment, wildcards: experiment.list_training_wildcards(
                *get_member_specs(experiment, wildcards)
            ),
        ),
        weights=expand_inputs(WEIGHTS, feature=list_pretrained_keys),
        outer_scores=expand_inputs(
            SCORES,
            system=lambda experiment, wildcards: (
                get_members(experiment, wildcards) if experiment.summary.cross_validated else []
            ),
            condition=lambda experiment, wildcards: experiment.get_tuning_conditions(
                get_members(experiment, wildcards)[0]
            ),
        ),
        dev_scores=expand_inputs(
            CROSS_VALIDATION_SCORES,
            system=lambda experiment, wildcards: (
                [] if experiment.summary.cross_validated else get_members(experiment, wildcards)
            ),
            scheme=["inner"],
        ),
        open_set_scores=expand_inputs(
            CROSS_VALIDATION_SCORES,
            system=lambda experiment, wildcards: (
                get_members(experiment, wildcards) if experiment.has_open_set_evaluation else []
            ),
            scheme=["unseen"],
        ),
    output:
        REFITTED_CLASSIFIER,
    log:
        make_log_path("{experiment}/refit_classifier/{name}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(1000, 100),
        runtime=scale_resource(60, 1),
    params:
        **make_job_params(
            "refit_classifier",
            candidates=get_candidates,
            specs=get_member_specs,
            task=lambda experiment, _: experiment.task,
            front_end=lambda experiment, _: experiment.normalized_front_end,
            **select_settings(unseen_fraction="unseen_share"),
        ),
    shell:
        RUN_STAGE


rule export_named_model:
    """Export any system of the tables, with its measured error."""
    input:
        refitted_model=defer_input(get_refitted_path),
        metrics=EXPERIMENT_METRICS,
        folds=FOLDS,
        training_sources=make_ancient_input(TRAINING_SOURCES),
    output:
        NAMED_MODEL,
    log:
        make_log_path("{experiment}/export_model/{name}"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params(
            "export_model",
            watch=lambda experiment, _: experiment.summary.training_digest,
            origin=lambda experiment, _: {
                "study": STUDY.name,
                "experiment": experiment.name,
                "protocol": experiment.settings.protocol,
                "notes": experiment.settings.notes,
                "generated": experiment.is_synthetic,
                "split": experiment.summary.split,
            },
            normalization=lambda experiment, wildcards: experiment.get_confound_normalization(
                wildcards.get("name", "recommended")
            ),
        ),
    shell:
        RUN_STAGE


use rule export_named_model as export_model with:
    output:
        MODEL,
    log:
        make_log_path("{experiment}/export_model"),
