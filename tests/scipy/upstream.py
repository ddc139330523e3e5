"""Runs the KD-tree tests that are installed with SciPy against nearwood's classes: `make test-scipy`."""

import scipy.spatial

import nearwood.scipy
from tests.helpers.upstream import run

NODES = "reads the nodes of SciPy's tree"
EXPECTED_FAILURES = {
    "test_ckdtree_view": NODES,
    "test_kdtree_comparisons": NODES,
    "test_kdtree_duplicated_inputs": NODES,
    "test_kdtree_tree_access": NODES,
    "test_multithreaded_tree_access": NODES,
    "test_kdtree_weights": "calls the private _build_weights, which gives a sum for each of SciPy's nodes",
    "test_ckdtree_parallel": "wants an error for workers=-1 when os.cpu_count() gives None",
    "test_query_pairs_eps": "wants eps to let in pairs that are beyond r",
    "test_return_sorted_None": "wants a single ball unsorted by default, where ours ascends",
}


class DropIns:
    def pytest_collection_modifyitems(self, items):
        assert all(item.module.cKDTree is nearwood.scipy.cKDTree for item in items)


if __name__ == "__main__":
    scipy.spatial.KDTree, scipy.spatial.cKDTree = nearwood.scipy.KDTree, nearwood.scipy.cKDTree
    run(["--pyargs", "scipy.spatial.tests.test_kdtree"], EXPECTED_FAILURES, DropIns())
