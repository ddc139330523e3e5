"""The saved file: old ones load, bad ones are refused, and a failed save loses nothing."""

import hashlib
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

from nearwood import KDTree
from tests.helpers.checked import Checked

VERSION_1 = Path(__file__).parent / "data" / "version1.nearwood"


def with_header_edited(old, new):
    """The version 1 file as another writer would have saved it, with a checksum that fits."""
    content = VERSION_1.read_bytes()[:-32]
    end = 16 + int.from_bytes(content[8:16], "little")
    assert old in content[16:end]
    header = content[16:end].replace(old, new)
    content = content[:8] + len(header).to_bytes(8, "little") + header + content[end:]
    return content + hashlib.sha256(content).digest()


@pytest.fixture
def load(tmp_path):
    def from_bytes(content):
        (tmp_path / "tree").write_bytes(content)
        return KDTree.load(tmp_path / "tree")

    return from_bytes


def test_a_version_1_file_loads():
    tree = KDTree.load(VERSION_1)
    assert (tree.metric, tree.split, tree.dtype) == ("manhattan", "cycle", np.float64)
    assert tree.ids.tolist() == [0, 2, 3]
    assert tree.points().tolist() == [[0, 0], [3, 4], [0.1, -2]]
    assert tree.nearest([3.0, 3.0]).ids.tolist() == [2]
    assert tree.insert([1.0, 1.0]) == 5


def test_a_version_3_file_loads():
    tree = KDTree.load(VERSION_1.with_name("version3.nearwood"))
    assert tree.ids.tolist() == [2**62, 7, -3]
    assert tree.points().tolist() == [[0, 0], [0.1, -2], [3, 4]]
    with pytest.raises(ValueError, match="pass ids="):
        tree.insert([1.0, 1.0])


def test_a_version_4_file_loads():
    tree = KDTree.load(VERSION_1.with_name("version4.nearwood"))
    assert (tree.missing, tree.groups.tolist()) == ("skip", ["north", "south", "south", "north"])
    np.testing.assert_array_equal(tree.points(), [[0, 0], [np.nan, np.nan], [3, 4], [0.1, -2]])
    assert tree.nearest([0.0, 0.0], groups="south").ids.tolist() == [2]


@pytest.mark.parametrize("labels", [["a"], ["a", 1], ["a", None], [["a", "b"]] * 2, 5])
def test_groups_that_do_not_fit_the_points_are_refused(labels):
    state = KDTree([[0], [1]], groups=["a", "b"]).__getstate__()
    state["fields"]["groups"] = labels
    with pytest.raises(ValueError, match="damaged"):
        KDTree.__new__(KDTree).__setstate__(state)


def test_every_truncation_and_every_altered_byte_is_refused(load):
    content = VERSION_1.read_bytes()
    for at in range(len(content)):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]:
            with pytest.raises(ValueError, match=r"damaged|not a nearwood file"):
                load(damaged)
    with pytest.raises(ValueError, match="damaged"):
        load(content + b"\0")


def test_a_newer_file_asks_for_an_upgrade(load):
    with pytest.raises(ValueError, match="newer"):
        load(with_header_edited(b'"version": 1', b'"version": 99'))


@pytest.mark.parametrize("value", [b"null", b"-1", b"1" + b"0" * 400, b"NaN", b'"x"', b"[[]]", b"{}"])
@pytest.mark.parametrize("field", ["p", "period", "split", "workers", "next_id"])
def test_any_setting_gives_a_tree_or_a_clear_error(load, field, value):
    fields = b'"fields": {"metric": "minkowski", "p": 1, "period": null, "split": "cycle", '
    fields += b'"algorithm": "auto", "workers": null, "next_id": 5, "%b": %b}' % (field.encode(), value)
    try:
        tree = load(with_header_edited(b'"arrays":', fields + b', "arrays":'))  # the last key wins
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert tree.ids.tolist() == [0, 2, 3]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_pipe_writes_into_it(tmp_path, load):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        KDTree([[1.0]]).save(tmp_path / "pipe")
        assert load(reader.read()).points().tolist() == [[1.0]]
    assert (tmp_path / "pipe").is_fifo()


def test_a_pickle_is_not_a_saved_tree(load):
    with pytest.raises(ValueError, match="not a nearwood file"):
        load(pickle.dumps(KDTree([[1.0]])))


@pytest.mark.parametrize("next_id", [2**31 - 50, 2**32 - 50, 2**50])
def test_ids_count_on_past_32_bits(load, rng, next_id):
    tree = load(with_header_edited(b'"next_id": 5', b'"next_id": %d' % next_id))
    index = Checked(lambda *_, **__: tree, tree.points(), "manhattan")
    index.oracle.ids, index.oracle.next_id = tree.ids, next_id
    ids = index.insert(rng.integers(4, size=(100, 2)).astype(float))
    index.remove([*ids[::3], 2])
    assert index.insert([1.0, 1.0]) == next_id + 100
    for index.tree in tree, pickle.loads(pickle.dumps(tree)):
        index.content()
        index.nearest()
        index.nearest([1.0, 1.0], allowed=ids[-2:-1])
        index.within([1.0, 1.0], 2)
        index.pairs_within(1)
        index.in_box([1, 1], [2, 2])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("no space left")

    KDTree([[1.0]]).save(tmp_path / "tree")
    larger = KDTree([[2.0], [3.0]])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(os, "fsync", disk_full)
        larger.save(tmp_path / "tree")
    assert os.listdir(tmp_path) == ["tree"]
    assert len(KDTree.load(tmp_path / "tree")) == 1
    larger.save(tmp_path / "tree")
    assert len(KDTree.load(tmp_path / "tree")) == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_tree_loads_from_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    tree = KDTree(np.arange(100_000.0).reshape(-1, 2))
    threading.Thread(target=tree.save, args=[tmp_path / "pipe"]).start()
    assert np.array_equal(KDTree.load(tmp_path / "pipe").points(), tree.points())


@pytest.mark.parametrize("index", [[0, 1, 2], [0, 2, 3], [1, 2, 3], list("abc")])
def test_a_frame_with_any_index_is_saved(index, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"x": [0.0, 1.0, 5.0]}, index)
    KDTree(frame).save(tmp_path / "tree")
    assert KDTree.load(tmp_path / "tree").nearest([0.0], allowed=frame["x"] > 0).ids.tolist() == [1]
