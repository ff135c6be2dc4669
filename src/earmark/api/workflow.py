"""Run Snakemake with the packaged Snakefile."""

import logging
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.experiment.workflow_files import WORKFLOW_DIRECTORY, WORKFLOW_ROOT
from earmark.files import add_path_to_write_errors
from earmark.messages import ProgressCallback

logger = logging.getLogger(__name__)

DEFAULT_CONFIG = "earmark.yaml"
LOG_NAME = "snakemake.log"
# -P keeps a user's file in the working directory from shadowing a library.
SNAKEMAKE = [sys.executable, "-P", "-m", "snakemake", f"--snakefile={WORKFLOW_ROOT / 'Snakefile'}"]
_DEMO_CONFIG = WORKFLOW_ROOT / "config.yaml"
_PROGRESS_LINE = re.compile(r"(\d+) of (\d+) steps")
_RULE_LINE = re.compile(r"(?:local)?(?:rule|checkpoint) (\w+):")
_WARNING_PREFIX = "earmark: warning: "
_ERROR_MESSAGE = re.compile(r"^earmark: (?!study |warning: )(.*(?:\n  .*)*)", re.MULTILINE)
_LOG_TAIL_LINES = 25


def run_workflow(
    config: str | Path | None = None,
    *,
    targets: str | Sequence[str] = (),
    directory: str | Path = ".",
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Path:
    """Build a study's tables, figures, report and models, as `earmark run` does.

    Args:
        config: A config file, or a packaged study: "demo" or "open". The default is
            `earmark.yaml` in `directory`, or else the demo.
        targets: Rules or files to build in place of the whole study.
        directory: The working directory of the run, which receives `results/`.
        jobs: The number of cores. The default is all.
        progress: Called with the completed and the total number of jobs.

    Returns:
        The study's results directory.
    """
    # Imported here, because `earmark run` needs only the names above.
    from earmark.experiment.config import read_config

    directory = Path(directory).absolute()
    if config is None:
        config_path = find_default_config(directory) or _DEMO_CONFIG
    else:
        config_path = find_packaged_study(str(config)) or Path(config).absolute()
    study = read_config([_DEMO_CONFIG, config_path], {}).study
    target_list = [targets] if isinstance(targets, str) else targets
    log_path = directory / ".snakemake" / LOG_NAME
    for warning in run_snakemake(config_path, target_list, directory, log_path, jobs, progress):
        logger.warning(warning)
    return directory / "results" / study


def find_default_config(directory: str | Path) -> Path | None:
    """Return the absolute path of `earmark.yaml` in `directory`, or None if it does not exist."""
    if (path := Path(directory, DEFAULT_CONFIG)).exists():
        return path.absolute()
    logger.info("no %s was found, so the demo runs; `earmark init` writes one", DEFAULT_CONFIG)
    return None


def find_packaged_study(name: str) -> Path | None:
    """Return the packaged config with this name or checkout path, unless `name` is a file."""
    studies = {"demo": _DEMO_CONFIG}
    for path in (WORKFLOW_DIRECTORY / "studies").glob("*.yaml"):
        studies[path.stem] = studies[path.relative_to(WORKFLOW_ROOT).as_posix()] = path
    return studies[name] if name in studies and not Path(name).is_file() else None


def run_snakemake(
    config_path: Path,
    targets: Sequence[str],
    directory: Path,
    log_path: Path,
    jobs: int | None,
    progress: ProgressCallback | None,
    on_rule: Callable[[str], None] | None = None,
) -> list[str]:
    """Run Snakemake in `directory`, write its output to `log_path`, and return its jobs' warnings.

    `on_rule` is called with the name of each job's rule as the job starts.

    Raises:
        EarmarkError: With the messages of the failed jobs, or else the end of the log.
    """
    from earmark.archive.workers import resolve_jobs

    options = [f"--cores={resolve_jobs(jobs)}", f"--configfile={config_path}"]
    if on_rule:
        options.append("--quiet=host")  # The default profile also hides the jobs as they start.
    log_path.parent.mkdir(parents=True, exist_ok=True)
    warnings = []
    with (
        add_path_to_write_errors(log_path),
        log_path.open("w", encoding="utf-8", buffering=1) as log,
        subprocess.Popen(
            [*SNAKEMAKE, *options, "--nocolor", "--rerun-incomplete", *targets],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stdout
        try:
            for line in process.stdout:
                log.write(line)
                if line.startswith(_WARNING_PREFIX):
                    warnings.append(line.removeprefix(_WARNING_PREFIX).rstrip())
                elif progress and (match := _PROGRESS_LINE.match(line)):
                    progress(int(match[1]), int(match[2]))
                elif on_rule and (match := _RULE_LINE.match(line)):
                    on_rule(match[1])
        except BaseException:
            # A running Snakemake would keep the directory locked. Its jobs end with it, and they
            # write every output atomically.
            process.kill()
            raise
    if process.returncode:
        raise EarmarkError(_read_failure_message(log_path))
    return warnings


def _read_failure_message(log_path: Path) -> str:
    text = log_path.read_text("utf-8")
    if messages := dict.fromkeys(_ERROR_MESSAGE.findall(text)):
        return "\n".join(messages)
    tail = text.splitlines()[-_LOG_TAIL_LINES:]
    return "\n  ".join([f"the workflow failed. The last lines of {log_path}:", *tail])
