"""Runs scikit-learn's own installed tests against the drop-ins.

python -m tests.sklearn.upstream [pytest options]
"""

import os
from pathlib import Path
from unittest import mock

import sklearn
from sklearn import cluster, impute, neighbors
from sklearn.neighbors import _ball_tree, _kd_tree

import nearwood.sklearn as ours
from tests.helpers.upstream import run

FILES = {
    "neighbors": "neighbors graph neighbors_pipeline lof kde neighbors_tree kd_tree ball_tree",
    "cluster": "dbscan hdbscan",
    "impute": "knn",
}

#: Each is a difference that docs/migrating-sklearn.md lists.
DIFFERENCES = {
    "test_auto_algorithm*kd_tree]": "the private _fit_method does not name one of scikit-learn's trees",
    "test_auto_algorithm*-seuclidean-*": "the same, since this metric runs on nearwood too",
    "test_k_and_radius_neighbors_duplicates": "of identical rows, the earliest other one is the nearest",
    "test_lof_duplicate_samples": "scores beside a pile of identical rows are right, so there is no warning",
    "test_predict_sparse_ball_kd_tree": "a sparse query is answered whatever the algorithm",
    **{
        f"test_*_tree_numerical_consistency*-{metric}]": "hits come in order of row number"
        for metric in ("euclidean", "chebyshev", "minkowski")
    },
}


class DropIns:
    def pytest_configure(self):
        # All are loaded before any is replaced, since they derive from scikit-learn's.
        loaded = {name: getattr(ours, name) for name in ours.__all__}
        for module in neighbors, cluster, impute:
            vars(module).update({name: loaded[name] for name in loaded.keys() & module.__all__})
        # The trees' tests import them from private modules, which are put back for scikit-learn's pickles.
        self.private = [
            mock.patch.multiple(_kd_tree, KDTree=ours.KDTree, KDTree64=ours.KDTree),
            mock.patch.multiple(_ball_tree, BallTree=ours.BallTree, BallTree64=ours.BallTree),
        ]
        for patch in self.private:
            patch.start()

    def pytest_collection_modifyitems(self, items):
        for patch in self.private:
            patch.stop()
        for module in {item.module for item in items}:
            names = vars(getattr(module, "neighbors", module))
            classes = [name for name in names.keys() & ours.__all__ if isinstance(names[name], type)]
            assert all(names[name] is getattr(ours, name) for name in classes), module


if __name__ == "__main__":
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    root = Path(sklearn.__file__).parent
    files = [root / part / "tests" / f"test_{name}.py" for part in FILES for name in FILES[part].split()]
    run(["--rootdir", root, "--confcutdir", root, *files], DIFFERENCES, DropIns())
