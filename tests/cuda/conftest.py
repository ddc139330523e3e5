from functools import partial

import pytest

from tests.cuda.devices import has_gpu, is_simulated
from tests.helpers.checked import Checked


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU and the cuda extra")


@pytest.fixture
def tree_class():
    if not (has_gpu() or is_simulated()):
        pytest.skip("without a GPU, test_without_a_gpu.py runs this in the simulator")
    from nearwood.cuda import KDTree

    return KDTree


@pytest.fixture
def checked(tree_class):
    return partial(Checked, lambda points, metric, p, period: tree_class(points, metric))
