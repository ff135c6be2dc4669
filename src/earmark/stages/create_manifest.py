"""The stage of the rule `create_manifest`."""

from pathlib import Path

from earmark.corpus.demo import generate
from earmark.corpus.manifest import write_manifest
from earmark.corpus.public import PUBLIC
from earmark.experiment.config import CorpusSpec
from earmark.experiment.invalidation import compute_sources_signature, write_token
from earmark.files import read_json


def run(
    *,
    corpus_directory: Path,
    manifest: Path,
    record: Path,
    downloads: list[Path],
    corpus: CorpusSpec,
    seed: int,
    token: str,
) -> None:
    """Write the manifest of a public corpus, or generate a synthetic one in `corpus_directory`."""
    if corpus.public:
        clips = PUBLIC[corpus.public].rows(Path(read_json(downloads[0])["data"]).resolve())
    else:
        clips = generate(
            str(corpus.generated),
            corpus_directory.resolve(),
            groups=corpus.groups,
            clips_per_group=corpus.clips_per_group,
            seconds=corpus.seconds,
            seed=seed,
        )
    write_manifest(manifest, clips)
    write_token(record, token, compute_sources_signature([manifest]))
