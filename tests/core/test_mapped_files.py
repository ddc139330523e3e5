"""What a file holds, and what opening it with `mmap=True` promises. Its answers are in the contract suite."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree
from nearwood._core import archive
from nearwood._core.engines import rebuilt_as
from nearwood._core.saving import KIND, VERSION
from nearwood._core.store import Store
from nearwood._tree.index import TreeIndex
from tests.helpers.checked import Checked

engines = pytest.mark.parametrize("algorithm", ["tree", "scan"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tree"


@engines
@pytest.mark.parametrize("mmap", [False, True])
def test_a_file_opens_without_a_build(algorithm, mmap, path, rng, monkeypatch):
    index = Checked(KDTree, rng.random((3000, 5)), algorithm=algorithm)
    index.remove(index.insert(rng.random((100, 5)))[::2])
    index.remove(np.arange(0, 3000, 9))
    index.upsert(rng.random((2, 5)), [1, 2])
    index.tree.save(path)
    monkeypatch.setattr("nearwood._core.loading._Saved.built_anew", None)
    index.tree = KDTree.load(path, mmap=mmap)
    assert index.tree.mapped == mmap
    index.nearest(rng.random((20, 5)), 4)
    index.content()


def test_folded_fingerprints_open_as_they_are(path, rng, monkeypatch):
    rows = rng.random((500, 1024)) < 0.02
    index = Checked(KDTree, rows, "jaccard", algorithm="scan")
    index.tree.save(path)
    monkeypatch.setattr("nearwood._core.loading._Saved.built_anew", None)
    index.tree = KDTree.load(path, mmap=True)
    index.nearest(rows[:5], 4)


@engines
def test_an_update_copies_and_leaves_the_file(algorithm, path, rng):
    index = Checked(KDTree, rng.random((500, 3)), algorithm=algorithm, ids=np.arange(500) * 2)
    index.tree.save(path)
    content, other = path.read_bytes(), KDTree.load(path, mmap=True)
    index.tree = KDTree.load(path, mmap=True)
    index.remove([4])
    index.upsert(rng.random((2, 3)), [0, 1])
    index.nearest(k=3)
    assert (index.tree.mapped, other.mapped, len(other), path.read_bytes()) == (False, True, 500, content)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace a mapped file")
@engines
def test_saving_over_a_file_leaves_its_readers_their_tree(algorithm, path, rng):
    index = Checked(KDTree, rng.random((500, 3)), algorithm=algorithm)
    index.tree.save(path)
    index.tree = KDTree.load(path, mmap=True)
    index.tree.save(path)
    KDTree([[1.0]]).save(path)
    index.nearest(rng.random((5, 3)), 3)
    index.content()


def test_every_cut_is_refused(path):
    KDTree([[1.0, 2.0], [3.0, 4.0]]).save(path)
    content = path.read_bytes()
    for damaged in *(content[:at] for at in range(0, len(content), 13)), content + b"\0":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|not a nearwood file"):
            KDTree.load(path, mmap=True)


@pytest.mark.parametrize("use", [lambda tree: tree.remove(0), pickle.dumps, lambda tree: tree.clusters(1)])
def test_the_checksum_is_tested_before_damage_could_be_passed_on(use, path):
    KDTree([[1.1], [2.1]]).save(path)
    path.write_bytes(path.read_bytes().replace(np.float64(2.1).tobytes(), np.float64(2.2).tobytes(), 1))
    with pytest.raises(ValueError, match="damaged"):
        use(KDTree.load(path, mmap=True))


@engines
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "hamming"])
def test_an_index_of_another_layout_is_built_again(algorithm, mmap, metric, path, rng):
    points = rng.random((300, 27)) < 0.5 if metric == "hamming" else rng.random((300, 27), np.float32)
    index = Checked(KDTree, points, metric, algorithm=algorithm)
    index.tree.save(path)
    saved = archive.read(path, KIND, VERSION)
    saved.fields["index"]["layout"] = "of a later release"
    archive.write(path, saved)
    index.tree = KDTree.load(path, mmap=mmap)
    assert not index.tree.mapped
    index.remove([5])
    index.nearest(points[:9], 3)
    index.content()


@engines
@pytest.mark.parametrize(
    ("dtype", "metric", "size"), [("f2", "euclidean", 2), ("i1", "euclidean", 1), ("?", "hamming", 1 / 8)]
)
def test_points_stay_narrow(algorithm, dtype, metric, size, path, rng):
    points = rng.uniform(0, 100, (400, 64)) if metric == "euclidean" else rng.integers(2, size=(400, 64))
    tree = KDTree(points.astype(dtype), metric, algorithm=algorithm)
    tree.save(path)
    for arrays in archive.read(path, KIND, VERSION).arrays, tree.__getstate__()["arrays"]:
        assert arrays["points"].nbytes == points.size * size
    assert_array_equal(KDTree.load(path, mmap=True).points(), tree.points(), strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_of_bytes_are_still_their_own_codes(metric, path, rng):
    index = Checked(KDTree, rng.integers(-128, 128, (4200, 1000), np.int8), metric, algorithm="scan")
    index.remove([3])
    index.tree.save(path)
    assert path.stat().st_size < 1.1 * 4200 * 1000
    index.tree = KDTree.load(path, mmap=True)
    index.nearest(index.oracle.points[:3] // 2, 5)


@engines
def test_a_pickle_takes_its_points_from_the_file(algorithm, path, rng):
    KDTree(points := rng.random((500, 9)), algorithm=algorithm).save(path)
    tree, buffers = KDTree.load(path, mmap=True), []
    pickled = pickle.dumps(tree, 5, buffer_callback=buffers.append)
    assert np.shares_memory(np.frombuffer(buffers[0]), tree._store.contents.file.points)
    again = pickle.loads(pickled, buffers=buffers)
    again.remove(0)
    assert_array_equal(again.points(), points[1:])


def test_a_refused_update_leaves_the_tree_mapped(path, rng, monkeypatch):
    KDTree(rng.random((50, 2))).save(path)
    tree = KDTree.load(path, mmap=True)
    with pytest.raises(ValueError, match="not in the tree"):
        tree.remove(50)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="a copy of this mapped tree"):
        patch.setattr("nearwood._core.limits.has_room", lambda _: False)
        tree.remove(0)
    assert (tree.mapped, tree.insert([0, 0]), tree.mapped) == (True, 50, False)


def test_a_label_without_points_does_not_shift_the_groups_after_it(path, rng):
    tree = KDTree(points := rng.random((300, 3)), groups=np.arange(300) % 2, algorithm="scan")
    with pytest.raises(ValueError, match="finite"):
        tree.insert([np.inf, 0, 0], groups=7)
    tree.insert(points[0], groups=8)
    contents = tree._store.contents  # a change of engine, as "auto" makes it
    tree._store = Store(contents.with_index(rebuilt_as(contents.settings, "tree", contents.index)))
    tree.save(path)
    assert KDTree.load(path).nearest(points[[0, 0]], groups=[0, 8]).ids.tolist() == [[0], [300]]


def test_a_tree_can_be_saved_after_an_insert_that_was_interrupted(path, rng, monkeypatch):
    tree, graft_for = KDTree(points := rng.random((32768, 2))), TreeIndex._graft_for

    def interrupted(*args):
        assert graft_for(*args) is not None  # it has made room
        raise KeyboardInterrupt

    monkeypatch.setattr(TreeIndex, "_graft_for", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tree.insert([0.5, 0.5])
    tree.save(path)
    assert_array_equal(KDTree.load(path).points(), points)


def test_a_file_has_no_uninitialised_memory(path, rng):
    tree = KDTree(rng.random((70, 9)), algorithm="scan")
    tree._store.contents.index.codes.words[-1, :, -1] = np.frombuffer(b"leak", np.int32)
    tree.save(path)
    assert b"leak" not in path.read_bytes()


def test_old_files_open_with_mmap_too():
    tree = KDTree.load(os.path.dirname(__file__) + "/data/version3.nearwood", mmap=True)
    assert (tree.ids.tolist(), tree.mapped) == ([2**62, 7, -3], False)
