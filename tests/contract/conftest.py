"""A test that takes `engine`, `build` or `checked` runs once for each engine that has what it needs."""

from functools import partial

import pytest

from tests.contract.engines import CAPABILITIES, ENGINES
from tests.helpers.checked import Checked


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def build(engine):
    return ENGINES[engine].build


@pytest.fixture
def has(engine):
    """The engine's capabilities, for a test of which only a part needs one."""
    return ENGINES[engine].has


@pytest.fixture
def checked(build):
    return partial(Checked, build)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if _engine_can_run(item)]


def _engine_can_run(item):
    needs = {name for mark in item.iter_markers("needs") for name in mark.args}
    assert needs <= CAPABILITIES, f"{item.nodeid} needs unknown capabilities"
    return not needs or needs <= ENGINES[item.callspec.params["engine"]].has
