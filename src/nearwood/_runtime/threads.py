"""Our own thread pool. Numba's aborts under concurrent callers or after a fork."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

#: Works on items from `start`, up to `stop`. Gives the item it got to, or None if it did them all.
Step = Callable[[int, int], int | None]

_CHUNKS_PER_WORKER = 16
_helping = threading.local()  #: a pool thread's `job`, for the steps within one of its steps


class _Job:
    """Chunks that the caller, and any pool threads that come in time, take in turn."""

    def __init__(self, step: Step, chunks: range) -> None:
        self.step, self.chunks, self.starts = step, chunks, iter(chunks)
        self.helpers: list[threading.Lock] = []
        self.error: BaseException | None = None
        self.closed = False

    def work(self) -> None:
        while not self.closed and (start := next(self.starts, None)) is not None:
            stop = min(start + self.chunks.step, self.chunks.stop)
            while start < stop and self.error is None:
                reached = self.step(start, stop)
                start = stop if reached is None else reached

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helpers.append(busy)
            _helping.job = self
            try:
                self.work()
            except BaseException as error:
                self.error, self.closed = error, True
            _helping.job = None

    def close(self) -> None:
        self.closed = True
        for busy in self.helpers:
            with busy:
                pass
        self.step = lambda start, stop: None  # a job still queued must not keep the caller's arrays alive


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0

    def offer(self, job: _Job, helpers: int) -> None:
        with suppress(RuntimeError):  # where the system allows no more threads, fewer will do
            while self.size < helpers:
                threading.Thread(target=self._serve, name="nearwood", daemon=True).start()
                self.size += 1
        for _ in range(min(helpers, self.size)):
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def in_parallel(step: Step, start: int, stop: int, workers: int, grain: int = 1) -> None:
    """Run `step` over a range, in chunks of at least `grain` items. No thread outlives the call.

    Ctrl-C is noticed between steps, so a step should return within a fraction of a second.
    """
    if stop - start <= grain or workers == 1:
        while start < stop:
            if (outer := getattr(_helping, "job", None)) and outer.error:
                raise outer.error
            reached = step(start, stop)
            start = stop if reached is None else reached
        return
    chunks = range(start, stop, max(grain, -(-(stop - start) // (workers * _CHUNKS_PER_WORKER)), 1))
    job = _Job(step, chunks)
    try:
        _pool.offer(job, min(workers, len(chunks)) - 1)
        job.work()
        job.close()
    except BaseException as error:
        job.error = error
        job.close()
    if job.error is not None:
        raise job.error


def in_slices(work: Callable[[slice], object], count: int, workers: int, most: int, grain: int = 0) -> None:
    """Run `work` on slices of at most `most` items. A thread takes `grain` or more, by default one slice."""

    def step(start: int, stop: int) -> int:
        work(items := slice(start, min(stop, start + most)))
        return items.stop

    in_parallel(step, 0, count, workers, grain or most)
