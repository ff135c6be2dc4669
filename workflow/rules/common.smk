# The functions that declare a rule's paths, inputs, params and resources.
#
# Where a value depends on the job, a rule passes a function of `(experiment, wildcards)`.
# `experiment` is an earmark.experiment.experiment.Experiment, or None in a job of the whole study.

import math
import os
import re
import shlex
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product

from snakemake.exceptions import IncompleteCheckpointException
from snakemake.settings.types import DeploymentMethod

# The code beside this Snakefile takes precedence over an installed earmark.
SOURCE_DIRECTORY = ROOT / "src" if (ROOT / "src").is_dir() else None
if SOURCE_DIRECTORY:
    sys.path.insert(0, str(SOURCE_DIRECTORY))

from earmark.errors import EarmarkError
from earmark.experiment.describe import build_evaluation_plan, build_experiment_info
from earmark.experiment.fingerprint import (
    compute_code_fingerprint,
    compute_file_fingerprint,
    encode_job_param,
    hash_custom_code,
    hash_report_section,
    persist_syntax_cache,
)
from earmark.experiment.invalidation import (
    HISTORY_MARKER,
    compute_directory_signature,
    compute_sources_signature,
    compute_weights_signature,
    create_history_marker,
    delete_stale_models,
    get_token,
)
from earmark.experiment.job_arguments import encode_job_files
from earmark.experiment.locking import lock_working_directory
from earmark.experiment.stores.records import read_record, read_weights
from earmark.experiment.stores.summary import InventorySummary, read_audio_hours
from earmark.experiment.study import Study
from earmark.features.cepstral import parse_feature
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained.whisper.weights import estimate_memory_mb
from earmark.process import check_platform

# Paths.


def top(name):
    """Return the path of `name` in the study's results directory."""
    return f"results/{STUDY.name}/{name}"


def make_work_path(name):
    """Return the pattern of an experiment's intermediate file."""
    return top(f"work/{{experiment}}/{name}")


def make_log_path(name):
    """Return the pattern of a job's log."""
    return top(f"logs/{name}.log")


def fill_wildcards(pattern, **values):
    """Return `pattern` with the named wildcards replaced, and the others unchanged."""
    return re.sub(r"{(\w+)}", lambda match: values.get(match[1], match[0]), pattern)


# Inputs. These are resolved after the checkpoint `await_validation`.

# The wildcards of each expanded path, by which a stage can key its inputs.
WILDCARDS_BY_PATH = {}


def expand_inputs(pattern, *tables, **axes):
    """Return an input function like `expand`, which also fills in the job's own wildcards.

    An axis lists the values of one wildcard. A table returns dicts that each set several.
    """
    wildcard_names = re.findall(r"{(\w+)}", pattern)

    def list_paths(experiment, wildcards):
        factors = [table(experiment, wildcards) for table in tables]
        for name, axis in axes.items():
            factors.append([{name: value} for value in resolve_value(axis, experiment, wildcards)])
        paths = {}
        for combination in product(*factors):
            values = dict(item for part in (wildcards, *combination) for item in part.items())
            paths[resolve_path(pattern, values)] = {name: values[name] for name in wildcard_names}
        WILDCARDS_BY_PATH.update(paths)
        return list(paths)

    return defer_input(list_paths)


def make_optional_input(pattern, predicate):
    """Return an input function for one file, or for none where `predicate` is false."""
    return expand_inputs(pattern, lambda *job: [{}] if predicate(*job) else [])


def make_ancient_input(pattern):
    """Return an input whose timestamp is ignored. The rule must `watch` the part that it uses."""
    return defer_input(lambda _, wildcards: ancient(resolve_path(pattern, wildcards)))


def defer_input(function):
    """Return an input function that calls `function` once every manifest is validated."""

    def list_inputs(wildcards):
        checkpoints.await_validation.get()
        return call_for_job(function, wildcards)

    return list_inputs


# Params and resources.


def make_job_params(stage, watch=None, **settings):
    """Return the params with which `RUN_STAGE` calls `run` in the module earmark.stages.STAGE.

    `run` receives the settings, the named inputs and the outputs as keyword arguments. The job
    reruns when the settings, the stage's code or the value of `watch` changes.
    """
    job_param_cache = {}

    def build_job_param(experiment, wildcards):
        values = {
            key: resolve_value(value, experiment, wildcards) for key, value in settings.items()
        }
        return encode_job_param(stage, values, resolve_value(watch, experiment, wildcards))

    def get_job_param(wildcards):
        if (key := tuple(wildcards)) not in job_param_cache:
            try:
                job_param_cache[key] = call_for_job(build_job_param, wildcards)
            except IncompleteCheckpointException:
                return ""  # the job is planned again after the checkpoint
        return job_param_cache[key]

    # Snakemake excludes a param function that takes `input` from its rerun check.
    def get_files_param(wildcards, input, output):
        files = {**input, **output}
        if len(output) == 1 and not output.keys():
            files["output"] = output[0]
        return call_or_exit(encode_job_files, files, dict(wildcards), WILDCARDS_BY_PATH)

    return {"job": get_job_param, "files": get_files_param}


def select_settings(*keys, **renamed_keys):
    """Return these keys of the experiment's config as settings for `make_job_params`."""
    return {
        name: lambda experiment, _, key=key: getattr(experiment.settings, key)
        for name, key in (dict(zip(keys, keys)) | renamed_keys).items()
    }


def scale_resource(base, per_hour, maximum=math.inf):
    """Return a resource function (MB or minutes) that is linear in the hours of audio."""

    def compute_resource(wildcards):
        hours = read_audio_hours(resolve_path(SUMMARY, wildcards))
        return math.ceil(min(base + per_hour * hours, maximum))

    return compute_resource


def add_ivector_memory(compute_base):
    """Return a resource function: `compute_base` MB, plus an i-vector system's matrices.

    A job holds one float32 total-variability matrix per fold, and EM one more.
    """

    def compute_memory(wildcards):
        experiment = STUDY.runs[wildcards.experiment]
        spec, matrix_bytes = get_system(experiment, wildcards), 0
        if spec.system == "i-vector" and spec.feature.source == "cepstral":
            supervector_size = (spec.mixtures or 1) * parse_feature(spec.feature.name).dimension
            matrix_bytes = 4 * supervector_size * spec.ivector_dimension
        return compute_base(wildcards) + (experiment.settings.folds + 1) * matrix_bytes // 10**6

    return compute_memory


def add_model_memory(base):
    """Return a resource function: `base` MB, plus that of each Whisper in the input `weights`."""

    def estimate_model_memory(wildcards, path):
        feature = STUDY.runs[wildcards.experiment].features[WILDCARDS_BY_PATH[path]["feature"]]
        # Before `fetch_weights` has run, the size is unknown. Snakemake asks again afterwards.
        with suppress(OSError, EarmarkError):
            if feature.is_whisper:
                directory = Path(read_weights(Path(path)).path)
                return estimate_memory_mb(directory, feature.precision, feature.layers)
        return 0

    def compute_memory(wildcards, input):
        paths = input.get("weights", [])
        return base + sum(estimate_model_memory(wildcards, path) for path in paths)

    return compute_memory


# Planning.


def resolve_value(value, experiment, wildcards):
    """Return `value`, or its result for this job if it is a function."""
    return value(experiment, wildcards) if callable(value) else value


def call_for_job(function, wildcards):
    """Call `function` with the job's experiment and wildcards, and exit on an error."""
    return call_or_exit(function, STUDY.runs.get(wildcards.get("experiment")), wildcards)


def call_or_exit(function, *arguments):
    """Exit on any error, because Snakemake reuses the old output of a job that it cannot plan."""
    try:
        return function(*arguments)
    except IncompleteCheckpointException:
        raise
    except (EarmarkError, OSError) as error:
        print(f"earmark: {error}", file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()
    os._exit(1)


@cache
def read_summary(experiment_name):
    """Return an experiment's inventory summary, or raise until the checkpoint has passed."""
    checkpoints.await_validation.get()
    return read_record(SUMMARY.format(experiment=experiment_name), InventorySummary)


def load_study():
    """Return the study that the config files and `--config` define."""
    settings = workflow.config_settings
    config_paths = [ROOT / "config.yaml", *map(Path, settings.configfiles)]
    return Study(config_paths, settings.config, read_summary)


call_or_exit(check_platform)
persist_syntax_cache(Path(".snakemake").absolute())
STUDY = call_or_exit(load_study)
create_history_marker()
RUNS_JOBS = workflow.is_main_process and not workflow.output_settings.dryrun
DIRECTORY_LOCK = call_or_exit(lock_working_directory) if RUNS_JOBS else None

ENVIRONMENT = str(ROOT / "envs" / "earmark.yaml")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
STAGE_COMMAND = shlex.join(
    [
        "env",
        f"EARMARK_SNAKEMAKE_PID={os.getpid()}",
        *([f"PYTHONPATH={SOURCE_DIRECTORY}"] if SOURCE_DIRECTORY else []),
        "python" if USES_CONDA else os.environ.get("EARMARK_JOB_PYTHON", sys.executable),
        *("-P", "-m", "earmark.stages"),
    ]
)
# The interpreter and directory are in a prefix, so changing them does not change a rule's code.
# The params go through stdin from a shell builtin, because Linux limits an argument to 128 KiB.
shell.prefix(
    "set -euo pipefail; "
    'run_stage() {{ exec {STAGE_COMMAND} "$1" "$2" < <(printf "%s\\n" "$3" "$4"); }}; '
)
RUN_STAGE = "run_stage {log:q} {threads} {params.job:q} {params.files:q}"


onstart:
    # The rate limiter starts a timer at each wake-up, which wakes the scheduler again. After a few
    # hundred jobs that takes a third of a core. Only a cluster needs the limit.
    if not workflow.non_local_exec:
        workflow.scheduler.job_rate_limiter = None
    print(f"earmark: study {STUDY.name}, results in {top('')}", file=sys.stderr)
