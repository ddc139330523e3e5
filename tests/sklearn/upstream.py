"""Runs scikit-learn's own installed neighbours tests against the drop-ins.

python -m tests.sklearn.upstream [pytest options]
"""

import os
from pathlib import Path

from sklearn import neighbors

import nearwood.sklearn
from tests.upstream import run

FILES = "test_neighbors.py", "test_graph.py", "test_neighbors_pipeline.py"

#: Each is a difference that docs/migrating-sklearn.md lists.
DIFFERENCES = {
    "test_auto_algorithm*kd_tree]": "the private _fit_method does not name one of scikit-learn's trees",
    "test_k_and_radius_neighbors_duplicates": "of identical rows, the earliest other one is the nearest",
    "test_predict_sparse_ball_kd_tree": "a sparse query is answered whatever the algorithm",
}


class DropIns:
    def pytest_configure(self):
        # All are loaded before any is replaced, since they derive from scikit-learn's.
        vars(neighbors).update({name: getattr(nearwood.sklearn, name) for name in neighbors.__all__})

    def pytest_collection_modifyitems(self, items):
        for item in items:
            found = getattr(item.module, "neighbors", item.module)
            assert getattr(found, "NearestNeighbors", None) in (nearwood.sklearn.NearestNeighbors, None)


if __name__ == "__main__":
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    folder = Path(neighbors.__file__).parent / "tests"
    options = "--rootdir", folder, "--confcutdir", folder.parents[1]
    run([*options, *(folder / file for file in FILES)], DIFFERENCES, DropIns())
