# Metrics, tables, figures and the report; publishing and verifying them.


rule evaluate_run:
    """Compute one run's measurements and their bootstrap resamples."""
    input:
        listing=make_ancient_input(LISTING),
        summary=make_ancient_input(SUMMARY),
        composed_listing=expand_inputs(SOUNDTRACK_LISTING, method=list_composition_methods),
        folds=FOLDS,
        audio=expand_inputs(
            AUDIO,
            shard=lambda experiment, _: (
                experiment.get_shard_indices("clips") if experiment.systems else []
            ),
        ),
        frames=expand_inputs(
            FRAMES,
            lambda experiment, _: [
                shard
                for name in experiment.detectors
                for shard in experiment.list_frame_wildcards(name)
            ],
        ),
        condition_scores=expand_inputs(SCORES, list_scored_conditions),
        scheme_scores=expand_inputs(CROSS_VALIDATION_SCORES, list_scored_schemes),
        fusions=expand_inputs(FUSIONS, name=lambda experiment, _: experiment.fusions),
        alpha_search=make_optional_input(
            ALPHA_SEARCH, lambda experiment, _: experiment.alpha_members
        ),
        window_scores=expand_inputs(
            WINDOW_SCORES,
            name=lambda experiment, _: experiment.headline_fusions,
            shard=lambda experiment, _: experiment.get_shard_indices("soundtracks"),
        ),
        recording_window_scores=expand_inputs(
            RECORDING_WINDOW_SCORES,
            name=lambda experiment, _: (
                experiment.headline_fusions if experiment.get_shard_indices("recordings") else []
            ),
        ),
        detector_scores=expand_inputs(
            DETECTOR_SCORES, name=lambda experiment, _: experiment.detectors
        ),
    output:
        measurements=MEASUREMENTS,
        curves=CURVES,
        clip_scores=CLIP_SCORES,
        clip_table=CLIP_TABLE,
    log:
        make_log_path("{experiment}/evaluate_run"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(1000, 10),
        runtime=scale_resource(10, 0.2),
    params:
        **make_job_params(
            "evaluate_run",
            watch=lambda experiment, _: [
                experiment.get_inventory_digest(role, "everything") for role in experiment.sources
            ],
            plan=lambda experiment, _: build_evaluation_plan(experiment),
        ),
    shell:
        RUN_STAGE


rule summarize_runs:
    """Compute one experiment's metrics and comparisons over all its seeds."""
    input:
        measurements=expand_inputs(
            MEASUREMENTS, experiment=lambda experiment, _: [run.name for run in experiment.runs]
        ),
    output:
        metrics=EXPERIMENT_METRICS,
        comparisons=COMPARISONS,
    log:
        make_log_path("{experiment}/summarize_runs"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        **make_job_params(
            "summarize_runs", plan=lambda experiment, _: build_evaluation_plan(experiment)
        ),
    shell:
        RUN_STAGE


rule measure_costs:
    """Measure each timed system's CPU seconds per hour of audio."""
    input:
        defer_input(lambda *job: ancient(list_custom_files(*job))),
        audio=expand_inputs(
            AUDIO,
            shard=lambda experiment, _: (
                experiment.get_shard_indices("clips") if experiment.timed_systems else []
            ),
        ),
        trained_systems=expand_inputs(
            TRAINED_SYSTEM, system=lambda experiment, _: experiment.timed_systems
        ),
        weights=expand_inputs(WEIGHTS, feature=list_pretrained_keys),
        fusions=expand_inputs(FUSIONS, name=lambda experiment, _: experiment.fusions),
    output:
        COSTS,
    log:
        make_log_path("{experiment}/measure_costs"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=add_model_memory(1500),
        runtime=10,
    params:
        **make_job_params(
            "measure_costs",
            specs=lambda experiment, _: experiment.get_member_specs(*experiment.timed_systems),
            front_end=lambda experiment, _: experiment.normalized_front_end,
            class_count=lambda experiment, _: len(experiment.task.classes),
        ),
    shell:
        RUN_STAGE


rule merge_metrics:
    """Concatenate the experiments' metrics into the study's table."""
    input:
        experiment_metrics=expand_inputs(EXPERIMENT_METRICS, experiment=STUDY.experiments),
    output:
        METRICS,
    log:
        make_log_path("merge_metrics"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params("merge_metrics"),
    shell:
        RUN_STAGE


rule record_provenance:
    """Record the commit, config, library versions and data hashes."""
    input:
        METRICS,
        weights=expand_inputs(
            WEIGHTS,
            lambda *_: [
                {"experiment": name, "feature": feature.key}
                for name, experiment in STUDY.experiments.items()
                for feature in experiment.features.values()
                if feature.source == "pretrained"
            ],
        ),
    output:
        PROVENANCE,
    log:
        make_log_path("record_provenance"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params(
            "record_provenance",
            config=STUDY.config,
            audio_digests=lambda *_: {
                name: experiment.summary.get_provenance()
                for name, experiment in STUDY.experiments.items()
            },
        ),
    shell:
        RUN_STAGE


rule write_tables:
    """Write each table as CSV, Markdown and LaTeX."""
    input:
        **RESULTS,
        report_spec=defer_input(lambda experiment, _: ancient(str(experiment.report_path))),
    output:
        report(
            directory(TABLES),
            patterns=["{table}.csv"],
            caption="../report/table.rst",
            category="{experiment}",
            subcategory="Tables",
            labels={"table": "{table}"},
        ),
    log:
        make_log_path("{experiment}/write_tables"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(1000, 20),
        runtime=10,
    params:
        **make_job_params(
            "write_tables",
            watch=lambda experiment, _: hash_report_section(experiment.report_path, "tables"),
            experiment_info=lambda experiment, _: build_experiment_info(experiment),
        ),
    shell:
        RUN_STAGE


rule draw_figures:
    """Draw each figure as PNG and PDF."""
    input:
        **RESULTS,
        costs=COSTS,
        report_spec=defer_input(lambda experiment, _: ancient(str(experiment.report_path))),
    output:
        report(
            directory(FIGURES),
            patterns=["{figure}.png"],
            caption="../report/figure.rst",
            category="{experiment}",
            subcategory="Figures",
            labels={"figure": "{figure}"},
        ),
    log:
        make_log_path("{experiment}/draw_figures"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(1000, 20),
        runtime=10,
    params:
        **make_job_params(
            "draw_figures",
            watch=lambda experiment, _: hash_report_section(experiment.report_path, "figures"),
            experiment_info=lambda experiment, _: build_experiment_info(experiment),
        ),
    shell:
        RUN_STAGE


rule write_report:
    """Write the self-contained report page and its table of claims."""
    input:
        expand_inputs(TABLES, experiment=STUDY.experiments),
        **{
            name: expand_inputs(pattern, experiment=STUDY.experiments)
            for name, pattern in RESULTS.items()
        },
        figures=expand_inputs(FIGURES, experiment=STUDY.experiments),
        report_specs=[str(experiment.report_path) for experiment in STUDY.experiments.values()],
        templates=sorted(map(str, ROOT.glob("workflow/report/*.jinja"))),
        provenance=PROVENANCE,
    output:
        page=PAGE,
        claims=CLAIMS,
    log:
        make_log_path("write_report"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
        runtime=10,
    params:
        **make_job_params(
            "write_report",
            study_name=STUDY.name,
            experiment_infos=lambda *_: list(
                map(build_experiment_info, STUDY.experiments.values())
            ),
        ),
    shell:
        RUN_STAGE


rule publish:
    """Copy the results to results/published. With no output, it runs on every request."""
    input:
        defer_input(list_model_paths),
        metrics=METRICS,
        provenance=PROVENANCE,
        directories=expand([TABLES, FIGURES], experiment=list(STUDY.experiments)),
        claims=CLAIMS,
    log:
        make_log_path("publish"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params("publish", study_directory=top(""), published_directory=PUBLISHED),
    shell:
        RUN_STAGE


rule verify:
    """Compare this run with results/published."""
    input:
        metrics=METRICS,
        provenance=PROVENANCE,
    log:
        make_log_path("verify"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **make_job_params("verify", published_directory=PUBLISHED),
    shell:
        RUN_STAGE
