# From sources to validated manifests, folds and decoded audio.


rule download_corpus:
    """Download a public corpus on the submitting machine, or verify the copy in `data`."""
    output:
        DOWNLOAD_RECORD,
    log:
        make_log_path("download_corpus/{corpus}"),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=120,
    params:
        **make_job_params(
            "download_corpus",
            data_directory=STUDY.data_directory,
            token=lambda _, wildcards: get_token(
                DOWNLOAD_RECORD.format(**wildcards),
                compute_directory_signature(Path(STUDY.data_directory, wildcards.corpus)),
            ),
        ),
    shell:
        RUN_STAGE


rule create_manifest:
    """List a public corpus, or generate a synthetic one."""
    input:
        HISTORY_MARKER,
        downloads=lambda wildcards: expand(
            DOWNLOAD_RECORD,
            corpus=STUDY.experiments[wildcards.experiment].get_required_downloads(wildcards.role),
        ),
    output:
        corpus_directory=directory(CORPUS_DIRECTORY),
        manifest=MANIFEST,
        record=MANIFEST_RECORD,
    log:
        make_log_path("{experiment}/create_manifest/{role}"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=60,
    params:
        **make_job_params(
            "create_manifest",
            corpus=lambda experiment, wildcards: experiment.sources[wildcards.role],
            seed=lambda experiment, wildcards: (
                0
                if experiment.get_required_downloads(wildcards.role)
                else experiment.settings.seed
            ),
            token=lambda _, wildcards: get_token(
                MANIFEST_RECORD.format(**wildcards),
                compute_sources_signature([MANIFEST.format(**wildcards)]),
            ),
        ),
    shell:
        RUN_STAGE


rule validate_manifest:
    """Validate every row and file, and identify each clip by its content."""
    input:
        HISTORY_MARKER,
        clips=make_source_input("clips"),
        soundtracks=make_source_input("soundtracks"),
        noise=make_source_input("noise"),
        background=make_source_input("background"),
        beds=make_source_input("beds"),
        verdicts=make_source_input("verdicts"),
    output:
        listing=LISTING,
        summary=SUMMARY,
        training_sources=TRAINING_SOURCES,
    log:
        make_log_path("{experiment}/validate_manifest"),
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=4000,
        runtime=240,
    params:
        **make_job_params(
            "validate_manifest",
            token=lambda experiment, wildcards: get_token(
                SUMMARY.format(**wildcards),
                compute_sources_signature(list_sources(experiment, *experiment.sources)),
            ),
            analysis_fingerprint=lambda *_: compute_code_fingerprint(
                ("earmark.corpus.analysis", "earmark.corpus.recording_fingerprints")
            ),
            has_detectors=lambda experiment, _: bool(experiment.protocol.detectors),
            has_dense_feature=lambda experiment, _: experiment.has_dense_feature,
            model_sample_rate=lambda experiment, _: experiment.max_model_sample_rate,
            **select_settings("skip_bad_files", "keep_shortcuts", "subsets", "frequency_range"),
            **select_settings(label_column="label", targets="positive", shard_count="shards"),
        ),
    shell:
        RUN_STAGE


checkpoint await_validation:
    """Delay the planning of long jobs until every experiment's files are validated."""
    input:
        expand(SUMMARY, experiment=STUDY.experiments),
    output:
        touch(VALIDATION_MARKER),
    log:
        make_log_path("await_validation"),
    localrule: True


rule assign_folds:
    """Split the clips by group."""
    input:
        HISTORY_MARKER,
        listing=make_ancient_input(LISTING),
    output:
        FOLDS,
    log:
        make_log_path("{experiment}/assign_folds"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=scale_resource(500, 2),
        runtime=10,
    params:
        **make_job_params(
            "assign_folds",
            watch=lambda experiment, _: experiment.get_inventory_digest("clips", "labels"),
            task=lambda experiment, _: experiment.task,
            **select_settings("seed", fold_count="folds", inner_fold_count="inner_folds"),
        ),
    shell:
        RUN_STAGE


rule decode_audio:
    """Decode one shard's files, or the noise recordings."""
    input:
        HISTORY_MARKER,
        listing=make_ancient_input(LISTING),
    output:
        AUDIO,
    log:
        make_log_path("{experiment}/decode_audio/{shard}"),
    wildcard_constraints:
        shard=r"\d+|noise",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=700,
        runtime=scale_resource(10, 0.2),
    params:
        **make_job_params(
            "decode_audio",
            watch=lambda experiment, wildcards: (
                experiment.get_inventory_digest("noise", "audio")
                if wildcards.shard == "noise"
                else experiment.get_inventory_digest("clips", "audio", wildcards.shard)
            ),
            **select_settings("skip_bad_files", sample_rate="rate"),
        ),
    shell:
        RUN_STAGE


rule compose_soundtracks:
    """Compose soundtracks by concatenating each fold's held-out clips."""
    input:
        listing=make_ancient_input(LISTING),
        folds=FOLDS,
        audio=expand_inputs(
            AUDIO, shard=lambda experiment, _: experiment.get_shard_indices("clips")
        ),
        noise=make_optional_input(NOISE_AUDIO, lambda experiment, _: experiment.settings.noise),
    output:
        composed_listing=fill_wildcards(SOUNDTRACK_LISTING, method="joined"),
        soundtrack_directory=directory(fill_wildcards(SOUNDTRACK_DIRECTORY, method="joined")),
    log:
        make_log_path("{experiment}/compose_soundtracks"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=60,
    params:
        **make_job_params(
            "compose_soundtracks",
            **select_composition_settings(),
            **select_settings(sample_rate="rate"),
        ),
    shell:
        RUN_STAGE
