"""Imports point one way: command line, workflows, algorithms, shiftkit."""

import ast
import sys
import tomllib
from fnmatch import fnmatch
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGES = ("costa", "qisk", "camit")
LAYOUTS = {p: tomllib.loads((ROOT / f"tests/layouts/{p}.toml").read_text()) for p in PACKAGES}
ALGORITHMS = {package: layout["algorithms"] for package, layout in LAYOUTS.items()}
# What an algorithm must not reach, directly or not.
OUTER = ("typer", "rich*", "sqlite3", "*._shared.cli", "*._shared.console", "*._shared.report")


@cache
def graph(package):
    """Each module, with all that it imports: at the top, in functions, or for types."""
    source = ROOT / "packages" / package / "src" / package
    files = {path.relative_to(source.parent): path for path in source.rglob("*.py")}
    shared = ROOT / "shared/src/shiftkit"
    files |= {
        Path(package, "_shared", path.relative_to(shared)): path for path in shared.rglob("*.py")
    }
    found = {}
    for place, path in files.items():
        imported = found[".".join(place.with_suffix("").parts).removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name(
                    "." * node.level + (node.module or ""), ".".join(place.parent.parts)
                )
                imported |= {f"{base}.{alias.name}" for alias in node.names}
    # "from a import b" imports the module a.b if there is one, and otherwise a.
    return {
        module: {n if n in found or "." not in n else n.rpartition(".")[0] for n in names}
        for module, names in found.items()
    }


def reached(package, start):
    seen, todo = set(), [start]
    while todo:
        fresh = graph(package).get(todo.pop(), set()) - seen
        seen |= fresh
        todo += fresh
    return seen


@pytest.mark.parametrize("package", PACKAGES)
def test_no_sibling_and_nothing_imports_upward(package):
    for module, imported in graph(package).items():
        assert not {name.partition(".")[0] for name in imported} & (
            {*PACKAGES, "shiftkit"} - {package}
        ), module
        own = {name for name in imported if name in graph(package)}
        if "._shared" in module:
            assert all("._shared" in name for name in own), module
        if not {"cli", "__main__"} & set(module.split(".")):
            assert not [name for name in imported if name == "typer" or "cli" in name.split(".")], (
                module
            )


@pytest.mark.parametrize(("package", "pattern"), [(p, a) for p in PACKAGES for a in ALGORITHMS[p]])
def test_algorithms_know_no_catalogue_progress_bar_or_command(package, pattern):
    modules = [module for module in graph(package) if fnmatch(module, f"{package}.{pattern}")]
    assert modules
    for module in modules:
        assert not [
            name for name in reached(package, module) if any(fnmatch(name, o) for o in OUTER)
        ], module


def test_qisk_never_reaches_the_vision_code():
    assert not [
        name for name in reached("qisk", "qisk.cli") | reached("qisk", "qisk") if "vision" in name
    ]
    assert "costa._shared.vision.embedder" in reached("costa", "costa.cli")


@pytest.mark.parametrize("package", PACKAGES)
def test_each_part_imports_only_from_its_own_layer_and_those_below(package):
    layers = LAYOUTS[package]["layers"]
    depth = {f"{package}.{part}": i for i, layer in enumerate(layers) for part in layer}

    def part_of(module):
        return ".".join(module.split(".")[:2])

    parts = {part_of(module) for module in graph(package) if module != package}
    assert {part for part in parts if "._" not in part} == depth.keys()
    for module, imported in graph(package).items():
        for name in imported:
            if part_of(module) in depth and part_of(name) in depth:
                assert depth[part_of(module)] <= depth[part_of(name)], f"{module} imports {name}"


@pytest.mark.parametrize("package", PACKAGES)
def test_there_is_no_import_cycle(package):
    edges = {module: imported - {module} for module, imported in graph(package).items()}
    TopologicalSorter(edges).prepare()  # raises CycleError, which names the cycle


@pytest.mark.parametrize("package", PACKAGES)
def test_every_library_that_is_imported_is_declared(package):
    project = tomllib.loads((ROOT / "packages" / package / "pyproject.toml").read_text())["project"]
    extras = project.get("optional-dependencies", {}).values()
    lines = [*project["dependencies"], *(line for extra in extras for line in extra)]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    own = [module for module in graph(package) if "._shared" not in module]
    imported = {name.partition(".")[0] for module in own for name in reached(package, module)}
    distributions = packages_distributions()
    for name in imported - sys.stdlib_module_names - {package}:
        assert declared & set(map(canonicalize_name, distributions[name])), name
