"""Every page's commands and snippets, from top to bottom, on the toy split. conftest.py has the files they name."""

import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import goso_bench
import goso_bench.cli
import goso_models.cli
from goso_models.reproduce.plan import read_plan
from tests.documentation.pages import PAGES, blocks_of, commands_of, text_of

PROGRAMS = {"goso-bench": goso_bench.cli.main, "goso-models": goso_models.cli.main}
SUBSTITUTIONS = {
    r"splits/(coco-60-20|custom)\b": "splits/toy",
    r"~/coco\b|\bDATA\b": "coco",
    r"~/Pictures\b|\bPHOTOS\b": "photos",
    r"^goso-models train .*": r"\g<0> --epochs 1",
    r"(?m)(goso_models\.train\(.*)\)$": r"\1, epochs=1)",
}
# What cannot run in a test. The options of our own programs in it are still parsed.
NOT_RUN = {
    r"^(pip|python -m venv|source) ": "installs",
    r"^(make|python -m benchmarks) ": "installs, or takes hours",
    r"^goso-bench build-splits(?!.* (--root|toy|custom)\b)": "downloads COCO",
    r"^goso-bench build-splits.* lvis-400": "needs LVIS",
    r"^goso-models (reproduce|tune) (paper|sample)\b": "a whole plan",
    r"^(accelerate launch|torchrun) ": "several processes",
    r"^trec_eval ": "not ours",
    r"(?m)^(from|import) .*\btransformers\b": "downloads another library's model",
}
NOT_CODE = ("text", "json", "bibtex")


def substituted(text):
    for pattern, replacement in SUBSTITUTIONS.items():
        text = re.sub(pattern, replacement, text)
    return text


def can_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


def run(command):
    program, *arguments = shlex.split(command)
    assert program in PROGRAMS, f"Make `{command}` run here, or list it in NOT_RUN."
    outcome = CliRunner().invoke(PROGRAMS[program], arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, f"{command}\n{outcome.output}"


def parse(command):
    """With the real options, but paths need not exist and no command's body runs."""
    words = shlex.split(command)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(click.Path, "convert", lambda _, value, *__: value)
        patch.setattr(click.Command, "invoke", lambda *_: None)
        if words[0] == "make":
            assert re.search(rf"^{words[1]}:", text_of("Makefile"), re.MULTILINE), f"No target for `{command}`"
            if words[1] == "benchmarks":
                parse(" ".join(["python -m benchmarks", *(word.removeprefix("ARGS=") for word in words[2:])]))
        elif " -m benchmarks" in command:
            patch.setattr(sys, "argv", words[words.index("benchmarks") :])
            with pytest.raises(SystemExit) as ending:
                runpy.run_module("benchmarks", run_name="__main__")
            assert ending.value.code == 0, command
        elif words[0] in PROGRAMS or " -m goso_" in command:
            run(re.sub(r".* -m goso_", "goso-", command))


def follow(page, language, block, names):
    if language == "sh":
        for command in commands_of(block):
            run(substituted(command)) if can_run(command) else parse(command)
    elif language == "python":
        code = compile(substituted(block), page, "exec")
        # A class that the page's commands name as module:Class is saved as that module.
        for module, name in re.findall(r"\b(\w+):([A-Z]\w+)", text_of(page)):
            if f"class {name}(" in block:
                Path(f"{module}.py").write_text(block, encoding="utf-8")
        if can_run(block):
            exec(code, names)
    elif language == "toml":
        if "tables" in tomllib.loads(block):
            Path("plan.toml").write_text(block, encoding="utf-8")
            read_plan(Path("plan.toml"))
    else:
        assert language in NOT_CODE, f"Fence this as sh, python, toml or one of {NOT_CODE}:\n{block}"


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_a_page_can_be_followed(page, reader):
    for language, block in blocks_of(page):
        follow(page, language, block, reader)
    if page == "docs/python.md":
        results = [value for value in reader.values() if isinstance(value, goso_bench.Result)]
        assert len(results) >= 3, "It scores one model from embeddings, from blocks and from a file."
        for result in results:
            assert result.metrics["all"].values() == pytest.approx(results[0].metrics["all"].values())


@pytest.mark.parametrize(
    ("language", "block"),
    [
        ("sh", "curl example.org"),
        ("sh", "goso-bench demo --help && goso-bench score absent.parquet"),
        ("sh", "goso-bench build-splits --images some"),
        ("sh", "torchrun -m goso_models predict run --split ... --no-such-option"),
        ("sh", 'make benchmarks ARGS="--no-such-option"'),
        ("sh", "make nothing"),
        ("bash", "goso-bench demo"),
        ("", "goso-bench demo"),
    ],
)
def test_a_block_that_is_wrong_or_not_listed_fails(language, block):
    with pytest.raises(AssertionError):
        follow("README.md", language, block, {})
