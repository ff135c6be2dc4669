"""Validation issues of a manifest, and the one error that lists them all."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from earmark.errors import EarmarkError

_MAX_LISTED_ISSUES = 100
_MAX_ISSUES_PER_KIND = 10
_MAX_LISTED_ROWS = 20


@dataclass(frozen=True, slots=True)
class ValidationIssue:
    """One error in a table.

    `kind` is a plural noun for the summary. `line_number` is 0 if no single row is the cause.
    """

    kind: str
    line_number: int
    message: str

    def __str__(self) -> str:
        return f"row {self.line_number}: {self.message}" if self.line_number else self.message


class ManifestError(EarmarkError):
    """A manifest is invalid. `issues` is complete even if the message is truncated."""

    issues: Sequence[ValidationIssue] = ()


def raise_for_issues(manifest: str | Path, issues: Sequence[ValidationIssue]) -> None:
    """Raise one `ManifestError` that names `manifest` and lists `issues`, if there are any."""
    if not issues:
        return
    issues = sorted(issues, key=lambda issue: (issue.line_number == 0, issue.line_number))
    lines = _summarize_issues(issues) if len(issues) > _MAX_LISTED_ISSUES else map(str, issues)
    count_text = "1 problem" if len(issues) == 1 else f"{len(issues):,} problems"
    error = ManifestError("\n  ".join([f"{manifest} has {count_text}:", *lines]))
    error.issues = issues
    raise error


def _summarize_issues(issues: Sequence[ValidationIssue]) -> list[str]:
    issues_by_kind = defaultdict(list)
    for issue in issues:
        issues_by_kind[issue.kind].append(issue)
    lines = []
    for kind, kind_issues in issues_by_kind.items():
        lines.append(f"{kind} ({len(kind_issues):,}):")
        lines += [f"  {issue}" for issue in kind_issues[:_MAX_ISSUES_PER_KIND]]
        if omitted_issues := kind_issues[_MAX_ISSUES_PER_KIND:]:
            line_numbers = [issue.line_number for issue in omitted_issues[:_MAX_LISTED_ROWS]]
            row_list = ", ".join(map(str, filter(None, line_numbers)))
            ellipsis = ", ..." if len(omitted_issues) > _MAX_LISTED_ROWS else ""
            suffix = f", in rows {row_list}{ellipsis}" if row_list else ""
            lines.append(f"  and {len(omitted_issues):,} more{suffix}")
    return lines
