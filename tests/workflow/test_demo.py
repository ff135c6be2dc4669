"""The README's first command, end to end."""

import csv
import subprocess
import sys

import numpy as np
import pytest
import yaml
from project import CHECKOUT
from sklearn.metrics import roc_auc_score

from earmark.experiment.results.result import KEY_COLUMNS
from earmark.files import hash_text
from earmark.report.storage import read_report_spec

PROTOCOLS = {"sounds": "sound-detection", "vocals": "vocal-detection", "language": "language-id"}
# Each recommended system's metric, its value, and a hash of the clip ids. Another CPU's rounding
# may change the decision on a clip or two. Other library versions may generate other samples, which
# changes the folds and widens the tolerance.
EXPECTED_ERRORS = {
    "sounds": ("eer", 2.7, "24f0f6f6"),
    "vocals": ("aer", 7.6, "daee1daf"),
    "language": ("aer", 13.1, "ebaea8ad"),
}
# One small and one large count of cepstra. The whole demo's twelve take half of its time.
SHORT_SDC_SWEEP = ["SDC7,2,4,2", "SDC19,2,4,2"]


def read_rows(path, **cells):
    with path.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if cells.items() <= row.items()]


@pytest.mark.parametrize(
    "names", [["language"], pytest.param(list(PROTOCOLS), marks=pytest.mark.slow)], ids="+".join
)
def test_demo_writes_every_table_and_figure(tmp_path, names):
    command = [sys.executable, "-m", "snakemake", "--snakefile", CHECKOUT / "Snakefile"]
    is_whole_demo = len(names) == len(PROTOCOLS)
    if not is_whole_demo:
        config = yaml.safe_load((CHECKOUT / "config.yaml").read_text(encoding="utf-8"))
        config["experiments"] = [item for item in config["experiments"] if item["name"] in names]
        config["experiments"][0]["sdc_sweep"] = SHORT_SDC_SWEEP
        (tmp_path / "subset.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
        command += ["--configfile", "subset.yaml"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr[-4000:]
    results = tmp_path / "results" / "demo"

    metrics = read_rows(results / "metrics.csv")
    assert len({tuple(row[column] for column in KEY_COLUMNS) for row in metrics}) == len(metrics)
    errors = [row for row in metrics if row["metric"] in ("eer", "aer", "calibration-error")]
    assert all(float(row["low"]) <= float(row["value"]) <= float(row["high"]) for row in errors)

    for experiment in names:
        protocol = PROTOCOLS[experiment]
        report_spec = read_report_spec(CHECKOUT / "workflow" / "report" / f"{protocol}.yaml")
        for table in report_spec["tables"]:
            if not table.get("subsets"):
                for suffix in (".csv", ".md", ".tex"):
                    path = results / "tables" / experiment / (table["name"] + suffix)
                    assert "synthetic" in path.read_text(encoding="utf-8").lower()
        for figure in report_spec["figures"]:
            for suffix in (".png", ".pdf", ".txt", ".tex"):
                assert (results / "figures" / experiment / (figure["name"] + suffix)).stat().st_size

        # Recompute the headline metrics from the per-clip scores.
        headline = {"name": "recommended", "condition": "clean"}
        clips = read_rows(results / "scores" / f"{experiment}.csv", **headline)
        values = {
            row["metric"]: float(row["value"])
            for row in read_rows(results / "metrics.csv", experiment=experiment, **headline)
        }
        error_percent = 100 * np.mean([clip["label"] != clip["predicted"] for clip in clips])
        metric, expected_error, expected_hash = EXPECTED_ERRORS[experiment]
        clips_hash = hash_text(" ".join(sorted(clip["clip"] for clip in clips)))
        tolerance = 1.5 if clips_hash.startswith(expected_hash) else 2 + expected_error / 3
        assert abs(values[metric] - expected_error) < tolerance
        if "aer" in values:
            assert abs(values["aer"] - error_percent) < 1e-3
        if "auc" in values:
            is_positive = [clip["label"] in ("breath", "vocal") for clip in clips]
            auc = roc_auc_score(is_positive, [float(clip["score"]) for clip in clips])
            assert abs(values["auc"] - auc) < 1e-3
        assert (results / "models" / f"{experiment}.npz").exists()

    claims = read_rows(results / "tables" / "claims.csv")
    assert len(claims) == 12 if is_whole_demo else claims
