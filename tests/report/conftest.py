import csv
from dataclasses import replace

import pytest

from earmark.csv_format import escape_formula
from earmark.experiment.describe import build_experiment_info
from earmark.experiment.experiment import Experiment
from earmark.experiment.results.result import COMPARISON_COLUMNS, CURVE_COLUMNS, METRIC_COLUMNS
from earmark.experiment.stores.summary import InventorySummary
from earmark.report.comparisons import build_claims_table
from earmark.report.storage import ResultPaths, read_report_spec, read_results
from earmark.report.tables import iter_tables

DEFAULT_CELLS = {"system": "gmm", "variant": "paper", "feature": "TD", "mixtures": 8}
DEFAULT_CELLS |= {"condition": "clean", "split": "group", "tuned_on": "none", "sets": "paper"}
RECOMMENDED_CELLS = {"system": "recommended", "variant": "default", "feature": "several"}
RECOMMENDED_CELLS |= {"mixtures": "", "tuned_on": "inner", "name": "recommended"}


class FakeExperiment:
    """An experiment whose result files contain the rows that a test adds."""

    def __init__(
        self, directory, protocol, classes=("other", "breath"), settings=None, **info_overrides
    ):
        config = {"name": "mine", "protocol": protocol, "manifest": "clips.csv", "mixtures": [8]}
        config |= {"positive": classes[1]} if protocol.endswith("-detection") else {}
        summary = InventorySummary({}, list(classes), cross_validated=True)
        experiment = Experiment(config | (settings or {}), [], lambda name: summary)
        self.directory, self.report_path = directory, experiment.report_path
        self.info = replace(build_experiment_info(experiment), **info_overrides)
        self.metrics, self.comparisons, self.curves, self.scores = [], [], [], []
        self.inventory = [
            {"clip": f"c{index}", "path": f"{index}.wav", "seconds": 30}
            | {"class": name, "group": name, "fold": f"fold{index % 2 + 1}"}
            for index, name in enumerate(classes)
        ]

    def add_metric(self, value, predictions=(), **cells):
        """Add a row of metrics.csv, and a score for each (label, prediction, margin)."""
        is_recommended = cells.get("sets") == "recommended"
        row = DEFAULT_CELLS | (RECOMMENDED_CELLS if is_recommended else {}) | cells
        row = {"name": "{system}_{feature}_{mixtures}".format(**row)} | row
        estimate = {} if value is None else {"value": value, "low": value - 1, "high": value + 2}
        self.metrics.append({"metric": self.info.metric} | row | estimate)
        classes = self.info.classes
        for index, (label, predicted, margin) in enumerate(predictions):
            clip = {"path": f"<{index}>.wav", "start": 0, "label": label, "predicted": predicted}
            if predicted:
                clip |= {f"score:{name}": margin * (name == predicted) for name in classes}
                clip["score"] = margin if predicted == classes[1] else -margin
            self.scores.append(row | clip)

    def add_comparison(self, kind, verdict, difference=-2.0, **cells):
        row = {"kind": kind, "text": "A outperforms B", "condition": "clean", "metric": "eer"}
        row |= cells
        if difference is not None:
            row |= {"better": 5 + difference, "worse": 5, "difference": difference}
            row |= {"low": difference - 1, "high": difference + 1}
        self.comparisons.append(row | {"verdict": verdict})

    def write_files(self):
        clip_columns = ["path", "start", "end", "label", "predicted", "score"]
        class_columns = [f"score:{name}" for name in self.info.classes]
        headers = {
            "metrics": METRIC_COLUMNS,
            "comparisons": COMPARISON_COLUMNS,
            "curves": CURVE_COLUMNS,
            "scores": ["name", *DEFAULT_CELLS, *clip_columns, *class_columns],
            "inventory": ["clip", "path", "seconds", "class", "group", "fold", "problem"],
        }
        paths = {name: self.directory / f"{name}.csv" for name in headers}
        for name, header in headers.items():
            rows = [
                [escape_formula(str(record.get(column, ""))) for column in header]
                for record in getattr(self, name)
            ]
            with paths[name].open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([header, *rows])
        return ResultPaths(**paths)

    def load_results(self):
        return read_results(self.info, self.write_files())

    def get_stage_arguments(self):
        paths = vars(self.write_files())
        return paths | {"report_spec": self.report_path, "experiment_info": self.info}

    def build_claims_table(self):
        return build_claims_table([self.load_results()], [read_report_spec(self.report_path)])

    def build_tables(self):
        specs = read_report_spec(self.report_path, self.info.paper_figures)["tables"]
        return {table.name: table for table in iter_tables(self.load_results(), specs)}


@pytest.fixture
def make_experiment(tmp_path):
    return lambda *arguments, **options: FakeExperiment(tmp_path, *arguments, **options)


@pytest.fixture
def edge_case_labels():
    return ["NA", "001", "=1+1", "$x^$", "<b>a|b</b>", "_50% & [more]", "中文", "हिन्दी"]
