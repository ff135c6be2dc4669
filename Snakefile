# Reproduce both papers and train models for use. README.md says how to run it.

from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

ROOT = Path(workflow.snakefile).parent


configfile: ROOT / "config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/paths.smk"
include: "workflow/rules/inputs.smk"


rule all:
    default_target: True
    input:
        METRICS,
        PAGE,
        defer_input(list_model_paths),


include: "workflow/rules/corpus.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/scoring.smk"
include: "workflow/rules/detectors.smk"
include: "workflow/rules/export.smk"
include: "workflow/rules/results.smk"
