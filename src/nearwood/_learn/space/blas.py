"""Keeps matrix products on one thread, since BLAS may round differently on several."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit = threading.RLock(), ExitStack()
_users: list[None] = []


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit holds for the whole process, so the last of several threads to leave lifts it."""
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
