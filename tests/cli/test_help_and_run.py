"""`--help`, and the Snakemake command that `earmark run` builds."""

import re
import shlex
from pathlib import Path

import pytest

from earmark.api.workflow import SNAKEMAKE
from earmark.cli import help_text
from earmark.cli.arguments import parse_arguments
from earmark.cli.run import build_command
from earmark.corpus.importers.core import KINDS
from earmark.errors import EarmarkError
from earmark.experiment.workflow_files import WORKFLOW_ROOT


def test_every_help_example_parses(earmark):
    examples = re.findall(r"\$ earmark (.*)", Path(help_text.__file__).read_text())
    assert len(examples) > 20
    assert all(parse_arguments(shlex.split(example)).module for example in examples)
    assert all(kind in earmark("import", "--help").out for kind in KINDS)


def test_help_lists_every_command_and_each_has_examples(earmark):
    commands = re.findall(r"^    (\w+) ", earmark("--help").out, re.MULTILINE)
    assert len(commands) == 14
    assert all(f"earmark {command}" in earmark(command, "--help").out for command in commands)


def test_run_adds_defaults_only_for_omitted_options(tmp_path, monkeypatch):
    def build_arguments(*arguments):
        return build_command(arguments)[len(SNAKEMAKE) :]

    monkeypatch.chdir(tmp_path)
    assert build_arguments("-n", "verify") == ["--cores=all", "-n", "verify"]
    Path("earmark.yaml").touch()
    default_config = f"--configfile={Path.cwd() / 'earmark.yaml'}"
    assert build_arguments("-c4", "all") == [default_config, "-c4", "all"]
    study = str(WORKFLOW_ROOT / "workflow/studies/open.yaml")
    assert build_arguments("--configfile", "open", "-j", "9") == ["--configfile", study, "-j", "9"]
    assert build_arguments("--configfile=open") == ["--cores=all", f"--configfile={study}"]
    Path("open").touch()
    assert build_arguments("--configfile", "open") == ["--cores=all", "--configfile", "open"]


@pytest.mark.parametrize("arguments", [[], ["--configfile", "earmark.yaml"]])
def test_run_names_file_and_line_of_tab_in_config(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    Path("earmark.yaml").write_text("study: a\nexperiments:\n\t- name: b\n")
    with pytest.raises(EarmarkError, match=r"earmark\.yaml, line 3: .* never tabs"):
        build_command(arguments)
