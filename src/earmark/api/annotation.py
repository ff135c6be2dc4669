"""`earmark.annotate`: from examples to a detector, by verdicts on batches of hits in a browser."""

import logging
import os
import sys
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from earmark.archive.arguments import FilePath, check_path, check_paths
from earmark.archive.index.collection import IndexCollection
from earmark.archive.overwriting import check_output, lock_output
from earmark.archive.search.examples import read_examples
from earmark.corpus.verdicts import RIGHT, WRONG, get_reviewed_target
from earmark.errors import EarmarkError
from earmark.experiment.provenance import describe_software
from earmark.inference.card import ModelCard
from earmark.inference.model_file import read_model, save_model
from earmark.messages import format_count
from earmark.review.saved_verdicts import select_newest_saves
from earmark.review.server import AnnotationServer
from earmark.review.session import AnnotationSession
from earmark.review.verdict_log import read_verdict_rows

logger = logging.getLogger(__name__)

_VERDICTS_KEY = "annotated_in"  # of the provenance
_MIN_RIGHT_VERDICTS = 10


@dataclass(frozen=True)
class AnnotationResult:
    """The model file that `annotate` wrote, its card, and the manifest of the verdicts."""

    path: Path
    card: ModelCard
    verdicts_path: Path


def annotate(
    index: FilePath | Sequence[FilePath],
    examples: FilePath | Sequence[FilePath],
    *,
    output: FilePath,
    positive: str | None = None,
    verdicts: FilePath | None = None,
    force: bool = False,
    port: int = 0,
    open_browser: bool = True,
    on_ready: Callable[[str], None] | None = None,
) -> AnnotationResult:
    """Serve the review page until the user finishes, as `earmark annotate` does.

    The same call continues after an interruption, and replaces the model that it wrote before.

    Args:
        index: As for `earmark.search`.
        examples: As for `earmark.search`.
        output: The model file to write.
        positive: As for `earmark.search`.
        verdicts: The manifest of the verdicts. For `owl.npz`, it is `owl.verdicts.csv` by default.
        force: Replace `output` even if another command wrote it.
        port: The server's port on 127.0.0.1. The default is a free one.
        open_browser: Open the page in the default browser, if there is a display.
        on_ready: Called with the page's address once it is served. By default, that is logged.

    Raises:
        EarmarkError: If an argument, an index, an example or a stored verdict is invalid.
    """
    index_paths, output_path = check_paths("index", index), Path(check_path("output", output))
    example_paths = select_newest_saves(check_paths("examples", examples))
    verdicts_path = Path(
        check_path("verdicts", verdicts or f"{output_path.with_suffix('')}.verdicts.csv")
    )
    if not isinstance(port, Integral) or not 0 <= port <= 65_535:
        raise EarmarkError(f"--port must be an integer from 0 to 65,535, got {port!r}.")
    if verdicts_path.suffix.lower() not in (".csv", ".tsv") or verdicts_path == output_path:
        raise EarmarkError(
            f"--verdicts must be a .csv or .tsv file of its own, got {verdicts_path}."
        )

    def check_replaceable() -> None:
        is_replaceable = force or _is_annotated_in(output_path, verdicts_path)
        check_output(output, is_replaceable, [*index_paths, *example_paths, verdicts_path])

    check_replaceable()
    archive = IndexCollection(index_paths)
    with lock_output(verdicts_path):
        session = _open_session(archive, example_paths, positive, verdicts_path)
        cards: list[ModelCard] = []

        def write_model() -> str:
            artifact, counts = session.train_detector(), session.count_verdicts()
            provenance = {
                _VERDICTS_KEY: verdicts_path.name,
                "verdicts": counts,
            } | describe_software()
            cards.append(card := replace(artifact.card, provenance=provenance))
            check_replaceable()
            save_model(output_path, replace(artifact, card=card))
            logger.info(message := _format_summary(output_path, counts))
            return message

        server = AnnotationServer(session, write_model)
        with server.listen(int(port)) as origin:
            if open_browser and _has_display():
                webbrowser.open(f"{origin}/?launch={server.launch_code}")
            (on_ready or _log_address)(f"{origin}/?token={server.token}")
            server.is_finished.wait()
    return AnnotationResult(output_path, cards[-1], verdicts_path)


def _open_session(
    archive: IndexCollection, example_paths: list[str], positive: str | None, verdicts_path: Path
) -> AnnotationSession:
    """Return the session with its first batch. Stored verdicts keep the name of their target."""
    if rows := read_verdict_rows(verdicts_path):
        logger.info("continuing after %s in %s", format_count(len(rows), "verdict"), verdicts_path)
        positive = positive or get_reviewed_target(rows[0])
    # The session reads its own verdicts.
    other_paths = [
        path for path in example_paths if Path(path).resolve() != verdicts_path.resolve()
    ]
    target, examples = read_examples(other_paths or example_paths, positive, archive)
    session = AnnotationSession(archive, target, examples, verdicts_path)
    session.propose_batch()
    for message in session.messages:
        logger.warning(message)
    return session


def _is_annotated_in(model_path: Path, verdicts_path: Path) -> bool:
    """Return whether `model_path` is a model of an earlier run on the same verdicts."""
    with suppress(EarmarkError):
        name = read_model(model_path).card.provenance.get(_VERDICTS_KEY)
        return name == verdicts_path.name and verdicts_path.exists()
    return False


def _format_summary(output_path: Path, counts: dict[str, int]) -> str:
    message = (
        f"Wrote {output_path} from {counts[RIGHT]:,} right and {counts[WRONG]:,} wrong verdicts."
    )
    if counts[RIGHT] < _MIN_RIGHT_VERDICTS or not counts[WRONG]:
        message += " That is too few for a reliable threshold: run the command again to continue."
    return message


def _has_display() -> bool:
    """Return whether the default browser is graphical. A text browser would take the terminal."""
    return sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))


def _log_address(url: str) -> None:
    logger.warning("open %s and press Finish there when you are done", url)
