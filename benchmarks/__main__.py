"""Time earmark and its peers on real audio, check that their outputs agree, and print a table."""

import argparse
import platform
import sys
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.harness import Comparison
from earmark.process import prepare_process

BENCHMARK_NAMES = (
    "gmm",
    "ivectors",
    "mfcc",
    "table1",
    "command",
    "detectors",
    "search",
    "pretrained",
    "language",
)
_PACKAGES = ("numpy", "numba", "scikit-learn", "librosa", "audioflux", "onnxruntime", "ctranslate2")


def format_row(comparison: Comparison) -> str:
    """Return `comparison` as a row of the Markdown table."""
    target = "" if comparison.target_speedup is None else f"{comparison.target_speedup:g}"
    if comparison.target_speedup is not None and comparison.speedup < comparison.target_speedup:
        target += " (missed)"
    check = comparison.check_description + ("" if comparison.check_passed else " (FAILED)")
    cells = [
        comparison.workload,
        comparison.peer,
        f"{comparison.earmark_seconds:.3g}",
        f"{comparison.peer_seconds:.3g}",
        f"{comparison.speedup:.2f}",
        target,
        ". ".join(filter(None, [check, comparison.note])),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    """Run the selected benchmarks. Return the exit status, which is 1 if any check fails."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="the directory of the public corpora"
    )
    parser.add_argument("--only", nargs="+", choices=BENCHMARK_NAMES, default=BENCHMARK_NAMES)
    options = parser.parse_args()
    prepare_process()
    from benchmarks.corpus import ensure_corpora

    ensure_corpora(options.data, "sounds")
    installed = (package for name in _PACKAGES for package in distributions(name=name))
    print(", ".join(f"{package.name} {package.version}" for package in installed))
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}\n")
    print("| Workload | Peer | earmark (s) | Peer (s) | Speedup | Target | Check |")
    print("|---|---|--:|--:|--:|--:|---|")
    all_passed = True
    for name in options.only:
        for comparison in import_module(f"benchmarks.{name}").run_benchmark(options.data):
            print(format_row(comparison), flush=True)
            all_passed &= comparison.check_passed
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
