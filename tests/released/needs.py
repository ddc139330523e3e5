"""Some stored objects load only with an extra, or on a GPU."""

import pytest

from tests.cuda.devices import has_gpu, is_simulated


def skip_unless_it_can_load(name):
    if name.startswith("dask"):
        pytest.importorskip("dask.array")
    if name.startswith("cuda") and not (has_gpu() or is_simulated()):
        pytest.skip("without a GPU, test_gpu_trees_in_the_simulator runs this")
