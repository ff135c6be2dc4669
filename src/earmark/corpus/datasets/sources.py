"""The repository of each public corpus, and the list of its files that the experiments use."""

import unicodedata
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from earmark.errors import EarmarkError


@dataclass(frozen=True)
class CorpusSource:
    """A GitHub repository at a pinned commit."""

    repository: str
    commit: str
    # If set, the recordings are WAV files in one tar.gz, which is split into these files.
    archive_parts: tuple[str, ...] = ()


SOURCES = {
    "coswara": CorpusSource(
        "iiscleap/Coswara-Data",
        "4942c97e31de7180a93d17f2e7530a9c543cfd50",
        tuple(f"20200413/20200413.tar.gz.a{letter}" for letter in "abcd"),
    ),
    "common-voice": CorpusSource(
        "omnilingo/rsample-100-cv-corpus-6.1-2020-12-11", "6785f863fec9770151abfe50a5e3e3787fd20ba2"
    ),
    "jamendolyrics": CorpusSource("f90/jamendolyrics", "6e54911444920137abe6fa81d4b4303dff7c73fe"),
    "ultrastar": CorpusSource("UltraStar-Deluxe/songs", "c9246c799050acec96a03183df4b85493d283d51"),
    "librosa-data": CorpusSource("librosa/data", "450cdd8a002c98e7bdbfebb309fc1ed024001f77"),
    "esc-10": CorpusSource("karolpiczak/ESC-10", "553c8f1743b9dba6b282e1323c3ca8fa76923448"),
    "covid19-cough": CorpusSource(
        "covid19-cough/dataset", "cf494aec6d4f57f201fb22113ca634171f62440f"
    ),
    "blanket": CorpusSource("rafaelmardojai/blanket", "8b1c27aedde1d6ad8053ce5ad351a2924bcdb766"),
    "cough-segmentation": CorpusSource(
        "roneelsharan/CoughSegmentation", "7dfd8f2caece1e1de0b4855707f3d9fd7f7de056"
    ),
    "wheeze": CorpusSource(
        "SJTU-YONGFU-RESEARCH-GRP/SPRSound", "bca1e51422a42a042441010081519610ef3845d0"
    ),
    "world-songs": CorpusSource(
        "D-PLACE/dplace-dataset-ccmc", "901cac348b1603f2fa62a974c4701f5566ea8ab0"
    ),
}


@dataclass(frozen=True)
class ListedFile:
    """One entry in the packaged file list of a corpus."""

    path: str  # relative to the corpus, with forward slashes, in Unicode NFC
    size: int  # bytes
    sha256: str
    # The publisher's WAV file, if the listed file is a conversion of it. FLAC encoders differ, so
    # `sha256` is then the hash of the samples.
    original_path: str | None = None

    def find_path(self, corpus_directory: Path) -> Path | None:
        """Return this file's path in `corpus_directory`, or None if it is missing."""
        # File names that were copied through macOS may be in Unicode NFD.
        names = (self.path, unicodedata.normalize("NFD", self.path))
        return next(filter(Path.is_file, (corpus_directory / name for name in names)), None)


def read_file_list(corpus: str) -> list[ListedFile]:
    """Read the packaged file list of `corpus`, which is a key of `SOURCES`."""
    table = files("earmark.corpus.datasets") / "public_files" / f"{corpus}.tsv"
    is_archived = bool(SOURCES[corpus].archive_parts)
    listed_files = []
    for line in table.read_text(encoding="utf-8").splitlines()[1:]:
        path, size, sha256 = line.split("\t")
        original_path = path.removesuffix("flac") + "wav" if is_archived else None
        listed_files.append(ListedFile(path, int(size), sha256, original_path))
    return listed_files


def find_listed_files(data_directory: Path, corpus: str) -> dict[str, Path]:
    """Return the path of each file of `corpus` under `data_directory`, by its listed path.

    Raises:
        EarmarkError: If a listed file is missing.
    """
    paths = {}
    for file in read_file_list(corpus):
        if (path := file.find_path(data_directory / corpus)) is None:
            raise EarmarkError(
                f"The {corpus} corpus in {data_directory} is incomplete: {file.path} is missing."
            )
        paths[file.path] = path
    return paths
