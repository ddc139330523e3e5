"""No altered file crashes or hangs a process, whether its checksum is left as it was or made to fit."""

import faulthandler
import hashlib
import json
import math
import os
import pickle
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

from nearwood import KDTree
from nearwood._core import archive
from nearwood._core.saving import KIND, VERSION

ROUNDS = int(os.environ.get("NEARWOOD_DAMAGE_ROUNDS", 40))
ODD_VALUES = {
    "f": [0, -0.0, 1, -1, 1e-42, 1e30, -3e38, 1e300, 1e7, np.inf, -np.inf, np.nan],
    "i": [0, 1, -1, 7, 33, -2, 2**31 - 1, -(2**31), 2**30, 1000],
}
TREES = {
    "tree": (3, np.float32, {"algorithm": "tree"}),
    "tree-integers": (2, np.int64, {"algorithm": "tree", "metric": "manhattan"}),
    "tree-cosine": (4, np.float64, {"algorithm": "tree", "metric": "cosine"}),
    "tree-groups": (
        3,
        np.float32,
        {"algorithm": "tree", "groups": np.arange(900) % 3, "ids": np.arange(900)[::-1]},
    ),
    "scan": (20, np.float32, {"algorithm": "scan"}),
    "scan-cosine": (20, np.float16, {"algorithm": "scan", "metric": "cosine"}),
    "scan-groups": (9, np.float32, {"algorithm": "scan", "groups": np.arange(900) % 3, "missing": "skip"}),
    "scan-bits": (8, np.uint8, {"algorithm": "scan", "metric": "packed_hamming"}),
    "scan-jaccard": (8, np.uint8, {"algorithm": "scan", "metric": "packed_jaccard"}),
    "auto": (40, np.float32, {}),
}


def arrays_in(content):
    """Writable views of those that are not empty."""
    at = 16 + int.from_bytes(content[8:16], "little")
    for name, dtype, shape in json.loads(content[16:at])["arrays"]:
        array = np.frombuffer(content, dtype, math.prod(shape), at)
        at += array.nbytes
        if name and array.size:
            yield array


def damaged(whole, rng):
    content = bytearray(whole)
    arrays = list(arrays_in(content))
    for _ in range(rng.integers(1, 4)):
        array = arrays[rng.integers(len(arrays))]
        start = rng.integers(len(array))
        some = array[start :: rng.choice([1, 1, 3, 32])][: rng.choice([1, 1, 5, 70, 2000])]
        match rng.integers(6):
            case 0:
                array.view(np.uint8)[start * array.itemsize + rng.integers(array.itemsize)] ^= (
                    1 << rng.integers(8)
                )
            case 1:
                some[:] = np.frombuffer(rng.bytes(some.nbytes), some.dtype)
            case 2:
                some[:] = rng.permutation(some)
            case 3:  # as when a block of the disk is lost
                place = rng.integers(16, len(content) - 32)
                np.frombuffer(content, np.uint8)[place : place + 4096] = 0
            case _:
                with np.errstate(all="ignore"):
                    some[:] = np.array(rng.choice(ODD_VALUES.get(array.dtype.kind, ODD_VALUES["i"]))).astype(
                        some.dtype
                    )
    return content


def uses_of(tree, points, radius):
    queries, ids = points[:300], np.arange(900)
    where = {} if tree.groups is None else {"groups": 1}
    for some in queries[0], queries:
        for k in 1, 5, 20, 100, 1000:
            yield lambda k=k, some=some: tree.nearest(some, k, **where)
            yield lambda k=k, some=some: tree.farthest(some, k, **where)
        for r in radius, 1e30:
            yield lambda r=r, some=some: tree.within(some, r, **where)
            yield lambda r=r, some=some: tree.count_within(some, r, **where)
    yield lambda: tree.within(np.tile(points, (3, 1)), radius, **where)
    yield lambda: list(tree.iter_within(queries, radius, max_hits=500, **where))
    yield lambda: tree.nearest(queries, 3, allowed=ids[::3], **where)
    yield lambda: tree.nearest(queries, 3, allowed=ids[:5], **where)
    yield lambda: tree.points(ids[::50])
    yield lambda: tree.nearest(k=4)
    yield lambda: tree.pairs_within(radius)
    yield lambda: tree.in_box(points.min(0), points.mean(0), **where)
    yield lambda: tree.clusters(radius, 3)
    yield lambda: tree.spanning_tree(3)
    yield lambda: tree.aggregate(queries, ids, r=radius, **where)
    yield lambda: tree.density(None, radius)
    yield lambda: tree.sample(20)
    yield lambda: pickle.loads(pickle.dumps(tree)).nearest(k=2)
    yield lambda: tree.remove(ids[::7])
    yield lambda: tree.upsert(queries[:9], ids[1:10], **where)
    yield lambda: tree.insert(queries[:100], ids[:100] + 900, **where)
    yield lambda: tree.nearest(k=4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", TREES)
def test_seeded_damage_gives_an_answer_or_an_error(name, tmp_path):
    axes, dtype, options = TREES[name]
    points = np.random.default_rng(0).uniform(1, 200, (900, axes)).astype(dtype)
    points[800:] = points[0]
    tree = KDTree(points, **options)
    radius = float(np.median(tree.nearest(k=6).distances[:, -1]))
    tree.save(tmp_path / "whole")
    whole, outcomes = (tmp_path / "whole").read_bytes(), set()
    for seed in range(ROUNDS):
        content, path = damaged(whole, np.random.default_rng(seed)), tmp_path / str(seed)
        if forged := seed % 2:
            content[-32:] = hashlib.sha256(content[:-32]).digest()
        path.write_bytes(content)
        if not forged and content != whole:
            with pytest.raises(ValueError, match=r"damaged|not a nearwood file"):
                KDTree.load(path)
        faulthandler.dump_traceback_later(900, exit=True)  # a kernel that hangs cannot be interrupted
        try:
            for use in uses_of(KDTree.load(path, mmap=True), points, radius):
                with suppress(ValueError):
                    use()
            outcomes.add("opened")
        except ValueError as error:
            assert "damaged" in str(error)
            outcomes.add("refused")
        finally:
            faulthandler.cancel_dump_traceback_later()
        assert path.read_bytes() == content
    assert outcomes == {"opened", "refused"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["tree-groups", "scan-cosine", "scan-bits"])
def test_a_forged_header_gives_a_tree_or_an_error(name, tmp_path):
    axes, dtype, options = TREES[name]
    points, path = np.random.default_rng(0).uniform(1, 200, (900, axes)).astype(dtype), tmp_path / "tree"
    KDTree(points, **options).save(path)
    saved = archive.read(path, KIND, VERSION)
    odd = [
        None,
        -1,
        0,
        1,
        10**400,
        math.nan,
        True,
        "x",
        "int8",
        "cosine",
        "tree 1",
        [],
        [900, 2],
        [899, axes],
        {},
    ]
    forgeries = [saved._replace(fields=saved.fields | {key: value}) for key in saved.fields for value in odd]
    for key, value in product(saved.fields["index"], odd):
        forgeries.append(
            saved._replace(fields=saved.fields | {"index": saved.fields["index"] | {key: value}})
        )
    for key, array in saved.arrays.items():
        others = {other: each for other, each in saved.arrays.items() if other != key}
        changed = (
            array[1:],
            array[..., :-1],
            array.ravel(),
            array[None],
            array.astype(np.int8),
            array.astype(bool),
        )
        forgeries += [
            saved._replace(arrays=others | extra) for extra in ({}, *({key: each} for each in changed))
        ]
    for forged, mmap in product(forgeries, (False, True)):
        archive.write(path, forged)
        try:
            tree = KDTree.load(path, mmap=mmap)
        except ValueError as error:
            assert "damaged" in str(error)
            continue
        with suppress(ValueError):
            assert tree.nearest(points[:3], 5, groups=None if tree.groups is None else 1).ids.shape == (3, 5)
            assert len(tree.nearest(k=2).ids) == len(tree.points()) == len(tree.ids)
        del tree  # Windows cannot replace a mapped file
