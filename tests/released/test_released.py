"""What users saved with a release opens whole, and answers as that release did."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.devices import has_gpu, is_simulated
from tests.released.questions import FILES, answers_of, load

ANSWERS = json.loads((FILES / "answers.json").read_text())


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
    if name.startswith("dask"):
        pytest.importorskip("dask.array")
    if name.startswith("cuda") and not (has_gpu() or is_simulated()):
        pytest.skip("without a GPU, test_gpu_trees_in_the_simulator runs this")
    return load(FILES / name)


def test_every_file_has_answers():
    assert {path.name for path in FILES.iterdir()} == {*ANSWERS, "answers.json"}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_as_when_it_was_saved(name):
    assert_same(answers_of(loaded(name), name), ANSWERS[name])


def test_gpu_trees_in_the_simulator():
    command = sys.executable, "-m", "pytest", "-q", "-p", "tests.cuda.simulator", __file__, "-k", "cuda-"
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
