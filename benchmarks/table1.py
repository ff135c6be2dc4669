"""The detection paper's table 1 at the paper's corpus size, end to end on two cores."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.corpus import write_corpus
from benchmarks.harness import Comparison, time_interleaved
from benchmarks.study import run_study

CLIP_COUNT = 6269
POSITIVE_LABEL = "breath-cough"
PEER_COMMAND = [sys.executable, str(Path(__file__).with_name("table1_peer.py"))]
_CONDITIONS = ("clean", "white-15dB", "white-10dB", "white-5dB")


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time `snakemake` and the peer on clips generated from the corpora in `data_directory`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        working_directory = Path(temporary_directory)
        manifest_path = write_corpus(
            data_directory,
            "sounds",
            working_directory / "clips",
            clip_count=CLIP_COUNT,
            sample_rate=11025,
            clip_seconds=10,
            assign_splits=True,
        )
        experiment = {
            "name": "sounds",
            "protocol": "sound-detection",
            "manifest": str(manifest_path),
            "positive": POSITIVE_LABEL,
            "only": ["paper"],
        }
        (earmark_seconds, peer_seconds), (_, peer_output) = time_interleaved(
            lambda: run_study(working_directory, experiment, "results/timed/tables/sounds"),
            lambda: subprocess.check_output([*PEER_COMMAND, manifest_path, POSITIVE_LABEL]),
            round_count=1,
            warm_up=False,
        )
        with (working_directory / "results/timed/work/sounds/results/metrics.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["metric"] == "eer"]
    eers = {(row["feature"], row["condition"]): float(row["value"]) for row in rows}
    peer_eers = json.loads(peer_output)
    earmark_table = np.array(
        [[eers[feature, condition] for condition in _CONDITIONS] for feature in peer_eers]
    )
    peer_table = np.array(list(peer_eers.values()))
    mean_difference = float(np.abs(earmark_table - peer_table).mean())
    return [
        Comparison(
            workload=f"Table 1 on {CLIP_COUNT:,} clips, two cores",
            peer="librosa and scikit-learn",
            earmark_seconds=earmark_seconds,
            peer_seconds=peer_seconds,
            target_speedup=5,
            check_description=f"mean EER {earmark_table.mean():.1f}% against "
            f"{peer_table.mean():.1f}%; cells differ by {mean_difference:.1f} points on average",
            check_passed=mean_difference < 3,
        )
    ]
