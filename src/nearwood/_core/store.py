"""The one owner of a tree's lock, of its versions and of the change of engine.

- A search registers as a reader of the current version, and then runs without the lock. The general route
  registers under the lock. The relay does so by an atomic count, and gives up if an update has begun.
- A version with readers never changes. An update holds the lock, waits for the readers about as long as a
  copy would take, and then changes a copy.
- A reader that finds the other engine better builds it aside. The store makes that the current version,
  unless an update has come first.

The lock is re-entrant, so a signal handler may read in the middle of an update: it gets a copy.
"""

import os
import time
import weakref
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, Self

import numpy as np

from .._search.batch import Batch
from .._search.index import Index
from .columns import names_of
from .contents import Contents
from .engines import Chooser, may_change_engine
from .groups import InGroups
from .plan import MOST_PLANS, Plan, Planner, plan_for
from .relay import CLOSED, READERS, Relayed, Source, relayed, source_in_group, source_of
from .validate import as_numbers

_COPY_BYTES_PER_SECOND = 2e9
_NUMPY_RADII = {np.float32, np.int32, np.int64}
_SHORT_LIST = 64


class Version:
    """Some contents, and who is reading them."""

    __slots__ = "chooser", "contents", "is_grouped", "readers", "relays", "source"

    def __init__(self, contents: Contents, chooser: Chooser | None = None) -> None:
        settings, index = contents.settings, contents.index
        self.contents, self.is_grouped = contents, settings.is_grouped
        self.readers: set[object] = set()
        may_change = contents.file is None and may_change_engine(settings)
        self.chooser = chooser or (Chooser(settings, index) if may_change else None)
        self.relays = settings.geometry.relays.setdefault((type(index), index.storage), {})
        self.source: Source | None = source_of(contents)

    def add_relay(self, planner: Planner, parameter: Hashable, source: Source) -> Relayed:
        geometry = self.contents.settings.geometry
        if len(self.relays) >= MOST_PLANS:
            self.relays.clear()
        made = relayed(geometry, plan_for(geometry, planner, parameter), self.contents.index, source)
        self.relays[planner, parameter] = made
        return made

    def is_read(self) -> bool:
        return bool(self.readers) or (self.source is not None and self.source.gate.item(READERS) > 0)

    def copy(self) -> "Version":
        return Version(self.contents.copy(), self.chooser)


class Reading:
    """In a `with` block, has contents that will not change."""

    __slots__ = "_store", "_version", "contents"

    def __init__(self, store: "Store") -> None:
        self._store = store

    def __enter__(self) -> Self:
        store = self._store
        with store._lock:
            self._version = store._version.copy() if store._updating else store._version
            self._version.readers.add(self)
        self.contents = self._version.contents
        return self

    def __exit__(self, *_: object) -> None:
        self._version.readers.discard(self)

    def keep(self) -> None:
        """These contents never change again, since compiled code may hold their arrays for any time."""
        self._version.readers.add(Reading)

    def index_for(self, plan: Plan, batch: Batch) -> Index:
        """The index that should answer this batch, which under `algorithm="auto"` may be a new one."""
        store, version, contents = self._store, self._version, self.contents
        if plan.boxes:
            return contents.index_of_originals()
        if version.chooser is None or not batch.rows:
            return contents.index
        index = version.chooser.review(contents.settings, contents.index, plan, batch)
        if index is not contents.index:
            changed = Version(contents.with_index(index), version.chooser)
            changed.readers.add(self)
            with store._lock:
                if store._version is version and not store._updating:
                    changed.contents.settings = contents.settings  # the workers may have been set since
                    store._version = changed
            self._version, self.contents = changed, changed.contents
            version.readers.discard(self)
        return index


class Store:
    __slots__ = "__weakref__", "_lock", "_updating", "_version"

    def __init__(self, contents: Contents) -> None:
        self._version, self._lock, self._updating = Version(contents), RLock(), False
        _stores.add(weakref.ref(self, _stores.discard))

    @property
    def contents(self) -> Contents:
        """For a glance at one setting or size. Anything more needs `reading`."""
        return self._version.contents

    def reading(self, in_part: bool = False) -> Reading:
        """A mapped file is first checked whole, unless it is only to look up or to answer given queries."""
        if not in_part:
            self._version.contents.check_file()
        return Reading(self)

    def relay(
        self, planner: Planner, parameter: Hashable, queries: Any, radius: Any, allowed: Any,
        reviewed: bool = True,
    ) -> Any:  # fmt: skip
        """The answer to a small, plain call, or None if it must take the general route.

        It is `reviewed` if it has a say in the choice of engine.
        """
        version = self._version
        source, chooser = version.source, version.chooser
        if source is None or (chooser is not None and reviewed and not chooser.waives_call()):
            return None
        run = version.relays.get((planner, parameter)) or version.add_relay(planner, parameter, source)
        if version.is_grouped:
            queries, label = queries if type(queries) is InGroups else (queries, None)
            if (source := source_in_group(source, version.contents, label)) is None:
                return None
        found = run(source, queries, radius, allowed)
        if found is None:  # perhaps only for the form of an argument
            listed = type(queries) in (list, tuple) and len(queries) <= _SHORT_LIST and not names_of(queries)
            if listed or type(radius) in _NUMPY_RADII:
                queries = as_numbers(queries, "queries") if listed else queries
                radius = float(radius) if type(radius) in _NUMPY_RADII else radius
                return run(source, queries, radius, allowed)
        return found

    def update(self, change: Callable[..., Contents], *arguments: Any) -> int | None:
        """Make the result of `change` the current contents. Gives the next id as it was before."""
        with self._lock:
            if self._updating:
                raise RuntimeError("a signal handler cannot change a tree in the middle of an update")
            try:
                self._updating, version = True, self._version
                if version.contents.file is not None:  # it never changes, and stays if the update is refused
                    self._version = Version(change(version.contents.copy(), *arguments))
                    return version.contents.next_id
                if version.source is not None:
                    version.source.gate[CLOSED] = 1
                if version.is_read():
                    version = self._version = self._without_readers(version)
                contents, next_id = version.contents, version.contents.next_id
                try:
                    changed = change(contents, *arguments)
                finally:
                    version.source = source_of(contents, version.source)
                if changed is not contents:
                    self._version = Version(changed)
                return next_id
            finally:
                self._updating = False

    @staticmethod
    def _without_readers(version: Version) -> Version:
        deadline = time.monotonic() + version.contents.nbytes / _COPY_BYTES_PER_SECOND
        while version.is_read() and time.monotonic() < deadline:
            time.sleep(1e-4)
        return version.copy() if version.is_read() else version

    def set_workers(self, workers: int | None) -> None:
        """No answer depends on them, so they may change under a reader."""
        with self._lock:
            self.contents.settings = self.contents.settings._replace(workers=workers)


_stores: "set[weakref.ref[Store]]" = set()  # a WeakSet would add a tenth to a tiny build


def _after_fork() -> None:
    """A thread that held a lock is gone. Its update has happened wholly or not at all."""
    for store in filter(None, [reference() for reference in list(_stores)]):
        store._lock, store._updating = RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
