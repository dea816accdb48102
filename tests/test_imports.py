"""Imports follow the flow of data that docs/architecture.md draws. The source is read, and none of it is run."""

import ast
import graphlib
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]

# A part imports itself and the parts of earlier lines. A module belongs to the longest name that it begins with.
FLOW = [
    ["goso_bench"],  # the helpers at its top level
    ["goso_bench.data"],
    ["goso_bench.splits"],
    ["goso_bench.scoring", "goso_bench.baselines"],
    ["goso_bench.leaderboard", "goso_bench.report"],
    ["goso_bench.__init__"],
    ["goso_bench.cli"],
    ["goso_bench.__main__"],
    ["goso_models.text_files"],
    ["goso_models.settings"],
    ["goso_models.layers"],
    ["goso_models"],  # backbones, methods, training and prediction
    ["goso_models.search", "goso_models.reproduce"],
    ["goso_models.__init__"],
    ["goso_models.cli"],
    ["goso_models.__main__"],
]
STEPS = {part: step for step, parts in enumerate(FLOW) for part in parts}
SOURCES = {
    ".".join(path.relative_to(PROJECT).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PROJECT.glob("goso_*/**/*.py")
}


def imported(nodes):
    """Ours as they are named in SOURCES, and others as they are written."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "Imports are absolute."
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                owners = [name, name.rpartition(".")[0]]
                yield next((m for owner in owners for m in (owner, f"{owner}.__init__") if m in SOURCES), name)


def part_of(module):
    return max((part for part in STEPS if f"{module}.".startswith(f"{part}.")), key=len, default=None)


def against_the_flow(module, tree):
    """Also lazy ones, and those inside functions."""
    ours = part_of(module)
    return [
        name
        for name in imported(ast.walk(tree))
        if (theirs := part_of(name)) not in (None, ours) and STEPS[theirs] >= STEPS[ours]
    ]


def test_no_import_goes_against_the_flow():
    assert {module: found for module, tree in SOURCES.items() if (found := against_the_flow(module, tree))} == {}


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("goso_bench.splits.split", "def late(): from goso_bench.scoring.api import score"),
        ("goso_bench.splits.split", "lazy from goso_bench.scoring.api import score"),
        ("goso_bench.report.page", "from goso_bench import leaderboard"),
        ("goso_bench.data.toy", "from goso_bench import Split"),
        ("goso_bench.files", "import goso_bench.data.pixels"),
        ("goso_bench.cli.score", "import goso_models"),
    ],
)
def test_such_an_import_would_be_found(module, code):
    assert against_the_flow(module, ast.parse(code))


def test_the_benchmark_never_imports_the_models_libraries():
    for module, tree in SOURCES.items():
        if module.startswith("goso_bench."):
            libraries = {name.partition(".")[0] for name in imported(ast.walk(tree))}
            assert not libraries & {"accelerate", "safetensors", "timm", "torch", "torchvision"}, module


def test_no_modules_import_each_other_as_they_load():
    eager = {module: [n for n in tree.body if not getattr(n, "is_lazy", False)] for module, tree in SOURCES.items()}
    graph = {module: set(imported(nodes)) & SOURCES.keys() - {module} for module, nodes in eager.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)
