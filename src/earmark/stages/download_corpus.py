"""The stage of the rule `download_corpus`."""

from pathlib import Path

from tqdm import tqdm

from earmark.corpus.download import ensure_corpus
from earmark.experiment.invalidation import compute_directory_signature, write_token


def run(*, output: Path, corpus: str, data_directory: str, token: str) -> None:
    """Download a public corpus into `data_directory`, or verify the copy that is there."""
    # With the delay, no bar appears if the corpus is complete.
    with tqdm(
        desc=f"Downloading {corpus}", unit="B", unit_scale=True, mininterval=1, delay=1
    ) as bar:

        def report_progress(completed_bytes: int, total_bytes: int) -> None:
            bar.total = total_bytes or None
            bar.update(completed_bytes - bar.n)

        ensure_corpus(corpus, Path(data_directory), progress=report_progress)
    signature = compute_directory_signature(Path(data_directory, corpus))
    write_token(output, token, signature, data=data_directory)
