"""What any machine can check. Each runs in a new process, since Numba picks its simulator at import."""

import subprocess
import sys
from pathlib import Path

FOR_THE_SIMULATOR = "tests/cuda/test_kernels.py", "tests/cuda/with_a_mock_torch.py"


def python(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


def test_the_kernels_in_the_simulator():
    run = python("-m", "pytest", "-q", "-p", "tests.cuda.simulator", *FOR_THE_SIMULATOR)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr


def test_a_missing_extra_says_what_to_install():
    run = python("-c", "import sys; sys.modules['cupy'] = None; import nearwood.cuda")
    assert "ImportError: nearwood.cuda needs" in run.stderr
    assert "[cuda]" in run.stderr
