"""Runs scikit-learn's own installed neighbours tests against the drop-ins.

python -m tests.sklearn.upstream [pytest options]
"""

import sys
from pathlib import Path

import pytest
from sklearn import neighbors

import nearwood.sklearn

FILES = "test_neighbors.py", "test_graph.py", "test_neighbors_pipeline.py"

#: Each is a difference that docs/migrating-sklearn.md lists.
DIFFERENCES = {
    "test_auto_algorithm": "the private _fit_method does not name one of scikit-learn's trees",
    "test_k_and_radius_neighbors_duplicates": "of identical rows, the earliest other one is the nearest",
    "test_predict_sparse_ball_kd_tree": "a sparse query is answered whatever the algorithm",
}


class DropIns:
    def pytest_configure(self):
        for name in set(nearwood.sklearn.__all__) & set(neighbors.__all__):
            setattr(neighbors, name, getattr(nearwood.sklearn, name))

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if item.originalname in DIFFERENCES:
                item.add_marker(pytest.mark.xfail(reason=DIFFERENCES[item.originalname]))


if __name__ == "__main__":
    folder = Path(neighbors.__file__).parent / "tests"
    options = [
        "-q",
        "-p",
        "no:cacheprovider",
        "--rootdir",
        folder,
        "--confcutdir",
        folder.parents[1],
        *sys.argv[1:],
    ]
    sys.exit(pytest.main([*map(str, options), *(str(folder / file) for file in FILES)], [DropIns()]))
