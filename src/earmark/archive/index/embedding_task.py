"""The per-file work of `index`: hash a file and, if its content is new, embed it."""

import json
import os
import pickle
import tempfile
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from earmark.archive.file_list import BatchFile
from earmark.archive.index.blocks import BlockCodec, compute_sketches, iter_blocks
from earmark.archive.index.database import Content, open_embedder
from earmark.archive.journal import get_file_signature, hash_content
from earmark.errors import EarmarkError
from earmark.files import add_path_to_write_errors
from earmark.inference.blas import limit_blas_threads
from earmark.inference.detector_artifact import EmbeddingSource
from earmark.inference.embeddings import Embedder, EmbeddingStream
from earmark.inference.recordings import InputFile, open_recording


class EmbeddingResult(NamedTuple):
    """The result for one file.

    Attributes:
        signature: The result of `get_file_signature`.
        digest: The hash of the content. It is empty if the file could not be read at all.
        error: Why the file has no embeddings.
        content: Set if the content is new. Its id is not yet assigned.
        spool_path: The file with the new content's blocks, so that memory stays constant.
        write_error: Set if that file could not be written, which ends the run.
    """

    signature: list[int]
    digest: str = ""
    error: str = ""
    content: Content | None = None
    spool_path: str = ""
    write_error: OSError | None = None

    def iter_spooled_blocks(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield the group count, the encoded vectors and the sketches of each block."""
        with Path(self.spool_path).open("rb") as file:
            for _ in range(self.content.block_count if self.content else 0):
                yield pickle.load(file)


class EmbeddingTask:
    """A `WorkerTask` that embeds each file whose digest is not among `stored_digests`."""

    def __init__(
        self, source: EmbeddingSource, stored_digests: Collection[str], spool_directory: Path
    ) -> None:
        self._source, self._spool_directory = source, spool_directory
        self._stored_digests = frozenset(stored_digests)

    @cached_property
    def _embedder(self) -> Embedder:
        return open_embedder(self._source)

    def prepare(self) -> None:
        """Do nothing: a worker that only hashes moved files needs no embedding model."""

    def process(self, item: BatchFile, read_ahead: bool) -> EmbeddingResult:
        """Hash and embed one file. With `read_ahead`, decode it in a second thread."""
        signature = get_file_signature(item.path)
        if signature and signature[0] < 0 and not item.error:
            raise EarmarkError("not a regular file, so it cannot be indexed")
        result = EmbeddingResult(signature, hash_content(item.path))
        if result.digest not in self._stored_digests:
            try:
                with add_path_to_write_errors(self._spool_directory):
                    result = self._embed_file(item, read_ahead, result)
            except EarmarkError as error:
                result = result._replace(error=str(error).removeprefix(f"{item.path}: "))
            except OSError as error:
                return result._replace(write_error=error)
        if get_file_signature(item.path) != signature or not (result.digest or result.error):
            raise EarmarkError("the file changed while it was being read")
        return result

    def make_error_result(self, item: BatchFile, message: str) -> EmbeddingResult:
        """Return a result without a digest, so that any stored embeddings of the file remain."""
        return EmbeddingResult([], error=message)

    def _embed_file(
        self, item: BatchFile, read_ahead: bool, result: EmbeddingResult
    ) -> EmbeddingResult:
        embedder = self._embedder
        recording = open_recording(InputFile(item.path, item.error), read_ahead=read_ahead)
        stream, codec = EmbeddingStream(embedder, recording.audio), BlockCodec(embedder.model)
        descriptor, spool_path = tempfile.mkstemp(dir=self._spool_directory)
        block_count = 0
        with os.fdopen(descriptor, "wb") as file, limit_blas_threads():
            for block in iter_blocks(stream.iter_batches()):
                sketches = compute_sketches(block, block_count).tobytes()
                pickle.dump((len(block), codec.encode_block(block), sketches), file)
                block_count += 1
        content = Content(
            id=0,
            digest=result.digest,
            seconds=stream.seconds,
            block_count=0 if stream.skip_reason else block_count,
            skip_reason=stream.skip_reason,
            notes=json.dumps(list(recording.notes)),
        )
        return result._replace(content=content, spool_path=spool_path)
