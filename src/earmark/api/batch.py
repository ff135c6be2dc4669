"""`earmark.predict` and `earmark.scan`: score many files in parallel, with resuming."""

from collections.abc import Iterable, Sequence
from typing import IO

from earmark.archive.arguments import FilePath, check_path
from earmark.archive.batch import BatchResult, run_batch
from earmark.archive.formats import FORMATS, SEGMENT_FORMATS
from earmark.archive.model_task import ModelOptions
from earmark.archive.options import BatchOptions, TextWriter
from earmark.archive.tasks import PredictTask, ScanTask
from earmark.errors import EarmarkError
from earmark.inference.options import TargetOption
from earmark.inference.priors import PriorOption
from earmark.inference.records import Prediction, Scan
from earmark.messages import ProgressCallback


def predict(
    model: FilePath,
    paths: FilePath | Iterable[FilePath] | IO[bytes] = (),
    *,
    output: FilePath | TextWriter | None = None,
    format: str | None = None,
    force: bool = False,
    resume: bool = False,
    files_from: FilePath | IO[bytes] | None = None,
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    vocals: FilePath | None = None,
    classes: str | Sequence[str] | None = None,
    pretrained: FilePath | Sequence[FilePath] | None = None,
    feature_files: FilePath | Sequence[FilePath] | None = None,
    prior: PriorOption = None,
    threshold: TargetOption = None,
    false_alarm_rate: float | None = None,
    false_alarms_per_hour: TargetOption = None,
    channel: int | None = None,
    progress: ProgressCallback | None = None,
) -> BatchResult[Prediction]:
    """Label each file, as `earmark predict` does. Safe to call from several threads.

    A file that cannot be scored gets a record or a row with an `error`, and raises nothing.

    Args:
        model: A model file, or "ready:vocals", "ready:language" or "ready:sounds".
        paths: A file, a directory or an index, several of them, or one binary file object.
        output: A file or a text stream. Rows are written to it incrementally, in constant memory,
            and no records are returned.
        format: "csv", "jsonl" or "table". The default is "jsonl" if the suffix of `output` is
            .jsonl or .ndjson, and "csv" otherwise.
        force: Replace the `output` file if it exists.
        resume: Continue the `output` file, and score only files that are new or have changed.
        files_from: A file that lists more paths, separated by newlines or NUL characters, or a
            table with a `path` column, whose other columns are added to the rows of `output`.
        shard: `(index, count)`, to score one of `count` disjoint subsets. `index` starts at 1.
        jobs: The maximum number of worker processes. The default is one per core.
        vocals: A vocals model, as for `model`. Only the parts with singing are then classified.
        classes: The languages of "ready:language", or the sounds of "ready:sounds".
        pretrained: Where to find the model's pretrained weights, as for `load_model`.
        feature_files: The Python files of the model's custom features, which are executed.
        prior: "equal", a probability for each class, or a detector's positive probability.
        threshold: The score above which a detector fires, as a log-likelihood ratio in nats.
            It may be a mapping by target, in which an omitted target keeps its default.
        false_alarm_rate: Use the threshold that this fraction of held-out negative clips exceeded.
        false_alarms_per_hour: Use the threshold with this false-alarm frequency on the model's
            held-out background audio. It may be a mapping, as for `threshold`.
        channel: The only channel to score, from 1. A file without it has an `error`.
        progress: Called in the calling thread with `(completed, total)` before the first file and
            after each file. Files skipped by `resume` are not counted.

    Returns:
        The file counts and, if there is no `output`, a `Prediction` for each file.

    Raises:
        EarmarkError: If an argument or the model is invalid, or `output` cannot be replaced or
            resumed.
        OSError: If `files_from` cannot be read or `output` cannot be written.
    """
    batch_options = BatchOptions(
        paths=paths,
        output=output,
        format_name=format,
        formats=FORMATS,
        force=force,
        resume=resume,
        files_from=files_from,
        shard=shard,
        jobs=jobs,
    )
    model_options = ModelOptions(
        model,
        vocals=vocals,
        classes=classes,
        pretrained=pretrained,
        feature_files=feature_files,
        prior=prior,
        threshold=threshold,
        false_alarm_rate=false_alarm_rate,
        false_alarms_per_hour=false_alarms_per_hour,
        channel=channel,
    )
    return run_batch(PredictTask(model_options, batch_options), batch_options, progress)


def scan(
    model: FilePath,
    paths: FilePath | Iterable[FilePath] | IO[bytes] = (),
    *,
    output: FilePath | TextWriter | None = None,
    format: str | None = None,
    force: bool = False,
    resume: bool = False,
    files_from: FilePath | IO[bytes] | None = None,
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    vocals: FilePath | None = None,
    classes: str | Sequence[str] | None = None,
    pretrained: FilePath | Sequence[FilePath] | None = None,
    feature_files: FilePath | Sequence[FilePath] | None = None,
    prior: PriorOption = None,
    threshold: TargetOption = None,
    false_alarm_rate: float | None = None,
    false_alarms_per_hour: TargetOption = None,
    channel: int | None = None,
    summary: bool = False,
    timeline: FilePath | None = None,
    window: float | None = None,
    hop: float | None = None,
    progress: ProgressCallback | None = None,
) -> BatchResult[Scan]:
    """Find time ranges in each file, as `earmark scan` does. Safe to call from several threads.

    The arguments and exceptions are those of `predict`, and `format` may also be "audacity",
    "raven", "srt" or "vtt", which the suffix of `output` can imply. With those, `output` may be a
    directory, which gets a label file for each recording. If `paths` is a file object, each range
    is written to `output` as soon as it closes.

    `summary` writes one row per file and target instead of one per range, and requires `output`.
    `timeline` plots the scores, to a .png, .svg or .pdf file or to a directory with one PNG per
    file. `window` and `hop` are in seconds, and default to 10 s and half a window. Event
    detectors ignore both.

    Returns:
        The file counts and, if there is no `output`, a `Scan` for each file.
    """
    batch_options = BatchOptions(
        paths=paths,
        output=output,
        format_name=format,
        formats=SEGMENT_FORMATS,
        force=force,
        resume=resume,
        files_from=files_from,
        shard=shard,
        jobs=jobs,
    )
    if summary and output is None:
        raise EarmarkError("summary requires output. Without output, use each Scan's `peaks`.")
    if summary and batch_options.format_name not in FORMATS:
        raise EarmarkError(
            f"--summary requires one of the formats {', '.join(FORMATS)}, "
            f"not {batch_options.format_name}."
        )
    timeline_path = None if timeline is None else check_path("timeline", timeline)
    model_options = ModelOptions(
        model,
        vocals=vocals,
        classes=classes,
        pretrained=pretrained,
        feature_files=feature_files,
        prior=prior,
        threshold=threshold,
        false_alarm_rate=false_alarm_rate,
        false_alarms_per_hour=false_alarms_per_hour,
        channel=channel,
        window=window,
        hop=hop,
    )
    task = ScanTask(model_options, batch_options, bool(summary), timeline_path)
    return run_batch(task, batch_options, progress)
