"""Time, memory and disk usage at the papers' corpus sizes and at larger ones."""

import argparse
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import write_corpus
from benchmarks.study import run_study


class ScaleCase(NamedTuple):
    """The size of a generated corpus, and the experiment to run on it."""

    manifest_name: str  # the public manifest that provides the excerpts
    sample_rate: int
    clip_count: int
    soundtrack_hours: int
    settings: dict[str, Any]


_DETECTION_SETTINGS = {"protocol": "sound-detection", "positive": "breath-cough", "snr_db": [10]}
_CLIP_SETTINGS = _DETECTION_SETTINGS | {"only": ["paper", "svm-clean"]}
_SOUNDTRACK_SETTINGS = _DETECTION_SETTINGS | {"only": ["muted", "recommended"], "snr_db": []}
_LANGUAGE_SETTINGS = {
    "protocol": "language-id",
    "features": ["MSDC19,1,2,2"],
    "only": ["paper", "paper-gmm", "paper-svm"],
}
CASES = {
    "detection": ScaleCase("sounds", 11025, 6269, 0, _CLIP_SETTINGS),
    "detection-x10": ScaleCase("sounds", 11025, 62690, 0, _CLIP_SETTINGS),
    "language": ScaleCase("spoken-language", 8000, 1358, 0, _LANGUAGE_SETTINGS),
    "language-x10": ScaleCase("spoken-language", 8000, 13580, 0, _LANGUAGE_SETTINGS),
    "soundtracks": ScaleCase("sounds", 11025, 630, 100, _SOUNDTRACK_SETTINGS),
}
CLIP_SECONDS, SOUNDTRACK_SECONDS = 10, 3600
_TRAINING_RULES = {"train_ubm", "train_system", "cross_validate_system", "refit_classifier"}
_STREAMING_RULES = {
    "decode_audio",
    "compute_mfcc",
    "compute_noisy_mfcc",
    "compute_soundtrack_mfcc",
    "compute_features",
    "score_system",
    "scan_soundtracks",
}


def _measure_gigabytes(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e9


def _write_experiment_corpora(
    data_directory: Path, case: ScaleCase, output_directory: Path
) -> dict[str, str]:
    """Generate the audio of `case`, and return the experiment's settings that name manifests."""
    write_case_corpus = partial(
        write_corpus, data_directory, case.manifest_name, sample_rate=case.sample_rate
    )
    manifest_paths = {
        "manifest": write_case_corpus(
            output_directory / "clips",
            clip_count=case.clip_count,
            clip_seconds=CLIP_SECONDS,
            assign_splits=True,
        )
    }
    if case.soundtrack_hours:
        manifest_paths["soundtracks"] = write_case_corpus(
            output_directory / "tracks",
            clip_count=case.soundtrack_hours,
            clip_seconds=SOUNDTRACK_SECONDS,
            assign_splits=False,
        )
    return {key: str(path) for key, path in manifest_paths.items()}


def measure_case(data_directory: Path, case_name: str, working_directory: Path) -> str:
    """Run `CASES[case_name]` twice in `working_directory`, and return its Markdown table row."""
    case, audio_directory = CASES[case_name], working_directory / "audio"
    manifest_settings = _write_experiment_corpora(data_directory, case, audio_directory)
    experiment = {"name": "scale", **manifest_settings, **case.settings}
    usage = run_study(working_directory, experiment)
    no_op_usage = run_study(working_directory, experiment)
    other_rules = usage.peak_megabytes.keys() - _STREAMING_RULES - _TRAINING_RULES
    streaming_megabytes, training_megabytes, other_megabytes = (
        max(usage.peak_megabytes.get(rule, 0) for rule in rules)
        for rules in (_STREAMING_RULES, _TRAINING_RULES, other_rules)
    )
    log_directory = working_directory / "results/timed/logs/scale"
    log_paths = list(log_directory.rglob("*.log"))
    seconds_by_rule = Counter[str]()
    for log_path in log_paths:
        rule = log_path.relative_to(log_directory).parts[0].removesuffix(".log")
        seconds_by_rule[rule] += round(float(log_path.read_text().split()[2]))  # "done in N s"
    print(f"{case_name}, seconds by rule: {dict(seconds_by_rule.most_common())}", file=sys.stderr)
    audio_hours = case.clip_count * CLIP_SECONDS / 3600 + case.soundtrack_hours
    return (
        f"| {case_name} | {case.clip_count:,} | {audio_hours:.0f} | {len(log_paths)} "
        f"| {usage.seconds:.0f} | {no_op_usage.seconds:.1f} "
        f"| {streaming_megabytes:.0f} | {training_megabytes:.0f} | {other_megabytes:.0f} "
        f"| {_measure_gigabytes(audio_directory):.1f} "
        f"| {_measure_gigabytes(working_directory / 'results'):.1f} |"
    )


def main() -> None:
    """Measure the selected cases, and print a Markdown table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="the directory of the public corpora"
    )
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    print(
        "| Case | Clips | Hours | Jobs | Time (s) | No-op run (s) "
        "| Extraction, scoring (MB) | Training (MB) | Other (MB) | Audio (GB) | Results (GB) |"
    )
    print("|---|" + "--:|" * 10)
    for case_name in options.only:
        with tempfile.TemporaryDirectory() as working_directory:
            print(measure_case(options.data, case_name, Path(working_directory)), flush=True)


if __name__ == "__main__":
    main()
