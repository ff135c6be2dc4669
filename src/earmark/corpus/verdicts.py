"""The `verdict` column of a manifest of reviewed detections."""

from collections.abc import Sequence

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.issues import ValidationIssue
from earmark.corpus.multilabel import NEGATION_PREFIX

RIGHT, WRONG, UNSURE = "right", "wrong", "unsure"


def get_verdict_cell(row: Clip) -> str:
    """Return the `verdict` cell of `row` in lower case, or "" if it has none."""
    return row.extra.get("verdict", "").lower()


def has_verdict_column(rows: Sequence[Clip]) -> bool:
    """Return whether most of the non-empty `verdict` cells are `right`, `wrong` or `unsure`."""
    cells = [cell for row in rows if (cell := get_verdict_cell(row))]
    return 2 * sum(cell in (RIGHT, WRONG, UNSURE) for cell in cells) > len(cells)


def get_reviewed_target(row: Clip) -> str:
    """Return the target that the verdict `row` concerns: `dog` for both `dog` and `not dog`."""
    return row.label if get_verdict_cell(row) == RIGHT else NEGATION_PREFIX.sub("", row.label)


def check_verdicts(rows: Sequence[Clip], targets: Sequence[str]) -> list[ValidationIssue]:
    """Report each of `rows` whose `verdict` is invalid or contradicts its label.

    A label that is one of the detector's `targets` is no negation, even if it starts with `not`.
    """
    target_keys = set(map(normalize_name, targets))
    issues = []
    for row in rows:
        verdict, target = get_verdict_cell(row), NEGATION_PREFIX.sub("", row.label)
        is_negation = target != row.label and normalize_name(row.label) not in target_keys
        if verdict not in ("", RIGHT, WRONG, UNSURE):
            message = f"the verdict is {verdict[:40]!r}, not right, wrong or unsure"
            issues.append(ValidationIssue("invalid verdicts", row.line_number, message))
        elif row.label and verdict == (RIGHT if is_negation else WRONG):
            expected_label = target if is_negation else f"not {row.label}"
            message = (
                f"the verdict {verdict!r} contradicts the label {row.label!r}: change the label "
                f"to {expected_label!r}, or the verdict to {WRONG if is_negation else RIGHT!r}"
            )
            issues.append(ValidationIssue("contradictory verdicts", row.line_number, message))
    return issues
