"""A million vectors: opening, sharing and searching them, and the memory that this takes."""

import hashlib
import tempfile
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import psutil

import nearwood
from benchmarks import data
from benchmarks.measure import best_time, in_new_process
from benchmarks.peers import Faiss
from benchmarks.races import describe, search
from benchmarks.registry import Group, Result, Skip, at_most, faster, scaled
from benchmarks.workloads.high_dimensions import RULES

AXES = 300


@lru_cache(maxsize=1)
def phrases():
    """Each is a word's vector, plus some of another's. The queries are words."""
    (words, queries), rng = data.word_vectors(249_000), np.random.default_rng(0)
    words, count = np.ascontiguousarray(words[:, :AXES]), scaled(1_000_000, least=2000)
    points = words[rng.integers(len(words), size=count)]
    for rows in np.array_split(points, 20):
        rows += 0.6 * (words[rng.integers(len(words), size=len(rows))] - words[:5000].mean(axis=0))
    return points, queries[:, :AXES].copy()


def cloud():
    return data.synthetic(data.uniform, 20_000_000, 3, 1000, np.float32)


def on_a_file(measure, source):
    points, queries = source()
    with tempfile.TemporaryDirectory() as folder:
        nearwood.KDTree(points).save(path := Path(folder, "tree"))
        return Result(measure(path, points, queries), describe(points))


def mapped_open(path, points, queries):
    return 1e3 * best_time(lambda: nearwood.KDTree.load(path, mmap=True))


def plain_load(path, points, queries):
    def read_and_hash():
        with open(path, "rb") as file:
            hashlib.file_digest(file, "sha256")

    return min(best_time(partial(nearwood.KDTree.load, path)) for _ in range(2)) / best_time(read_and_hash)


def _status(name):
    """In bytes. Mapped files count toward the peak, VmHWM, but not toward RssAnon."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])


def _growth(step, path, queries):
    """The memory that a step takes beyond its tree."""
    (warm := nearwood.KDTree(queries, algorithm="scan")).save(path.with_name("warm"))
    nearwood.KDTree.load(path.with_name("warm"), mmap=True).nearest(warm.points(), 10)
    tree = nearwood.KDTree.load(path) if step == "save" else None
    (points := np.load(path.with_name("points.npy"), mmap_mode="r")).max()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, private = _status("VmRSS"), _status("RssAnon")
    if step == "search":
        (tree := nearwood.KDTree.load(path, mmap=True)).nearest(queries[:200], 10)
        tree.nearest(queries[0], 10)
        return _status("RssAnon") - private
    if step == "save":
        tree.save(path.with_name("again"))
        return _status("VmHWM") - before
    tree = nearwood.KDTree(points) if step == "build" else nearwood.KDTree.load(path)
    return _status("VmHWM") - before - tree.nbytes


def memory(step, path, points, queries):
    if not psutil.LINUX:
        raise Skip("reads Linux's /proc")
    np.save(path.with_name("points.npy"), points)
    return 100 * max(in_new_process(partial(_growth, step, path, queries), {}), 0) / points.nbytes


def centres(count, axes):
    rows = np.ascontiguousarray(phrases()[0][: scaled(100_000, least=2000), :axes])
    return np.array([some[:50].mean(axis=0) for some in np.array_split(rows, count)]), rows


METHOD = f"The vectors mix two of {data.WORD_MODEL}'s word vectors each. "
group = Group("million", "A million vectors", METHOD, order=42)
for name, label, operation, most, times in (
    ("one-query", "One query, k=10", "one_by_one", 32, 10),
    ("batch", "A batch, k=10", "nearest", 512, 4.5),
):
    group.add(
        name, label, search, phrases, operation, 10, peers=[Faiss], most=most, target=faster(times), **RULES
    )

METHOD_OF_FILES = (
    "Files are in the system's cache. Memory is a new process's, as a share of the points' size."
)
LOAD = "Plain load, over the time to read and hash the file"
group = Group("files", "Opening and sharing a large file", METHOD + METHOD_OF_FILES, order=42)
for name, source in ("vectors", phrases), ("cloud", cloud):
    group.add(
        f"mapped-{name}", "Open with mmap=True", on_a_file, mapped_open, source, target=at_most(50, "ms")
    )
    group.add(f"load-{name}", LOAD, on_a_file, plain_load, source, target=at_most(1.3, "x"))
for step in "search", "build", "save", "load":
    label, most = (
        ("A worker's private memory", 5) if step == "search" else (f"Extra peak memory to {step}", 10)
    )
    group.add(f"memory-{step}", label, on_a_file, partial(memory, step), phrases, target=at_most(most, "%"))

group = Group("centres", "The nearest of a few centres, as in k-means", METHOD, faster(1), order=42)
for axes in 32, 128, 300:
    for count in 16, 64, 256:
        source = partial(centres, count, axes)
        group.add(f"{count}-{axes}", f"{count} centres", search, source, "nearest", 1, peers=[Faiss], **RULES)
