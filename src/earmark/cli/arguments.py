"""The options of every command. It imports no heavy module, so that `--help` is fast."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Sequence
from textwrap import dedent, indent
from typing import Any

from earmark.cli import help_text
from earmark.cli.option_types import (
    parse_frequency_range,
    parse_jobs,
    parse_prior,
    parse_shard,
    parse_target_option,
)

COLUMN_OPTIONS = {
    "path": "the recording of each row",
    "label": "its class",
    "group": "its speaker, artist or source",
    "start": "its start time; `none` labels whole files",
    "end": "its end time",
    "duration": "its duration, in place of --end",
    "split": "train, dev or test; `none` ignores the table's split column",
    "fold": "its fold; `none` ignores the table's fold column",
    "presence": "whether its label applies, as true or false; `none` ignores such columns",
}
_MODEL_FILE_EXAMPLE = "an ONNX or TFLite file, as in model.onnx:rate=16000:window=1"
_FORMATS = ("table", "csv", "jsonl")
_SEGMENT_FORMATS = (*_FORMATS, "audacity", "raven", "srt", "vtt")
_HITS_HELP = "the output of `earmark scan` or `earmark search`, as CSV or JSON Lines"
_MODEL_HELP = "a model file, or ready:vocals, ready:language or ready:sounds"


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse a command line. The result's `module` is the module of `cli` that runs the command."""
    main_parser = ArgumentParser(prog="earmark", **_make_help_keywords(help_text.EARMARK))
    main_parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version")
    subparsers = main_parser.add_subparsers(metavar="COMMAND", required=True)
    parsers = {}
    for name, module, text, add_options in (
        ("index", "index", help_text.INDEX, _add_index_options),
        ("search", "search", help_text.SEARCH, _add_search_options),
        ("annotate", "annotate", help_text.ANNOTATE, _add_annotate_options),
        ("import", "import_annotations", help_text.IMPORT, _add_import_options),
        ("train", "train", help_text.TRAIN, _add_train_options),
        ("predict", "predict", help_text.PREDICT, _add_batch_options),
        ("scan", "scan", help_text.SCAN, _add_scan_options),
        ("review", "review", help_text.REVIEW, _add_review_options),
        ("extract", "extract", help_text.EXTRACT, _add_extract_options),
        ("evaluate", "evaluate", help_text.EVALUATE, _add_evaluate_options),
        ("compare", "compare", help_text.COMPARE, _add_compare_options),
        ("info", "info", help_text.INFO, _add_info_options),
        ("init", "init", help_text.INIT, _add_init_options),
        ("run", "run", help_text.RUN, _add_run_options),
    ):
        # argparse applies %-formatting to `help`.
        summary = text.strip().partition("\n")[0].replace("%", "%%")
        parsers[name] = subparsers.add_parser(name, help=summary, **_make_help_keywords(text))
        parsers[name].set_defaults(module=module)
        add_options(parsers[name])
    if not argv or argv[0] not in parsers:
        return main_parser.parse_args(argv or ["--help"])
    command, *arguments = argv
    if command == "run" and not {"-h", "--help"} & set(arguments):
        return Namespace(module="run", snakemake=arguments)
    parser = parsers[command]
    # Paths may be before, between and after the options, but that parser drops a `--`.
    parse = parser.parse_args if "--" in arguments else parser.parse_intermixed_args
    options = parse(arguments)
    if getattr(options, "output", None) == "-":
        if "format" not in options:
            parser.error("-o requires a file name; this command cannot write to standard output")
        options.output = None
    return options


def get_keywords(options: Namespace, exclude: Collection[str] = ()) -> dict[str, Any]:
    """Return the parsed `options`, except those in `exclude`, as keywords of the API function."""
    return {
        name: value for name, value in vars(options).items() if name not in ("module", *exclude)
    }


def _make_help_keywords(text: str) -> dict[str, Any]:
    description, _, examples = dedent(text).strip().partition("\n\n$ ")
    return {
        "description": description,
        "epilog": "examples:\n" + indent(examples.replace("\n$ ", "\n"), "  "),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


class _VersionAction(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import distributions

        versions = (distribution.version for distribution in distributions(name="earmark"))
        print("earmark", next(versions, "not installed"))
        parser.exit()


def _add_index_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", default=[], help="audio or video files, or directories")
    add("-o", "--output", metavar="FILE", required=True, help="the index to create or update")
    add("--force", action="store_true", help="replace FILE if it cannot be updated")
    add("--prune", action="store_true", help="also drop missing files that may only be unmounted")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    _add_frequency_range_option(add_exclusive, "the frequencies to cover (default: 125-7500)")
    add_exclusive("--model", metavar="MODEL", help="store the embeddings that this detector needs")
    _add_pretrained_options(
        add_exclusive,
        f"yamnet (the default), or {_MODEL_FILE_EXAMPLE}; repeat it to concatenate",
        "store cepstral embeddings, which need no download and find much less",
    )
    _add_archive_options(parser)


def _add_example_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("index", metavar="INDEX", help="the output of `earmark index`; more may follow")
    add("examples", metavar="EXAMPLE", nargs="+", help="recordings of the sound, or manifests")
    add("--positive", metavar="LABEL", help="the sound's label (default: from the examples)")


def _add_search_options(parser: ArgumentParser) -> None:
    _add_example_options(parser)
    parser.add_argument(
        "--top", type=int, default=100, metavar="N", help="hits to write (default: %(default)s)"
    )
    _add_result_options(parser, _SEGMENT_FORMATS)


def _add_annotate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_example_options(parser)
    _add_output_options(parser, "the model file to write", required=True)
    add("--verdicts", metavar="FILE", help="the manifest to keep (default: NAME.verdicts.csv)")
    add("--port", type=int, default=0, metavar="N", help="the server's port (default: a free one)")
    add("--no-browser", dest="open_browser", action="store_false", help="only print the address")


def _add_extract_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("hits", metavar="HITS", help=_HITS_HELP)
    add("-o", "--output", metavar="DIRECTORY", required=True, help="the directory of the clips")
    add("--force", action="store_true", help="replace existing clips")
    add("--top", type=int, metavar="N", help="save only the N best hits (default: all)")
    add("--padding", type=float, default=0.0, metavar="S", help="seconds to add on each side")
    _add_jobs_option(parser)


def _add_import_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", metavar="KIND", help="one of the kinds above")
    add("source", metavar="SOURCE", help="a directory, a table or a label file")
    add("--audio", metavar="PATH", help="a label file's recording, or the directory of recordings")
    for name, metavar, text in (
        ("--default-label", "LABEL", "the label of rows that have only a start and an end time"),
        ("--negative-label", "LABEL", "the label of recordings without events, listed or not"),
        ("--metadata", "TABLE", "a row for each recording, with --group, --split and --fold"),
    ):
        add(name, metavar=metavar, help=text)
    add("--clip-seconds", type=float, metavar="S", help="split longer recordings into clips")
    add("--max-clips", type=int, metavar="N", help="keep at most N clips of each recording")
    add("--max-per-class", type=int, metavar="N", help="keep at most N clips of each class")
    add(
        "--skip-bad-files",
        action="store_true",
        help="accept unreadable files and times past the end of a recording",
    )
    _add_output_options(parser, "the manifest to write (default: %(default)s)", "clips.csv")
    columns = parser.add_argument_group(
        "columns of a table", "Each is a name, or a number from 1. Common names need no option."
    )
    for role, text in COLUMN_OPTIONS.items():
        columns.add_argument(f"--{role}", metavar="COLUMN", help=text)


def _add_train_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("manifests", metavar="MANIFEST", nargs="+", help="clips, followed by any verdicts")
    _add_output_options(parser, "the model file to write", required=True)
    _add_experiment_options(parser)
    add("--work", metavar="DIRECTORY", help="the directory to resume in (default: FILE.work)")
    _add_jobs_option(parser)


def _add_init_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "manifest", metavar="MANIFEST", nargs="?", default="clips.csv", help="default: clips.csv"
    )
    _add_output_options(parser, "the config to write (default: %(default)s)", "earmark.yaml")
    _add_experiment_options(parser)


def _add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("snakemake", metavar="OPTION", nargs="*", help="passed to snakemake")


def _add_info_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _add_evaluate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_options(parser)
    add("manifest", metavar="MANIFEST")
    add("--split", choices=("train", "dev", "test", "all"), help="default: test, if there is one")
    add("--positive", metavar="LABEL", help="the manifest's name for a detector's positive class")
    add(
        "--labeled-time-only",
        action="store_true",
        help="in annotated recordings, score only the time that rows cover, for a corpus in which "
        "not every event is marked",
    )
    add(
        "--keep-training-groups",
        action="store_true",
        help="score rows whose group has the name of a training group, if it is another source",
    )
    add("--channel", type=int, metavar="N", help="score only channel N, counted from 1")
    _add_manifest_options(parser)
    _add_result_options(parser)
    _add_jobs_option(parser)


def _add_compare_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="a study's name or directory, or the work directory of `train`")
    add("b", metavar="B", help="the study to compare with A")
    _add_result_options(parser)


def _add_batch_options(parser: ArgumentParser, formats: Sequence[str] = _FORMATS) -> None:
    add = parser.add_argument
    _add_model_options(parser)
    add(
        "paths",
        metavar="PATH",
        nargs="*",
        default=[],
        help="audio or video files, directories, indexes, or - for standard input",
    )
    add("--vocals", metavar="MODEL", help="detect vocals first, and classify only those windows")
    add("--channel", type=int, metavar="N", help="score only channel N, counted from 1")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive(
        "--threshold",
        type=parse_target_option,
        metavar="SCORE",
        help="detection threshold, or TARGET=SCORE,... (default: the model's)",
    )
    add_exclusive(
        "--false-alarm-rate",
        type=float,
        metavar="FRACTION",
        help="use the threshold that this fraction of the held-out negative clips exceeded",
    )
    add_exclusive(
        "--false-alarms-per-hour",
        type=parse_target_option,
        metavar="N",
        help="use the threshold that the held-out background exceeded N times per hour; also "
        "TARGET=N,...",
    )
    _add_result_options(parser, formats)
    add("--resume", action="store_true", help="resume the batch in the file given with -o")
    _add_archive_options(parser)


def _add_archive_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("archives").add_argument
    add(
        "--files-from",
        metavar="LIST",
        help="one path per line, NUL-separated, or a table with a path column; - is stdin",
    )
    add("--shard", type=parse_shard, metavar="I/N", help="process shard I of N, counted from 1")
    _add_jobs_option(parser)


def _add_scan_options(parser: ArgumentParser) -> None:
    _add_batch_options(parser, _SEGMENT_FORMATS)
    add = parser.add_argument_group("scanning").add_argument
    add("--summary", action="store_true", help="one row per file, with its peak score and time")
    add("--timeline", metavar="PATH", help="plot the scores: a .png, .svg, .pdf or a directory")
    add(
        "--window",
        type=float,
        metavar="S",
        help="window length in seconds, for models that score windows (default: 10)",
    )
    add("--hop", type=float, metavar="S", help="seconds between windows (default: half a window)")


def _add_review_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("hits", metavar="HITS", help=_HITS_HELP)
    _add_output_options(parser, "the page to write (default: %(default)s)", "review.html")
    add("--top", type=int, default=200, metavar="N", help="rows to show (default: %(default)s)")
    _add_frequency_range_option(add, "the frequencies to make audible (default: up to 11025)")
    _add_jobs_option(parser)


def _add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL_HELP)
    add(
        "--classes",
        metavar="NAME,...",
        action="append",
        help="the languages of ready:language, or the sounds of ready:sounds (default: all)",
    )
    add(
        "--prior",
        type=parse_prior,
        help="the class prior: a detector's positive probability, `equal`, or "
        "CLASS=PROBABILITY,... (default: as in training)",
    )
    for name, metavar, text in (
        ("--pretrained", "PATH", "the pretrained weights, or the Whisper of ready:language"),
        ("--feature-file", "FILE", "the Python file of the model's custom feature, which is run"),
    ):
        add(name, metavar=metavar, action="append", default=[], help=text)


def _add_frequency_range_option(add: Callable[..., object], text: str) -> None:
    description = f"in Hz, as in 20000-80000: {text}"
    add("--frequency-range", type=parse_frequency_range, metavar="LOW-HIGH", help=description)


def _add_manifest_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--label", default="label", metavar="COLUMN", help="the column to predict")
    add("--skip-bad-files", action="store_true", help="exclude files that cannot be read")


def _add_experiment_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--positive",
        metavar="LABEL",
        action="append",
        default=[],
        help="the label to detect; may be repeated",
    )
    add(
        "--background",
        metavar="PATH",
        help="unlabelled audio like that to be scanned, or its index",
    )
    _add_frequency_range_option(add, "a detector's frequencies (default: from the training data)")
    add(
        "--protocol",
        metavar="NAME",
        help="event-detection, sound-detection, vocal-detection, language-id or a YAML file",
    )
    _add_manifest_options(parser)
    add("--folds", type=int, metavar="N", help="cross-validation folds (default: 5)")
    add("--mixtures", type=int, metavar="N", help="components per GMM; 16 makes a quick run")
    add(
        "--keep-shortcuts",
        action="store_true",
        help="do not normalize bandwidth, level or duration between the classes",
    )
    _add_pretrained_options(
        parser.add_mutually_exclusive_group().add_argument,
        f"yamnet (a detector's default), a Whisper model, or {_MODEL_FILE_EXAMPLE}; repeatable",
        "use cepstral systems only",
    )


def _add_pretrained_options(add: Callable[..., object], help_text: str, negation_help: str) -> None:
    add("--pretrained", metavar="NAME", action="append", help=help_text)
    add("--no-pretrained", dest="pretrained", action="store_const", const=[], help=negation_help)


def _add_result_options(parser: ArgumentParser, formats: Sequence[str] = _FORMATS) -> None:
    parser.add_argument("--format", choices=formats, help="default: table on a terminal, else csv")
    _add_output_options(parser, "write the results to this file")


def _add_output_options(
    parser: ArgumentParser, text: str, default: str | None = None, required: bool = False
) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help=text, default=default, required=required)
    add("--force", action="store_true", help="replace the output if it exists")


def _add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument("-j", "--jobs", type=parse_jobs, metavar="N", help="cores (default: all)")
