"""Groups and skipped rows: a query finds what brute force finds among the points of its own group."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import MISSING, KDTree
from tests.helpers import generators
from tests.helpers.grouped import CheckedGroups
from tests.helpers.oracle import OF_BITS
from tests.helpers.private import as_if_large, engine_of, only_the_relay

pytestmark = pytest.mark.needs("groups")

METRICS = {
    "euclidean": {},
    "integers": {"metric": "euclidean"},
    "periodic": {"metric": "euclidean", "period": 1.0},
    "minkowski": {"p": 2.5},
    **{name: {} for name in ["manhattan", "chebyshev", "cosine", "haversine", "inner_product"]},
    **{name: {} for name in ["hamming", "jaccard"]},
}


def points_for(rng, name, count, axes=3):
    if name == "haversine":
        return generators.places(rng, count)
    if name == "integers":
        return rng.integers(-(2**30), 2**30, (count, axes))
    return 1.0 * (rng.random((count, 40)) < 0.5) if name in OF_BITS else rng.random((count, axes))


def with_gaps(rng, points, share=0.15):
    rows = np.flatnonzero(rng.random(len(points)) < share * (points.dtype.kind == "f"))
    if len(rows):
        points[rows, rng.integers(points.shape[1], size=len(rows))] = np.nan
    return points


def uneven_groups(rng, count):
    """One has most of the points, some fill several leaves, and some have a single point."""
    return (rng.random(count) ** 6 * 12).astype(int) * 7 - 3


@pytest.mark.parametrize("name", METRICS)
def test_every_search_stays_within_a_group(build, name):
    rng, options = np.random.default_rng(0), {"metric": name} | METRICS[name]
    points, queries = (with_gaps(rng, points_for(rng, name, count)) for count in (900, 250))
    index = CheckedGroups(build, points, groups=uneven_groups(rng, 900), missing="skip", **options)
    index.content()
    index.sample, asked = 30, np.where(rng.random(250) < 0.1, 1000, uneven_groups(rng, 250))
    for batch, groups in (None, None), (queries, asked), (queries[:5], asked[:5]), (queries[0], 4):
        for allowed in None, rng.random(900) < 0.5, rng.permutation(900)[:20]:
            r = index.ask("nearest", batch, 40, groups=groups, allowed=allowed).distances
            index.ask("nearest", batch, 1, groups=groups, allowed=allowed)
            index.ask("farthest", batch, 3, groups=groups, allowed=allowed)
            r = float(np.median(np.append(r[np.isfinite(r)], 0)))
            index.ask("within", batch, r, groups=groups, allowed=allowed)
            index.ask("count_within", batch, r, groups=groups, allowed=allowed)
    corners = queries[:20], queries[20:40]
    index.in_box(np.minimum(*corners), np.maximum(*corners), asked[:20])


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("levels", [4, 1000])
def test_whole_jobs_stay_within_a_group(build, grouped, levels):
    """With few levels, every group has piles at the same places, also where skipped rows are kept."""
    rng = np.random.default_rng(1)
    points, queries = (with_gaps(rng, rng.integers(levels, size=(n, 2)) / levels, 0.3) for n in (300, 40))
    groups, asked = (rng.choice(list("abc"), 300), rng.choice(list("abcd"), 40)) if grouped else (None, None)
    index = CheckedGroups(build, points, groups=groups, missing="skip")
    for r, min_points in (0.08, 1), (0.25, 9):
        index.whole_jobs(r, min_points)
    for kernel in "gaussian", "tophat":
        index.density(queries, 0.3, kernel, asked)
        index.density(None, 0.3, kernel)


def test_pairs_and_equal_queries_in_large_batches(build):
    rng = np.random.default_rng(2)
    points, groups = with_gaps(rng, rng.random((3000, 2))), rng.integers(5, size=3000)
    index = CheckedGroups(build, points, groups=groups, missing="skip")
    index.sample = 50
    index.ask("nearest", np.zeros((3000, 2)), 2, groups=groups)
    near = (np.abs(points[:, None] - points) ** 2).sum(axis=2) ** 0.5 <= 0.03
    assert_array_equal(
        index.tree.pairs_within(0.03), np.argwhere(np.triu(near & (groups[:, None] == groups), 1))
    )


@pytest.mark.parametrize(("metric", "axes"), [("euclidean", 2), ("cosine", 24)])
def test_updates_add_move_and_end_groups(build, metric, axes):
    rng = np.random.default_rng(3)

    def points(count):
        return with_gaps(rng, rng.random((count, axes)) + 0.1)

    index = CheckedGroups(build, points(1500), metric, groups=uneven_groups(rng, 1500), missing="skip")
    index.sample = 15
    for turn in range(25):
        index.insert(points(size := rng.choice([1, 20, 150])), groups=100 + turn)
        index.insert(points(size), groups=uneven_groups(rng, size))
        index.upsert(points(size), rng.permutation(index.oracle.ids)[:size], uneven_groups(rng, size))
        index.remove(index.tree.ids[index.tree.groups == 97 + turn])
        for step in range(2):
            index.ask("nearest", None, 3)
            for group in 4, 11, 97 + turn, 100 + turn:
                index.ask("nearest", points(2), 5, groups=group)
            index.remove(rng.permutation(index.oracle.ids)[: size * step])
        index.content()
    index.upsert(points(4), [-1, index.oracle.ids[5], -2, index.oracle.ids[0]], [1, 2, 3, 4])
    index.content()


def test_labels_of_groups_that_have_ended_are_forgotten(build):
    tree = build(np.empty((0, 2)), groups=[])
    for step in range(300):
        tree.insert(np.full((8, 2), step), groups=f"step {step}")
        tree.remove(tree.ids[:-16])
    assert len(tree._store.contents.settings.groups) < 100
    assert tree.__getstate__()["fields"]["groups"] == ["step 298", "step 299"]
    assert tree.nearest([0, 0], groups="step 3").ids == MISSING


def test_groups_of_bytes_with_copies(build):
    rng = np.random.default_rng(4)
    points = rng.integers(256, size=(6, 32), dtype=np.uint8)[rng.integers(6, size=900)]
    with as_if_large():
        index = CheckedGroups(build, points, groups=rng.integers(3, size=900))
        index.sample = 30
        index.ask("nearest", None, 4)
        index.ask("nearest", points[:9], 4, groups=1, allowed=rng.random(900) < 0.6)


def test_a_call_in_one_group_is_relayed(build):
    rng = np.random.default_rng(5)
    index = CheckedGroups(build, rng.random((400, 3)), groups=rng.choice(["a", "b", "c"], 400))
    index.ask("nearest", None, 1)
    with only_the_relay():
        for group in "abc":
            index.ask("nearest", rng.random(3), 5, groups=group)
            index.ask("farthest", rng.random(3), 5, groups=np.str_(group))
            index.ask("within", rng.random((2, 3)), 0.3, groups=group)


def test_auto_changes_engine_by_the_size_of_a_group(engine):
    if engine == "auto":
        rng = np.random.default_rng(6)
        points = rng.normal(size=(6000, 20))
        for size, expected in (50, "tree"), (2000, "scan"):
            index = CheckedGroups(KDTree, points, groups=np.arange(6000) // size)
            index.sample = 20
            index.insert(points[:3], groups=0)
            index.ask("nearest", None, 5)
            assert engine_of(index.tree) == expected


@pytest.mark.parametrize("groups", [None, [5, -2, 5, 2**62], ["é", "", "é", "1"]])
def test_groups_and_gaps_are_saved(build, groups, tmp_path):
    points = np.array([[0, 1], [np.nan, 2], [3, 3], [4, 4]], np.float32)
    index = CheckedGroups(build, points, groups=groups, missing="skip")
    index.tree.save(tmp_path / "tree")
    for loaded in KDTree.load(tmp_path / "tree"), pickle.loads(pickle.dumps(index.tree)):
        index.tree = loaded
        assert (index.tree.missing, index.tree.dtype) == ("skip", np.float32)
        assert (index.tree.groups is None) == (groups is None)
        index.content()
        index.ask("nearest", None, 3)


def test_points_of_any_shape_are_taken_row_by_row(build):
    clouds = np.random.default_rng(7).random((4, 4, 3))
    clouds[1, 2] = np.nan
    tree = build(clouds, groups=np.arange(4)[:, None], ids=np.arange(16).reshape(4, 4) + 10, missing="skip")
    assert_array_equal(tree.points(), clouds.reshape(-1, 3))
    assert_array_equal(tree.groups, np.arange(16) // 4)
    found = tree.nearest(clouds, groups=np.arange(4)[:, None]).ids[..., 0]
    assert_array_equal(found, np.where(np.isnan(clouds[..., 0]), MISSING, tree.ids.reshape(4, 4)))
    with pytest.raises(ValueError, match=r"as shape \(4, 4\), not \(4,\)"):  # it could mean either axis
        build(clouds, groups=np.arange(4), missing="skip")


def test_inserts_take_any_shape(build):
    tree = build(np.empty((0, 3)), groups=[])
    assert tree.insert(np.ones((2, 2, 3)), groups=[["a"], ["b"]]).tolist() == [[0, 1], [2, 3]]
    tree.upsert(np.ones((1, 2, 3)), [[1, 2]], groups="c")
    assert tree.groups.tolist() == list("accb")


def test_compiled_code_refuses_groups(build):
    pytest.importorskip("numba", reason="needs the extra `numba`")
    from nearwood import numba as compiled

    for options in {"groups": 1}, {"missing": "skip"}:
        with pytest.raises(ValueError, match="no tree with groups"):
            compiled.handle(build([[0.0]], **options))


def test_a_gap_widens_a_tree_of_integers(build):
    tree = build([[1, 2]], missing="skip")
    tree.insert([np.nan, 1])
    assert_array_equal(tree.points(), [[1, 2], [np.nan, np.nan]])
    assert 1 in tree and tree.count_within([0, 0], 9) == 1


def test_series_of_groups_are_matched_by_index(build):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [0.0, 1, 2], "g": pd.Categorical(["a", "b", "c"])}, index=[7, 8, 9])
    points, backward = frame[["x"]], frame.g[::-1]
    tree = build(points, groups=backward)
    assert tree.nearest(points, groups=backward).ids.ravel().tolist() == [0, 1, 2]
    tree.insert(points, groups=backward)
    tree.upsert(points, [0, 1, 2], groups=backward)
    assert tree.groups.tolist() == list("abcabc")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda build, tree: tree.nearest(np.zeros(1)), ValueError, "pass groups="),
        (lambda build, tree: tree.in_box(np.zeros(1), np.ones(1)), ValueError, "pass groups="),
        (lambda build, tree: tree.insert([0.0]), ValueError, "pass groups="),
        (lambda build, tree: tree.upsert([0.0], 0), ValueError, "pass groups="),
        (lambda build, tree: tree.nearest(groups=1), ValueError, "its own group"),
        (lambda build, tree: tree.nearest(np.zeros(1), groups="1"), TypeError, "all integers .* or all text"),
        (lambda build, tree: tree.nearest(np.zeros(1), groups=1.0), TypeError, "all integers"),
        (lambda build, tree: tree.nearest([[0.0]], groups=[1, 2]), ValueError, "one for each of the queries"),
        (lambda build, tree: tree.nearest([np.nan], groups=1), ValueError, "must be finite"),
        (lambda build, tree: tree.spanning_tree(2), ValueError, "a group has only 1"),
        (lambda build, tree: build([[0.0]]).nearest(np.zeros(1), groups=1), ValueError, "has no groups"),
        (lambda build, tree: build([[0.0]]).insert([1.0], groups=1), ValueError, "has no groups"),
        (lambda build, tree: build([[0], [1]], groups=[1, "1"]), TypeError, "entry 1 of groups"),
        (lambda build, tree: build([[0], [1]], groups=[1, 1.5]), TypeError, "entry 1 of groups"),
        (
            lambda build, tree: build([[0], [1]], groups=["a", None]),
            ValueError,
            "entry 1 of groups is missing",
        ),
        (
            lambda build, tree: build([[0], [1]], groups=np.array([1, np.nan])),
            ValueError,
            "entry 1 .* missing",
        ),
        (lambda build, tree: build([[0]], groups=np.array([0], "M8[ns]")), TypeError, "astype"),
        (lambda build, tree: build([[np.nan]], groups=1), ValueError, "must be finite"),
        (lambda build, tree: build([[np.nan], [np.inf]], missing="skip"), ValueError, "row 1, .* is inf"),
        (lambda build, tree: build([[np.nan], [1e-200]], missing="skip"), ValueError, "rescale"),
        (lambda build, tree: build([[0]], missing="drop"), ValueError, "'raise', 'skip'"),
    ],
)
def test_mistakes_are_named(build, call, error, message):
    tree = build([[0.0], [1.0]], groups=[1, 2])
    with pytest.raises(error, match=message):
        call(build, tree)
    assert tree.groups.tolist() == [1, 2]
