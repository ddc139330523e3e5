"""What tests need to know of a tree's inside, in one place."""

from contextlib import contextmanager
from unittest import mock

from nearwood._core.store import Store
from nearwood._scan import index as scan
from nearwood._scan.index import ScanIndex
from nearwood._tree.index import TreeIndex

_INDEXES = {"tree": TreeIndex, "scan": ScanIndex}


def index_of(tree):
    return tree._store.contents.index


def engine_of(tree):
    """The engine that answers now: "tree" or "scan"."""
    return next(name for name, kind in _INDEXES.items() if isinstance(index_of(tree), kind))


@contextmanager
def when_an_index_is_built(engine, action):
    """Run `action` once, after the next index of this engine is built and before it is put to use."""
    build, pending = _INDEXES[engine].__init__, [action]

    def build_then_act(*args, **options):
        build(*args, **options)
        if pending:
            pending.pop()()

    with mock.patch.object(_INDEXES[engine], "__init__", build_then_act):
        yield
    assert not pending, f"no {engine} was built"


@contextmanager
def as_if_large():
    """In this block, small scans take the routes that are meant for large ones."""
    with mock.patch.object(scan, "_WORTH_SHARING", 0):
        yield


def only_the_relay():
    """In this block, a call that takes the general route fails."""
    return mock.patch.object(Store, "reading", side_effect=AssertionError("the relay gave no answer"))


@contextmanager
def running(module, name):
    """Asserts that the block calls this function or kernel."""
    with mock.patch.object(module, name, wraps=getattr(module, name)) as spy:
        yield
    assert spy.called, f"{name} did not run"
