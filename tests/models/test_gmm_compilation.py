import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import earmark

FIT_SCRIPT = """
import numpy as np
from earmark.models import DiagonalGMM, posteriors
print(DiagonalGMM(3).fit(np.random.default_rng(0).normal(size=(200, 4))).means_.tolist())
kernels = posteriors._find_pairs, posteriors._normalize_posteriors, posteriors._accumulate_pairs
print(sum(len(kernel.stats.cache_hits) for kernel in kernels))
"""


@pytest.fixture
def start_python(tmp_path):
    """Return a function that runs code on a package copy with no writable `__pycache__`."""
    package_directory = tmp_path / "site" / "earmark"
    source_directory = Path(earmark.__file__).parent
    shutil.copytree(
        source_directory, package_directory, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file with the directory's name also blocks root, which permissions would not.
    (package_directory / "models" / "__pycache__").touch()

    def start_process(code, home_directory):
        environment = {
            name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
        }
        environment |= {
            "PYTHONPATH": str(package_directory.parent),
            "HOME": str(home_directory),
            "XDG_CACHE_HOME": str(home_directory),
        }
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start_process


def read_output_lines(process):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 0
    return lines


def test_kernels_are_cached_once_by_concurrent_processes_in_read_only_install(
    start_python, tmp_path
):
    home_directory = tmp_path / "home"
    first_output, second_output = map(
        read_output_lines,
        [start_python(FIT_SCRIPT, home_directory), start_python(FIT_SCRIPT, home_directory)],
    )
    means, cache_hits = read_output_lines(start_python(FIT_SCRIPT, home_directory))
    assert first_output[0] == second_output[0] == means
    assert cache_hits == "3"

    # Simulate a process that was killed between writing a kernel's index and its code.
    next(home_directory.rglob("*_find_pairs*.nbc")).unlink()
    assert read_output_lines(start_python(FIT_SCRIPT, home_directory)) == [means, "2"]


def test_kernels_run_without_writable_cache_directory(start_python, tmp_path):
    (tmp_path / "file").touch()
    assert read_output_lines(start_python(FIT_SCRIPT, tmp_path / "file"))[1] == "0"


def test_scoring_imports_no_heavy_library(start_python, tmp_path):
    code = """
import sys
from earmark.models.adaptation import AdaptedGmmScorer
from earmark.models.mixture import GmmParameters, compute_log_likelihoods
ubm = GmmParameters([1], [[0]], [[1]])
AdaptedGmmScorer(ubm, [ubm]).compute_log_likelihood_ratios([[1]])
compute_log_likelihoods(ubm, [[1]])
print(sorted({"numba", "scipy", "sklearn"} & set(sys.modules)))
"""
    assert read_output_lines(start_python(code, tmp_path)) == ["[]"]
