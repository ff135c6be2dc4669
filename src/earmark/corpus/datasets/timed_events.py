"""The rows of the public corpora that have timed events, with their publishers' splits."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from earmark.corpus.clip import Clip
from earmark.corpus.datasets.sources import find_listed_files

_WHEEZE_TYPES = ("Wheeze", "Wheeze+Crackle")
# By the directory of an annotation file: its split, and the directory of its recording.
_WHEEZE_DIRECTORIES = {
    "train2022_json": ("train", "BioCAS2022/train2022_wav"),
    "inter_test_json": ("test", "BioCAS2022/test2022_wav"),
}


def iter_cough_segmentation_clips(data_directory: Path) -> Iterator[Clip]:
    """Yield a row for each cough, and one for each whole recording that has none."""
    from earmark.corpus.importers.core import import_corpus

    corpus = "cough-segmentation"
    paths = find_listed_files(data_directory, corpus)
    result = import_corpus(
        "audacity",
        data_directory / corpus / "Data",
        default_label="cough",
        negative_label="other",
        metadata=paths["Datasheet.xlsx"],
        columns={"split": "3"},
        skip_bad_files=True,
    )
    for row in result.rows:
        if (name := f"Data/{row.name}") in paths:
            yield replace(
                row,
                path=str(paths[name]),
                group=paths[name].stem,
                name=f"{corpus}/{name}",
                extra={"source": corpus},
            )


def iter_wheeze_clips(data_directory: Path) -> Iterator[Clip]:
    """Yield a row for each annotated breath, grouped by patient."""
    corpus = "wheeze"
    paths = find_listed_files(data_directory, corpus)
    for listed_path in map(PurePosixPath, paths):
        if listed_path.suffix != ".json":
            continue
        split, audio_directory = _WHEEZE_DIRECTORIES[listed_path.parent.name]
        name = f"{audio_directory}/{listed_path.stem}.wav"
        events = json.loads(paths[str(listed_path)].read_bytes())["event_annotation"]
        for event in sorted(events, key=lambda event: float(event["start"])):
            yield Clip(
                str(paths[name]),
                "wheeze" if event["type"] in _WHEEZE_TYPES else "other",
                listed_path.stem.partition("_")[0],
                float(event["start"]) / 1000,
                float(event["end"]) / 1000,
                split,
                name=f"{corpus}/{name}",
                extra={"source": corpus, "kind": event["type"].lower()},
            )
