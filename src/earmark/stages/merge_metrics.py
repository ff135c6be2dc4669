"""The stage of the rule `merge_metrics`."""

from pathlib import Path

from earmark.files import write_text


def run(*, output: Path, experiment_metrics: list[Path]) -> None:
    """Concatenate the experiments' CSV files under one header."""
    tables = [path.read_text(encoding="utf-8").partition("\n") for path in experiment_metrics]
    header = tables[0][0]
    write_text(output, f"{header}\n" + "".join(rows for _, _, rows in tables))
