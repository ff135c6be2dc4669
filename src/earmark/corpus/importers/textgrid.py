"""The importer of Praat TextGrids, in the long or the short text format."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import ParsedLabels, TimedLabel, parse_timed_labels
from earmark.corpus.table import read_text, split_lines
from earmark.errors import EarmarkError, format_suggestion

_Tier = dict[str, Any]


def import_textgrids(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each interval with text in the TextGrids of `context.source`.

    The `label` of `context.columns` selects one tier. In messages, a row is the number of an
    interval or point, counted through the selected tiers.
    """
    return import_label_files(context, LabelFormat((".textgrid",), lambda _: True, _parse_textgrid))


def _parse_textgrid(context: ImportContext, label_file: Path) -> ParsedLabels:
    tiers = _select_tiers(context, label_file, _read_tiers(label_file))
    labels, numbers = [], count(1)
    for tier in tiers:
        entries = tier["entries"]
        # Praat's intervals tile their tier, but other programs omit those without text.
        if tier["class"] == "IntervalTier" and entries and float(entries[-1][1]) < tier["xmax"]:
            context.add_note(
                f"{context.get_relative_name(label_file)} may be truncated: the intervals of the "
                f"tier {tier['name']!r} end before it does."
            )
        for (*times, text), number in zip(entries, numbers, strict=False):
            if text:
                labels.append(TimedLabel(number, times[0], times[-1], " ".join(text.split())))
    return parse_timed_labels(context, label_file, labels)


def _read_tiers(label_file: Path) -> list[_Tier]:
    from praatio.utilities import errors, textgrid_io

    text = "\n".join(line.strip() for line in split_lines(read_text(label_file).strip())) + "\n"
    try:
        tiers = textgrid_io.parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except (errors.PraatioException, AttributeError, LookupError, ValueError):
        tiers = []
    if not (tiers and text.startswith('File type = "ooTextFile')):
        raise EarmarkError(
            f"{label_file} is not a complete TextGrid in Praat's long or short text format. "
            "In Praat, use Save as text file."
        )
    return tiers


def _select_tiers(context: ImportContext, label_file: Path, tiers: list[_Tier]) -> list[_Tier]:
    if name := context.columns.get("label"):
        selected = [tier for tier in tiers if normalize_name(tier["name"]) == normalize_name(name)]
        if not selected:
            suggestion = format_suggestion(name, (tier["name"] for tier in tiers))
            raise EarmarkError(f"{label_file} has no tier {name!r}. {suggestion}")
        return selected
    if len(tiers) > 1:
        context.add_note("The labels of all tiers are imported. --label TIER selects one.")
    return tiers
