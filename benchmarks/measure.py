"""Timing rules: how peers' settings are chosen, how often things run, and how answers are compared."""

import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import joblib
import numpy as np

from benchmarks.registry import CACHE, THREADS, Result, Timing, options

TRIAL_SHARE = 1 / 16
SHORTEST_TRIAL = 0.01  # seconds; below this, starting threads would decide it
FINALIST_MARGIN = 2.0  # a peer this much slower than the best on the trial is not run in full
REPEAT_MARGIN = 1.2  # nor is one repeated whose first full run is this much slower than the best


class Contender(NamedTuple):
    """One library at one setting.

    `prepare(share)` does the untimed set-up for that share of the work and returns the call to time.
    `answer` turns what the call returned into a small array that every library must agree on.
    """

    name: str
    setting: str
    prepare: Callable[[float], Callable[[], Any]]
    answer: Callable[[Any], np.ndarray] = np.asarray


def timed(call):
    start = time.perf_counter()
    output = call()
    return time.perf_counter() - start, output


def best_time(call, first=None, budget=0.5):
    """The best of 2 to 9 runs, as `budget` seconds allow. A run of over 2 s is not repeated."""
    times = [timed(call)[0] if first is None else first]
    while times[0] < 2 and (len(times) < 2 or (len(times) < 9 and sum(times) < budget)):
        times.append(timed(call)[0])
    return min(times)


def check(name, answer, expected, tolerance=1e-5):
    """The tolerance lets a peer that ranks in float32 swap near-ties."""
    np.testing.assert_allclose(answer, expected, tolerance, err_msg=f"{name} and nearwood disagree")


def remembered(key, measure):
    """`measure()`, or under --reuse-peers what it last returned for this key, scale and thread count."""
    path = CACHE / "peers" / joblib.hash((key, options.scale, THREADS))
    if options.reuse_peers and path.exists():
        return joblib.load(path)
    measured = measure()
    path.parent.mkdir(parents=True, exist_ok=True)
    joblib.dump(measured, path)
    return measured


def shortlist(contenders, share):
    """The best setting of each library that stays close to the best on a share of the work, best first."""
    share = min(1, share * max(1, SHORTEST_TRIAL / best_time(contenders[0].prepare(share), budget=0)))
    trials = []
    for contender in contenders:
        call = contender.prepare(share)
        seconds = timed(call)[0]
        if seconds < 0.05:  # short runs are noisy, and cheap to repeat
            seconds = best_time(call, seconds, budget=0.01)
        trials.append((seconds, contender))
    trials.sort(key=lambda trial: trial[0])
    finalists = {}
    for seconds, contender in trials:
        if seconds <= FINALIST_MARGIN * trials[0][0]:
            finalists.setdefault(contender.name, contender)
    return list(finalists.values())


def time_finalists(contenders, trial=TRIAL_SHARE):
    """{library: (Timing, answer)} on the whole work."""
    measured, best = {}, math.inf
    for contender in shortlist(contenders, trial) if len(contenders) > 1 else contenders:
        call = contender.prepare(1)
        seconds, output = timed(call)
        answer = contender.answer(output)
        del output
        if seconds < REPEAT_MARGIN * best:
            seconds = best_time(call, seconds)
        best = min(best, seconds)
        measured[contender.name] = Timing(seconds, contender.setting), answer
    return measured


def time_ours(ours, trial=TRIAL_SHARE):
    """(seconds, answer) under the peers' rules; a first run loads the kernels and settles the engine."""
    ours.prepare(trial)()
    ours.prepare(1)()
    timing, answer = time_finalists([ours])[ours.name]
    return timing.seconds, answer


def compare(size, seconds, answer, measured, tolerance=1e-5):
    """Check our answer against those in `measured`, and give the fastest one's time over ours."""
    for name, (_, theirs) in measured.items():
        check(name, theirs, answer, tolerance)
    peers = {name: timing for name, (timing, _) in measured.items()}
    return Result(min(peers.values()).seconds / seconds, size, seconds, peers)


def race(size, ours, peers, *, trial=TRIAL_SHARE, tolerance=1e-5):
    """Time the contender `ours` against the fastest of the contenders `peers`."""
    measured = remembered((options.workload, size), partial(time_finalists, peers, trial))
    return compare(size, *time_ours(ours, trial), measured, tolerance)


def run_python(*arguments, env=None, stdin=None, stderr=None):
    """(seconds, standard output) of a whole Python process."""
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | (env or {})
    return timed(lambda: subprocess.check_output(command, input=stdin, stderr=stderr, env=env, text=True))


def in_new_process(function, env):
    """Call `function` in a new interpreter, for settings that libraries read only as they load."""
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, env), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call_with_options, function, options).result()


def _call_with_options(function, parent_options):
    vars(options).update(vars(parent_options))
    return function()
