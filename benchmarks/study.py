"""Running a study through the `snakemake` command, and measuring its time and memory."""

import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from earmark.experiment.workflow_files import WORKFLOW_ROOT

_POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class ResourceUsage:
    """The wall time of a run, and the peak RSS of each rule's largest job and of Snakemake."""

    seconds: float
    peak_megabytes: dict[str, float]  # by rule name, or "snakemake"


def run_study(working_directory: Path, experiment: dict[str, Any], *targets: str) -> ResourceUsage:
    """Run `experiment`, an entry of the config's `experiments`, as the study `timed` on two cores.

    `targets` are Snakemake targets, relative to `working_directory`. The default is the report.
    """
    config = {"study": "timed", "experiments": [experiment]}
    (working_directory / "timed.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "snakemake", *targets]
    command += ["--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    command += ["--cores", "2", "--configfile", "timed.yaml"]
    # A job's command line has its log path, which contains the rule name.
    log_pattern = re.compile(rf"results/timed/logs/{re.escape(experiment['name'])}/(\w+)")
    log_path = working_directory / "snakemake.log"
    peak_megabytes: dict[str, float] = defaultdict(float)
    start_time = time.perf_counter()
    with log_path.open("w") as log:
        snakemake = psutil.Popen(
            command, cwd=working_directory, stdout=log, stderr=subprocess.STDOUT
        )
        while snakemake.poll() is None:
            with suppress(psutil.Error):
                for process in [snakemake, *snakemake.children(recursive=True)]:
                    match = log_pattern.search(" ".join(process.cmdline()))
                    rule = match[1] if match else "snakemake"
                    megabytes = process.memory_info().rss / 1e6
                    peak_megabytes[rule] = max(peak_megabytes[rule], megabytes)
            time.sleep(_POLL_INTERVAL_SECONDS)
    if snakemake.returncode:
        raise RuntimeError(
            f"snakemake exited with status {snakemake.returncode}. Its log ends with:\n"
            f"{log_path.read_text()[-3000:]}"
        )
    return ResourceUsage(time.perf_counter() - start_time, dict(peak_megabytes))
