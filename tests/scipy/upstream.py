"""Runs the KD-tree tests that are installed with SciPy against nearwood's classes: `make test-scipy`."""

import sys

import pytest
import scipy.spatial

import nearwood.scipy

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
}


class Marks:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            assert item.module.cKDTree is nearwood.scipy.cKDTree
            if reason := EXPECTED_FAILURES.get(item.originalname):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


if __name__ == "__main__":
    scipy.spatial.KDTree, scipy.spatial.cKDTree = nearwood.scipy.KDTree, nearwood.scipy.cKDTree
    options = ["-q", "--override-ini=addopts=", "-p", "no:cacheprovider", *sys.argv[1:]]
    sys.exit(pytest.main([*options, "--pyargs", "scipy.spatial.tests.test_kdtree"], [Marks()]))
