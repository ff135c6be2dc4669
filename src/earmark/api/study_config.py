"""Write a commented config for a study of one experiment."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from earmark.api.experiment_options import (
    DETECTION_PROTOCOLS,
    ExperimentOptions,
    PretrainedNames,
    build_settings,
    read_labels,
)
from earmark.api.workflow import DEFAULT_CONFIG
from earmark.archive.arguments import check_path
from earmark.archive.overwriting import check_output
from earmark.corpus.paths import ManifestDirectory
from earmark.files import write_text

_PLACEHOLDER_LABEL = "my-label"
_PREAMBLE = """\
# `earmark run` runs this study.
study: mine  # results are written to results/mine/
experiments:
  - name: first  # its model is results/mine/models/first.npz
"""
_COMMENTS = {
    "protocol": "sound-detection, event-detection, vocal-detection, language-id or classification",
    "manifest": "columns: path, label, and preferably group (speaker or artist)",
    "positive": "the label to detect",
    "background": "unlabelled audio from the same domain as the audio to scan",
    "frequency_range": "the frequencies in Hz that the detector must cover",
    "label": "the column to predict",
    "folds": "of cross-validation, unless the manifest has a split or fold column",
    "mixtures": "GMM sizes of the papers' systems; small values make a quick run",
    "working_mixtures": "GMM size of the recommended system",
    "skip_bad_files": "exclude files that cannot be read",
    "keep_shortcuts": "do not normalize bandwidth, level or duration between the classes",
    "pretrained": 'yamnet, or Whisper with the "pretrained" extra',
    "only": "skip the papers' systems and sweeps",
}
# Written as comments where the key is not set.
_EXAMPLES: dict[str, object] = {
    "label": "language",
    "folds": 5,
    "mixtures": [16, 32],
    "skip_bad_files": True,
    "pretrained": ["openai/whisper-base"],
    "only": ["recommended"],
}


def write_config(
    manifest: str | Path = "clips.csv",
    *,
    output: str | Path = DEFAULT_CONFIG,
    positive: str | Sequence[str] = (),
    background: str | Path | None = None,
    frequency_range: Sequence[float] | None = None,
    protocol: str | Path | None = None,
    label: str = "label",
    folds: int | None = None,
    mixtures: int | None = None,
    pretrained: PretrainedNames = None,
    skip_bad_files: bool = False,
    keep_shortcuts: bool = False,
    force: bool = False,
) -> dict[str, object]:
    """Write a config for `run_workflow` to `output`, as `earmark init` does.

    The keywords are those of `train`. If `manifest` does not exist yet, a detector's label is a
    placeholder to edit.

    Returns:
        The experiment's settings, as written.
    """
    options = ExperimentOptions.from_keywords(
        positive=positive,
        background=background,
        frequency_range=frequency_range,
        protocol=protocol,
        label=label,
        folds=folds,
        mixtures=mixtures,
        pretrained=pretrained,
        skip_bad_files=skip_bad_files,
        keep_shortcuts=keep_shortcuts,
    )
    manifest, output = check_path("manifest", manifest), check_path("output", output)
    check_output(output, force, [manifest])
    labels: set[str] = set()
    if Path(manifest).exists():
        labels = read_labels(manifest, options.label)
    elif not options.positive and options.protocol in (None, *DETECTION_PROTOCOLS):
        options = replace(options, positive=[_PLACEHOLDER_LABEL])
    settings = build_settings(options, labels, "sound-detection")
    settings["manifest"] = ManifestDirectory(output).format_path(manifest)
    write_text(output, _format_config(settings))
    return settings


def _format_config(settings: dict[str, object]) -> str:
    values, lines = _EXAMPLES | settings, []
    for key in sorted(values, key=list(_COMMENTS).index):
        prefix = "" if key in settings else "# "
        lines.append(f"    {prefix}{key}: {_format_yaml_value(values[key])}  # {_COMMENTS[key]}\n")
    return _PREAMBLE + "".join(lines)


def _format_yaml_value(value: object) -> str:
    """Return `value` as YAML on one line, whatever characters it contains."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
