"""The tables of paired comparisons: the papers' claims, and the ablation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from earmark.report.captions import render_caption
from earmark.report.display_names import SYNTHETIC_DATA_CAVEAT, format_condition_name, get_caveats
from earmark.report.results import ExperimentResults, Spec, get_seed_count
from earmark.report.table import Cell, NumericCell, ReportTable

_CLAIMS_CAPTION = (
    "A claim holds if the whole interval of the paired difference in error is below zero, and does "
    "not hold if it is above zero. Otherwise it is undecided. No verdict uses a setting that was "
    "tuned on the test clips."
)
_ABLATION_VERDICTS = {"holds": "helps", "does not hold": "hurts", "undecided": "no clear effect"}


def build_claims_table(
    experiments: Sequence[ExperimentResults], report_specs: Sequence[Spec]
) -> ReportTable:
    """Return one table with the verdict on each claim in `experiments`.

    `report_specs` is in the same order, and a spec's `claims_caption` extends the caption.
    """
    rows: list[list[Cell]] = []
    caveats: list[str] = []
    notes = []
    captions = [_CLAIMS_CAPTION]
    for results, report_spec in zip(experiments, report_specs, strict=True):
        info, claims = results.info, _get_comparisons(results, "claim")
        for claim in claims:
            condition = format_condition_name(claim["condition"], info)
            condition += " (synthetic data)" if info.is_synthetic else ""
            condition += " (split by file)" if info.split == "file" else ""
            text_cells = [info.name, claim["text"], claim["verdict"], condition]
            rows.append([*text_cells, claim["metric"].upper(), *_make_error_cells(claim)])
            caveats += get_caveats(info, [claim["condition"]])
        claim_rows = results.filter_rows({"condition": [claim["condition"] for claim in claims]})
        captions.append(render_caption(report_spec.get("claims_caption", ""), results, claim_rows))
        if claims and info.notes:
            notes.append(f"{info.name}: {' '.join(info.notes)}")
    # If only some corpora are synthetic, the rows mark them, and the caveat would be misleading.
    if not all(results.info.is_synthetic for results in experiments):
        caveats = [caveat for caveat in caveats if caveat != SYNTHETIC_DATA_CAVEAT]
    header = ["Experiment", "Claim", "Verdict", "Condition", "Metric"]
    return ReportTable(
        [*header, "Claimed better (%)", "Claimed worse (%)", "Difference (points)"],
        rows,
        name="claims",
        title="The papers' claims on these corpora",
        caption=" ".join(filter(None, captions)),
        caveats=list(dict.fromkeys(caveats)),
        notes=notes,
        heading_count=2,
    )


def build_ablation_table(results: ExperimentResults) -> ReportTable:
    """Return the error in `results` with and without each component of the ablation."""
    ablations, metric = _get_comparisons(results, "ablation"), results.info.metric.upper()
    rows: list[list[Cell]] = []
    for ablation in ablations:
        is_measured = not math.isnan(ablation["difference"])
        verdict = _ABLATION_VERDICTS[ablation["verdict"]] if is_measured else "not measured"
        condition = format_condition_name(ablation["condition"], results.info)
        rows.append([ablation["text"], condition, *_make_error_cells(ablation), verdict])
    error_titles = [f"{metric} with (%)", f"{metric} without (%)"]
    return ReportTable(
        ["Component", "Condition", *error_titles, "Difference (points)", "Verdict"],
        rows,
        caveats=get_caveats(results.info, [ablation["condition"] for ablation in ablations]),
        heading_count=2,
    )


def _get_comparisons(results: ExperimentResults, kind: str) -> list[Mapping[Any, Any]]:
    return [record for record in results.comparisons.to_dict("records") if record["kind"] == kind]


def _make_error_cells(comparison: Mapping[str, Any]) -> list[Cell]:
    seed_count = get_seed_count(comparison)
    difference = NumericCell(
        comparison["difference"],
        comparison["low"],
        comparison["high"],
        is_signed=True,
        note="not measured" if math.isnan(comparison["difference"]) else "",
        seed_count=seed_count if seed_count > 1 else None,
    )
    return [NumericCell(comparison["better"]), NumericCell(comparison["worse"]), difference]
