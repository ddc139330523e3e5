import os
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("tests.helpers.checked", "tests.helpers.invariants")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = Path(os.environ.get("NEARWOOD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set NEARWOOD_DATA to their folder")
    return folder
