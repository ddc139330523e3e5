"""Imports point down the layers of docs/architecture.md."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import nearwood

PACKAGE = Path(nearwood.__file__).parent
CORE = "the public class and its siblings"
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"sklearn", "scipy", "numba"},
    {"dask", "cuda"},
    {"_votes"},
    {CORE},
    {"_tree", "_scan"},
    {"_search"},
    {"_runtime"},
]
LOW_LEVEL = "llvmlite", "numba.core", "numba.extending", "numba._", "numba.np"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def unit_of(module):
    name = module.split(".")[1]
    return CORE if not any(name in layer for layer in LAYERS) else name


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
    own = unit_of(f"nearwood.{path.relative_to(PACKAGE).parts[0].removesuffix('.py')}")
    for module in imports_of(path):
        if module.startswith("nearwood."):
            assert unit_of(module) == own or depth[unit_of(module)] > depth[own], module
        elif own not in ("_runtime", "cuda"):
            assert not module.startswith(LOW_LEVEL), module
