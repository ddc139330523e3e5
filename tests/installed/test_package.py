"""What must hold for a built package. `make test-wheel` runs these outside the checkout, without Numba."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

import pytest

import nearwood
from nearwood._runtime import cpu

pytestmark = pytest.mark.skipif(not cpu.built_levels(), reason="a checkout compiles on demand")

PACKAGE = Path(nearwood.__file__).parent
SEARCH = """
import nearwood
print(nearwood.KDTree([[0.0, 0.0], [3.0, 4.0]]).farthest([0.0, 0.0]).distances[0])
"""
EVERYTHING = """
import os, sys
import numpy as np

def refuse(event, args):
    writes = event == "open" and isinstance(args[0], str) and args[2] & (os.O_WRONLY | os.O_RDWR)
    compiles = event == "import" and args[0].startswith(("numba", "llvmlite", "nearwood._compiler"))
    if writes or compiles or event in ("os.mkdir", "subprocess.Popen"):
        os._exit(print(event, args[0], flush=True) or 1)

import sklearn.neighbors, threadpoolctl  # which look around the machine as they start
threadpoolctl.threadpool_info()
sys.addaudithook(refuse)
import nearwood, nearwood.scipy, nearwood.sklearn

X = np.random.default_rng(0).random((300, 9))
for engine in "tree", "scan":
    tree = nearwood.KDTree(X, "cosine", algorithm=engine)
    tree.remove(tree.insert(X[:40])), tree.nearest(k=3), tree.pairs_within(0.01)
nearwood.scipy.KDTree(X).count_neighbors(nearwood.scipy.KDTree(X), [0.5, 1])
print(nearwood.sklearn.KNeighborsClassifierCV().fit(X, X[:, 0] > 0.5).score(X, X[:, 0] > 0.5) > 0.8)
"""


def run(program, *arguments, **variables):
    command = [sys.executable, "-B", "-c", program, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"


def test_nothing_is_compiled_or_written_and_no_home_is_needed():
    result = run(EVERYTHING, HOME=os.devnull, NUMBA_DISABLE_JIT="1")
    assert result.stdout.split() == ["True"], result.stderr


def test_a_plain_install_has_few_dependencies_and_no_upper_pin():
    plain = [each for each in requires("nearwood") if "extra" not in each]
    assert {each.split(">")[0] for each in plain} == {
        "numpy",
        "psutil",
        "scikit-learn",
        "scipy",
        "threadpoolctl",
    }
    assert not any("<" in each for each in plain)


@pytest.mark.parametrize("part", ["numba", "cuda"])
def test_a_part_that_needs_numba_names_its_extra(part):
    assert f'pip install "nearwood[{part}]"' in run(without("numba") + f"import nearwood.{part}").stderr


def test_the_command_names_its_extra_in_one_line():
    result = run(without("click") + "from nearwood.cli import main; sys.exit(main())", "--help")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and 'pip install "nearwood[cli]"' in result.stderr


def test_every_level_that_this_cpu_has_runs():
    usable = [level for level in cpu.built_levels() if cpu.BY_NAME[level].runs_here()]
    assert cpu.LEVEL.name == os.environ.get("NEARWOOD_CPU", usable[0])
    for level in usable:
        loaded = f"import sys; print('nearwood._built.{level}' in sys.modules)"
        assert run(SEARCH + loaded, NEARWOOD_CPU=level).stdout.split() == ["5.0", "True"]


def test_a_cpu_that_has_no_built_level_gets_an_error_and_no_crash():
    only_another = "import nearwood._built; nearwood._built.LEVELS = ('portable',)\n"
    assert "which this CPU lacks" in run(only_another + SEARCH).stderr


def test_a_zipped_package_runs_its_own_kernels(tmp_path):
    archive = shutil.make_archive(tmp_path / "app", "zip", PACKAGE.parent, "nearwood")
    result = run(SEARCH + "print(nearwood.__file__)", PYTHONPATH=archive)
    assert result.stdout.splitlines() == ["5.0", str(Path(archive, "nearwood", "__init__.py"))], result.stderr


AS_ON_WINDOWS = """
import os

def refuse(*args, **options):
    raise PermissionError

os.unlink = os.remove = refuse
"""


def test_a_zipped_package_runs_where_a_loaded_library_cannot_be_deleted(tmp_path):
    archive = shutil.make_archive(tmp_path / "app", "zip", PACKAGE.parent, "nearwood")
    result = run(
        f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}" + AS_ON_WINDOWS + SEARCH, PYTHONPATH=archive
    )
    assert result.stdout.split() == ["5.0"], result.stderr
    (left,) = tmp_path.glob("nearwood-kernels-*")
    os.utime(left, (0, 0))
    run(SEARCH, PYTHONPATH=archive, TMPDIR=str(tmp_path))
    assert not left.exists()


@pytest.mark.skipif(not find_spec("PyInstaller"), reason="needs PyInstaller")
def test_a_frozen_program_runs(tmp_path):
    (tmp_path / "app.py").write_text(SEARCH)
    subprocess.run(
        [sys.executable, "-m", "PyInstaller", "--log-level=ERROR", "app.py"], cwd=tmp_path, check=True
    )
    assert subprocess.check_output([tmp_path / "dist" / "app" / "app"]).split() == [b"5.0"]
