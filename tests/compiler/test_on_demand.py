"""How a checkout compiles and keeps its kernels, as separate processes see it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nearwood
from tests.helpers.oracle import Oracle
from tests.helpers.processes import PATIENCE_SECONDS

PROGRAM = """
import json, sys
import numpy as np
import nearwood
from nearwood._runtime.library import compile_listeners

compiled = []
compile_listeners.append(compiled.append)
points = np.random.default_rng(0).random((100, 2))
distances = nearwood.KDTree(points, sys.argv[1]).nearest(points[:5] / 2, int(sys.argv[2])).distances
print(json.dumps([nearwood.__file__, "numba" in sys.modules, compiled, distances.tolist()]))
"""


class Installation:
    """A private copy of the package, with a cache folder of its own."""

    def __init__(self, root):
        self.root, self.package, self.cache = root, root / "nearwood", root / "cache"

    def compiles(self, *searches, **variables):
        """Run each (metric, k) in its own process, all at once. Check the answers, and say which compiled."""
        environment = {**os.environ, "PYTHONPATH": self.root, "NUMBA_CACHE_DIR": self.cache, **variables}
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        searches = searches or [("euclidean", 1)]
        processes = [
            subprocess.Popen(
                [sys.executable, "-B", "-c", PROGRAM, metric, str(k)], env=environment, stdout=subprocess.PIPE
            )
            for metric, k in searches
        ]
        outputs = [process.communicate(timeout=PATIENCE_SECONDS)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(searches)
        points, compiled = np.random.default_rng(0).random((100, 2)), []
        for (metric, k), output in zip(searches, outputs, strict=True):
            file, has_numba, kernels, distances = json.loads(output)
            assert Path(file).parent == self.package
            assert not has_numba
            assert distances == Oracle(points, metric).nearest(points[:5] / 2, k)[0].tolist()
            compiled.append(kernels)
        return compiled


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("installation"))
    source = Path(nearwood.__file__).parent
    shutil.copytree(source, installation.package, ignore=shutil.ignore_patterns("__pycache__", "_built"))
    assert installation.compiles(NUMBA_DISABLE_JIT=1) == [["fingerprint_of", "build_at_once", "search_rows"]]
    return installation


@pytest.fixture
def warm(first_run, tmp_path):
    """An installation as its first run left it."""
    return Installation(shutil.copytree(first_run.root, tmp_path / "installation"))


def test_the_cache_goes_where_numba_is_told_to_put_it(warm):
    assert list(warm.cache.rglob("*.kernel"))
    assert not list(warm.package.rglob("__pycache__"))


def test_a_second_run_compiles_nothing(warm):
    assert warm.compiles() == [[]]


def test_processes_that_compile_different_searches_at_once_keep_them_apart(warm):
    searches = ("manhattan", 1), ("euclidean", 5)
    assert warm.compiles(*searches) == [["search_rows"]] * 2
    assert warm.compiles(*searches) == [[]] * 2


def test_damaged_files_are_compiled_again_once(warm):
    truncated, altered = sorted(warm.cache.rglob("*.kernel"), key=lambda file: file.stat().st_size)[:2]
    truncated.write_bytes(truncated.read_bytes()[:100])
    altered.write_bytes(altered.read_bytes()[:200] + bytes(64) + altered.read_bytes()[264:])
    assert len(*warm.compiles()) == 2
    assert warm.compiles() == [[]]


def test_a_change_to_a_file_that_kernels_only_call_is_noticed_and_old_kernels_go(warm):
    recent, *old = warm.cache.rglob("*.kernel")
    for file in old:
        os.utime(file, (0, 0))
    with next((warm.package / "_search").glob("*metric*.py")).open("a") as source:
        source.write("\nCHANGED = True\n")
    assert "search_rows" in warm.compiles()[0]
    assert recent.exists() and not any(file.exists() for file in old)


def test_no_folder_is_writable(warm):
    # Permissions do not bind root, but nobody can make a folder where a file stands.
    for source in list(warm.package.rglob("*.py")):
        (source.parent / "__pycache__").touch()
    blocked = warm.package / "__pycache__"
    assert "search_rows" in warm.compiles(NUMBA_CACHE_DIR=None, HOME=blocked)[0]


def test_a_zipped_checkout_runs_its_own_kernels_and_not_an_older_ones(warm):
    source = warm.package / "_search" / "metrics.py"
    source.write_text(source.read_text().replace("return math.sqrt(key)\n", "return math.sqrt(key) * 1\n"))
    archive = shutil.make_archive(warm.root / "app", "zip", warm.root, "nearwood")
    shutil.rmtree(warm.package)
    warm.package = Path(archive, "nearwood")
    assert "search_rows" in warm.compiles(PYTHONPATH=archive)[0]


INTERRUPTED = """
import signal
import nearwood
from nearwood._runtime.library import compile_listeners

signal.signal(signal.SIGALRM, signal.default_int_handler)
tree = nearwood.KDTree([[0.0], [3.0]], "manhattan")
compile_listeners.append(lambda _: (compile_listeners.clear(), signal.setitimer(signal.ITIMER_REAL, 0.8)))
try:
    tree.count_within([1.0], 1.5)
except KeyboardInterrupt:
    print("stopped", tree.count_within([1.0], 1.5))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
def test_ctrl_c_during_a_compile_stops_it_and_harms_nothing(warm):
    variables = os.environ | {"PYTHONPATH": str(warm.root), "NUMBA_CACHE_DIR": str(warm.cache)}
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED], env=variables).split() == [
        b"stopped",
        b"1",
    ]


def test_a_kernel_can_raise_in_a_process_that_uses_numba():
    program = """
import numba, numpy as np, pytest
from nearwood._core.ids import write_ids
from nearwood._search.answers import ROW_NUMBERS

numba.njit(lambda: 1)()
numbers, ids = np.zeros(2, np.int32), np.empty(2, np.int64)
with pytest.raises(TypeError, match="another type"):
    write_ids.variant_for(ROW_NUMBERS, numbers, ids)(ROW_NUMBERS, ids, ids)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=PATIENCE_SECONDS).returncode == 0
