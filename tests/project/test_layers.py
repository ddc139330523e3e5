"""Imports point down the layers of docs/architecture.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import nearwood

PACKAGE = Path(nearwood.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"sklearn", "scipy", "numba"},
    {"_devices"},
    {"dask", "cuda"},
    {"_compiler"},  # it lists every kernel, so it sees all that is below
    {"_learn"},
    {"_tables", "_indexes"},
    {"_kdtree"},
    {"_jobs"},
    {"_core"},
    {"_tree", "_scan"},
    {"_search"},
    {"_runtime"},
    {"_extras", "_migrate", "_built"},
]
SOURCES = sorted(PACKAGE.rglob("*.py"))


def imports_of(path):
    package = ".".join(("nearwood", *path.relative_to(PACKAGE).parts[:-1]))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_down(path):
    depth = {name: level for level, layer in enumerate(LAYERS) for name in layer}
    inside = path.relative_to(PACKAGE)
    own = inside.parts[0].removesuffix(".py")
    for module in imports_of(path):
        package, unit, *_ = *module.split("."), None
        if package == "nearwood" and unit in depth:
            assert unit == own or depth[unit] > depth[own], module
        elif package == "nearwood":  # a public name
            assert depth[own] < depth["_compiler"], module
        elif own not in ("_compiler", "cuda"):
            assert package not in ("numba", "llvmlite"), module


@pytest.mark.parametrize("path", sorted((PACKAGE / "cli").rglob("*.py")), ids=lambda path: path.name)
def test_the_command_touches_no_private_name_and_no_estimator(path):
    assert not [module for module in imports_of(path) if module.startswith("nearwood.sklearn")]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        is_private = isinstance(node, ast.Attribute) and re.fullmatch(r"_(?!_|replace|asdict).*", node.attr)
        assert not is_private or ast.unparse(node.value) == "self", ast.unparse(node)


def test_tables_are_read_without_arrow_or_pandas():
    imported = {
        module.split(".")[0] for path in (PACKAGE / "_tables").glob("*.py") for module in imports_of(path)
    }
    assert "numpy" in imported and imported.isdisjoint({"pyarrow", "pandas", "polars"})


@pytest.mark.parametrize("path", sorted((PACKAGE / "_jobs").glob("*.py")), ids=lambda path: path.name)
def test_a_job_asks_its_index_and_never_tests_its_class(path):
    assert not [module for module in imports_of(path) if module.endswith(("TreeIndex", "ScanIndex"))]
