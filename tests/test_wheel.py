"""The wheel, built from the sdist and installed into a new environment that has only its declared dependencies."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[1]
DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
PACKAGES = [path.parent for path in PROJECT.glob("goso_*/__init__.py")]
PIP = sys.executable, "-m", "pip", "--no-cache-dir"


def run(*command, cwd, status=0):
    without_the_checkout = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=without_the_checkout, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def copy_sources(folder):
    """Without the egg-info of an earlier build, whose list of files would hide a forgotten one."""
    for source in (*PACKAGES, PROJECT / "splits", PROJECT / "leaderboard"):
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("*.parquet"))
    for name in ("pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, folder)


def link_distributions(lines, site_packages, extras=()):
    """The requirements and theirs, from this environment, so that the test needs no network."""
    for requirement in map(Requirement, lines):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found = metadata.distribution(requirement.name)
            linked = {path.name for path in site_packages.iterdir()}
            names = {file.parts[0] for file in found.files} - {"..", "__pycache__", *linked}
            for name in names:
                (site_packages / name).symlink_to(found.locate_file(name))
            if names or requirement.extras:
                link_distributions(found.requires or [], site_packages, requirement.extras)


def files_in(folder, pattern="**/*"):
    return {path.relative_to(folder) for path in folder.glob(pattern) if path.is_file() and path.name[0] != "."}


def test_the_wheel_holds_the_whole_tree_and_works_outside_it(tmp_path):
    """One test, since pytest-xdist would build a shared wheel once for each worker."""
    source, prefix, work = (tmp_path / name for name in ("source", "environment", "work"))
    copy_sources(source)
    (source / "splits/built").mkdir()
    (source / "splits/built/photographs.parquet").touch()
    run(sys.executable, "-c", "from setuptools.build_meta import build_sdist; build_sdist('..')", cwd=source)
    run(*PIP, "wheel", "--no-index", "--no-deps", "--no-build-isolation", *tmp_path.glob("*.tar.gz"), cwd=tmp_path)
    venv.create(prefix, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    link_distributions(DECLARED["dependencies"], site_packages)
    run(*PIP, "--python", prefix, "install", "--no-index", "--no-compile", *tmp_path.glob("*.whl"), cwd=tmp_path)

    for package in PACKAGES:
        sources = {path for path in files_in(source / package.name) if path.suffix != ".pyc"}
        assert files_in(site_packages / package.name) == sources
    assert files_in(site_packages / "goso_definitions") == files_in(PROJECT / "splits", "*")
    assert list(site_packages.glob("goso_bench-*/licenses/LICENSE"))

    def command(line, status=0):
        name, *arguments = line.split()
        return run(prefix / "bin" / name, *arguments, cwd=work, status=status)

    work.mkdir()
    command("goso-bench demo")
    command("goso-bench chance --split splits/toy --queries small")
    assert json.loads(command("goso-bench score chance.parquet --json").stdout)["split"] == "toy"
    command("goso-bench submit chance.parquet")
    (entry,) = work.glob("leaderboard/entries/*/*.json")
    schema = json.loads((prefix / "share/goso-bench/entry.schema.json").read_bytes())
    jsonschema.validate(json.loads(entry.read_bytes()), schema)
    assert schema == json.loads((work / "leaderboard/entry.schema.json").read_bytes())

    for arguments in ("train sea --split splits/toy --out run", "reproduce sample", "index .", "search chance.parquet"):
        assert "[models]" in command(f"goso-models {arguments}", status=1).stderr


def imported_distributions(package):
    nodes = [node for path in (PROJECT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    outside = {name.partition(".")[0] for name in modules if not name.startswith("goso_")} - sys.stdlib_module_names
    owners = metadata.packages_distributions()
    return {canonicalize_name(owners[name][0]) for name in outside}


@pytest.mark.parametrize(("package", "extra"), [("goso_bench", None), ("goso_models", "models")])
def test_the_declared_dependencies_are_the_imported_ones(package, extra):
    base, added = (
        {canonicalize_name(Requirement(line).name) for line in lines}
        for lines in (DECLARED["dependencies"], DECLARED["optional-dependencies"].get(extra, []))
    )
    imported = imported_distributions(package)
    assert imported <= base | added
    assert (added or base) - imported <= {"datasets", "torchvision"}  # pyproject.toml says why
