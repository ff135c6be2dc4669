"""A small study in its own directory, with its own copy of the code, for tests to modify."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from earmark.corpus.demo import generate
from earmark.corpus.manifest import write_manifest

CHECKOUT = Path(__file__).resolve().parents[1]

SOUNDS = {
    "name": "sounds",
    "protocol": "sound-detection",
    "manifest": "sounds.csv",
    "positive": "breath",
    "only": ["paper"],
    "features": ["TD"],
    "mixtures": [2],
    "snr_db": [10],
    "folds": 3,
    "shards": 2,
}
LANGUAGE = {
    "name": "language",
    "protocol": "language-id",
    "manifest": "language.csv",
    "only": ["paper"],
    "features": ["SDC7,1,3,2"],
    "mixtures": [2],
    "folds": 3,
}
_BOOKKEEPING_RULES = {
    "validate_manifest",
    "evaluate_run",
    "summarize_runs",
    "measure_costs",
    "write_tables",
    "draw_figures",
}


def select_compute_jobs(jobs):
    """Return the jobs that produce audio, folds, features, models or scores."""
    return {job for job in jobs if "/" in job and job.split("/")[1] not in _BOOKKEEPING_RULES}


class Project:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.results = self.directory / "results" / "tiny"

    @classmethod
    def create(cls, directory, *experiments):
        project = cls(directory)
        project.directory.mkdir(parents=True, exist_ok=True)
        import earmark.models.posteriors  # noqa: F401 (so that the copy has compiled kernels)

        for name in ("src", "workflow", "profiles", "envs"):
            shutil.copytree(CHECKOUT / name, project.directory / name)
        for name in ("Snakefile", "config.yaml"):
            shutil.copy2(CHECKOUT / name, project.directory)
        for kind, group_count, clip_count in (("sounds", 9, 4), ("language", 3, 3)):
            audio_directory = project.directory / "my audio" / kind
            rows = generate(
                kind, audio_directory, groups=group_count, clips_per_group=clip_count, seconds=2.0
            )
            write_manifest(project.directory / f"{kind}.csv", rows)
        project.write_config(*experiments)
        return project

    def copy_to(self, directory):
        shutil.copytree(self.directory, directory, symlinks=True)
        return Project(directory)

    def write_config(self, *experiments):
        config = {"study": "tiny", "experiments": list(experiments)}
        (self.directory / "tiny.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")

    def build_process_options(self, *arguments, forked=True):
        """Return the arguments of `Popen`. Unless `forked`, nothing uses the fork server."""
        excluded_names = {"PYTHONPATH"} if forked else {"PYTHONPATH", "EARMARK_JOB_PYTHON"}
        environment = {name: os.environ[name] for name in os.environ.keys() - excluded_names}
        python = environment.get("EARMARK_JOB_PYTHON", sys.executable)
        command = [python, "-m", "snakemake", *arguments, "--configfile", "tiny.yaml"]
        return {"args": command, "cwd": self.directory, "env": environment}

    def run_unchecked(self, *arguments, forked=True, **options):
        """Run Snakemake, and return the completed process whatever its exit code."""
        options |= self.build_process_options(*arguments, forked=forked)
        return subprocess.run(**options, capture_output=True, text=True, check=False)

    def run_workflow(self, *arguments, forked=True):
        """Run Snakemake, and return the jobs that ran, each named by its log."""
        previous_mtimes = self._get_log_mtimes()
        process = self.run_unchecked(*arguments, forked=forked)
        assert process.returncode == 0, process.stderr[-4000:]
        mtimes = self._get_log_mtimes()
        return {job for job, mtime in mtimes.items() if previous_mtimes.get(job) != mtime}

    def update_metrics(self, *arguments):
        """Like `run_workflow`, but without the tables and figures."""
        return self.run_workflow("results/tiny/metrics.csv", *arguments)

    def read_metrics_text(self):
        return (self.results / "metrics.csv").read_text(encoding="utf-8")

    def read_rows(self, name):
        with (self.directory / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def select_rows(self, csv_name, /, **cells):
        """Return the rows of a CSV file in the results directory that have all these cells."""
        rows = self.read_rows(self.results / csv_name)
        return [row for row in rows if cells.items() <= row.items()]

    def write_rows(self, name, rows, encoding="utf-8"):
        with (self.directory / name).open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def replace_text(self, name, old_text, new_text):
        path = self.directory / name
        text = path.read_text(encoding="utf-8")
        assert old_text in text
        path.write_text(text.replace(old_text, new_text, 1), encoding="utf-8")

    def append_text(self, name, text):
        with (self.directory / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def find_logs(self):
        """Return the path of each job's log, by the job's name."""
        directory = self.results / "logs"
        return {
            str(path.relative_to(directory).with_suffix("")): path
            for path in directory.rglob("*.log")
        }

    def _get_log_mtimes(self):
        return {job: path.stat().st_mtime_ns for job, path in self.find_logs().items()}
