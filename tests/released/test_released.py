"""What users saved with a release opens whole, and answers as that release did."""

import io
import json
import pickle
import pkgutil
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

import nearwood
from nearwood import _migrate
from nearwood._core import contents, engines
from tests.released.needs import skip_unless_it_can_load
from tests.released.questions import FILES, answers_of, load

ANSWERS = json.loads((FILES / "answers.json").read_text())
# Row 0 is a zero vector, for which the release chose arbitrary neighbours. They are now rows 1 to 3.
ANSWERS["estimator-cosine-zero-row.pickle"]["each left out"][0] = "fig"
PICKLES = [name for name in ANSWERS if not name.endswith(".nearwood")]
PUBLIC_MODULES = "nearwood", *(f"nearwood.{name}" for name in ("cuda", "dask", "numba", "scipy", "sklearn"))


def assert_same(found, expected, place=""):
    if isinstance(expected, dict):  # later releases may add parameters
        for key in expected:
            assert_same(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for at, item in enumerate(expected):
            assert_same(found[at], item, f"{place}/{at}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-14), place
    else:
        assert (found, type(found)) == (expected, type(expected)), place


def loaded(name):
    skip_unless_it_can_load(name)
    return load(FILES / name)


def test_every_file_has_answers():
    assert {path.name for path in FILES.iterdir()} == {*ANSWERS, "answers.json"}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_as_when_it_was_saved(name):
    assert_same(answers_of(loaded(name), name), ANSWERS[name])


def globals_in(content):
    named = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    return Recording(io.BytesIO(content)).load(), named


@pytest.mark.parametrize("name", PICKLES)
def test_pickled_again_it_names_only_public_classes_and_answers_the_same(name):
    value, named = globals_in(pickle.dumps(loaded(name)))
    for module, attribute in named:
        if module.startswith("nearwood"):
            assert module in PUBLIC_MODULES and attribute in import_module(module).__all__
    assert_same(answers_of(value, name), ANSWERS[name])


@pytest.mark.parametrize("gone", ["modules", "classes"])
def test_old_pickles_load_without_the_private_code_that_they_name(gone, monkeypatch):
    """Loads with each old module missing, or empty. What it gives is then asked with the modules back."""
    names = [name for name in PICKLES if not name.startswith(("cuda", "dask"))]
    names += [name for name in PICKLES if name.startswith("dask") and find_spec("dask")]
    for name in names:
        load(FILES / name)  # imports all that is public
    estimators = import_module("nearwood.sklearn")
    assert all(getattr(estimators, name) for name in estimators.__all__)  # each loads on first use

    class Empty:
        def find_spec(self, name, path, target=None):
            return ModuleSpec(name, None, is_package=True) if gone == "classes" else None

    real = {module: import_module(module) for module in (f"nearwood.{name}" for name in _migrate._OLD_NAMES)}

    def build_index(*args, **options):
        """Some of the old names are today's engines, which are imported as they are needed."""
        with mock.patch.dict(sys.modules, real):
            return engines.build_index(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(contents, "build_index", build_index)
        (hook,) = (finder for finder in sys.meta_path if isinstance(finder, _migrate._OldModules))
        for module in real:
            parent, _, child = module.rpartition(".")
            patch.setattr(import_module(parent), child, import_module(module), raising=False)  # to put back
            with monkeypatch.context() as inner:
                inner.setattr(sys, "meta_path", [hook, Empty()])
                patch.delitem(sys.modules, module)
                assert not vars(import_module(module)).get("__file__")
        values = {name: load(FILES / name) for name in names}
    for name, value in values.items():
        assert_same(answers_of(value, name), ANSWERS[name])


def test_a_handle_is_pickled_as_its_tree_was():
    tree = loaded("tree-plain.pickle")
    handle = nearwood.numba.handle(tree)
    tree.remove([0, 1])
    assert_same(answers_of(pickle.loads(pickle.dumps(handle)), "handle"), ANSWERS["handle-plain.pickle"])


def test_no_code_imports_a_stand_in():
    """A stale import would get one in silence."""
    for found in pkgutil.walk_packages(nearwood.__path__, "nearwood.", onerror=lambda name: None):
        if not found.name.endswith("__main__"):
            with suppress(ImportError):  # an extra is missing
                import_module(found.name)
        for name, value in vars(sys.modules.get(found.name, sys)).items():
            stand_in = isinstance(value, type) and value.__module__ == _migrate.__name__
            assert not stand_in or found.name == _migrate.__name__, f"{found.name}.{name}"


def test_gpu_trees_in_the_simulator():
    folder = Path(__file__).parent
    command = sys.executable, "-m", "pytest", "-q", "-p", "tests.cuda.simulator", folder, "-k", "cuda-"
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
