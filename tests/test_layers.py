"""Imports point down the layers of docs/architecture.md."""

import ast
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
