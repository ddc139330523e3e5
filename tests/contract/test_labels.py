"""A series is matched by its index, and a mistaken call is told its cure."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

needs = pytest.mark.needs

TABLE = pd.DataFrame(
    {"x": np.arange(6.0), "y": 0.0, "id": [50, 10, 40, 20, 60, 30], "r": [0, 1, 2, 0, 1, 5.0]}
)
TABLE["open"] = [True, True, False, False, False, True]
AXES, MIXED = ["x", "y"], [3, 0, 5, 1, 4, 2]
BY_ID, BY_NAME = TABLE.set_index("id"), TABLE.set_axis(list("abcdef"))
COUNTS = [1, 3, 5, 1, 3, 6]


def allowed_places(tree, mask):
    return sorted(tree.points(tree.within([0, 0], 9, allowed=mask).ids)[:, 0].tolist())


@needs("allowed", "ranges")
@pytest.mark.parametrize("table", [TABLE, TABLE.iloc[MIXED], BY_ID, BY_NAME], ids=list("abcd"))
def test_a_mask_from_the_table_of_the_points_marks_their_rows(build, table):
    tree = build(table[AXES])
    assert allowed_places(tree, table.open) == allowed_places(tree, table.open[::-1]) == [0, 1, 5]


@needs("allowed", "saving")
@pytest.mark.parametrize("table", [TABLE.iloc[MIXED], BY_NAME], ids=["shuffled", "named"])
def test_a_saved_tree_takes_a_mask_from_its_table_only_in_the_same_order(build, table, tmp_path):
    (tree := build(table[AXES])).save(tmp_path / "tree")
    tree = pickle.loads(pickle.dumps(tree.load(tmp_path / "tree")))
    assert allowed_places(tree, table.open) == [0, 1, 5]
    with pytest.raises(ValueError, match="to go by position"):
        allowed_places(tree, table.open[::-1])


@needs("allowed", "updates")
@pytest.mark.parametrize("table", [TABLE.iloc[MIXED], BY_NAME], ids=["shuffled", "named"])
def test_a_table_that_came_in_parts_gives_a_mask_only_in_the_same_order(build, table):
    (tree := build(table[AXES][:4])).insert(table[AXES][4:])
    assert allowed_places(tree, table.open) == [0, 1, 5]
    with pytest.raises(ValueError, match="to go by position"):
        allowed_places(tree, table.open[::-1])


@needs("allowed", "saving", "own_ids")
def test_a_saved_tree_does_not_take_the_row_numbers_of_its_table_for_ids(build):
    table = TABLE.assign(id=MIXED)
    tree = pickle.loads(pickle.dumps(build(table[AXES], ids=table.id)))
    assert allowed_places(tree, table.set_index("id").open[::-1]) == [0, 1, 5]
    with pytest.raises(ValueError, match="to go by position"):
        allowed_places(tree, table.open[::-1])


@needs("allowed", "own_ids")
def test_a_mask_that_is_indexed_by_the_ids_as_text_is_refused(build):
    with pytest.raises(ValueError, match="to go by position"):
        allowed_places(build(TABLE[AXES], ids=TABLE.id), BY_ID.open.rename(index=str).sort_index())


@needs("allowed", "own_ids", "updates")
@pytest.mark.parametrize("points", [TABLE[AXES], TABLE[AXES].to_numpy()], ids=["frame", "array"])
def test_a_mask_that_is_indexed_by_id_is_matched_to_the_ids(build, points):
    tree = build(points, ids=TABLE.id)
    for mask in TABLE.open, BY_ID.open, BY_ID.open.sort_index(), BY_ID.open.rename_axis(None)[::-1]:
        assert allowed_places(tree, mask) == [0, 1, 5]
    tree.remove(10)
    assert allowed_places(tree, BY_ID.open.sort_index()) == [0, 5]
    tree.insert([7, 0], 70)
    with pytest.raises(ValueError, match=r"allowed\.loc\[tree\.ids\]"):
        allowed_places(tree, BY_ID.open)


@needs("allowed", "own_ids")
@pytest.mark.parametrize(
    ("points", "ids", "mask"),
    [
        (TABLE[AXES].to_numpy(), None, TABLE.open.iloc[MIXED]),
        (TABLE[AXES].iloc[MIXED], None, TABLE.open),
        (TABLE[AXES].iloc[1:], None, TABLE.open),
        (TABLE[AXES].to_numpy()[1:], None, TABLE.open),
        (TABLE[AXES], MIXED, TABLE.open),
        (TABLE[AXES].to_numpy(), MIXED, TABLE.open),
        (TABLE[AXES], TABLE.id, TABLE.open.iloc[MIXED]),
    ],
)
def test_a_mask_that_can_be_read_in_two_ways_is_refused(build, points, ids, mask):
    with pytest.raises(ValueError, match="to go by position"):
        allowed_places(build(points, ids=ids), mask)


@needs("allowed")
@pytest.mark.parametrize(
    "allowed", [[[0, 1], [2, 3]], [[0], [2]], np.ones((2, 6), bool), pd.Series([[0], [2]])]
)
def test_each_query_cannot_have_its_own_allowed_points(build, allowed):
    with pytest.raises(ValueError, match="one set of points for all queries"):
        build(TABLE[AXES]).nearest(np.ones((2, 2)), allowed=allowed)


@needs("ranges", "own_points")
def test_radii_are_matched_to_their_queries(build):
    tree, radii = build(BY_NAME[AXES]), BY_NAME.r.iloc[MIXED]
    assert tree.count_within(BY_NAME[AXES], radii).tolist() == COUNTS
    assert (tree.count_within(r=radii) + 1).tolist() == COUNTS
    assert tree.nearest(BY_NAME[AXES], 6, max_distance=radii).found.sum(axis=1).tolist() == COUNTS
    assert tree.count_within(TABLE[AXES], BY_NAME.r).tolist() == COUNTS
    with pytest.raises(ValueError, match=r"r\.loc\[queries\.index\]"):
        tree.count_within(TABLE[AXES], TABLE.r.iloc[MIXED])


@needs("own_ids")
def test_ids_are_matched_to_their_points(build, has):
    tree = build(BY_NAME[AXES], ids=BY_NAME.id.iloc[MIXED])
    assert_array_equal(tree.ids, TABLE.id)
    if "updates" in has:
        tree.upsert(BY_NAME[AXES] + 1, BY_NAME.id.iloc[MIXED])
        assert_array_equal(tree.points(), TABLE[AXES] + 1)
    with pytest.raises(ValueError, match="ids has an index"):
        build(BY_NAME[AXES][:4], ids=BY_NAME.id[2:])


@needs("listings")
def test_the_corners_of_boxes_are_matched_to_each_other(build):
    tree, corners = build(TABLE[AXES].to_numpy()), BY_NAME[AXES]
    assert np.ravel(tree.in_box(corners, corners.iloc[MIXED, ::-1])).tolist() == list(range(6))
    assert tree.in_box(corners.iloc[2], corners.iloc[4, ::-1]).tolist() == [2, 3, 4]


def test_in_tells_whether_an_id_is_stored(build, has):
    tree = build(TABLE[AXES])
    assert [id_ in tree for id_ in (0, np.uint8(5), 6, -1, 2**70)] == [True, True, False, False, False]
    for other in [0.0, 0.0], "a", True, np.arange(2):
        with pytest.raises(TypeError, match="one integer id"):
            assert other in tree
    if "own_ids" in has:
        tree = build(TABLE[AXES], ids=TABLE.id)
        assert 10 in tree and 1 not in tree
    if "updates" in has:
        tree.remove(10)
        assert 10 not in tree and 20 in tree


@needs("ranges")
def test_a_mistaken_call_is_told_its_cure(build, has):
    tree, points = build(TABLE[AXES]), TABLE[AXES].to_numpy()
    for call, cure in (
        (lambda: tree.within(0.1), r"within\(r=0.1\)"),
        (lambda: tree.nearest(5), r"nearest\(k=5\)"),
        (lambda: tree.nearest(points, k=np.arange(1, 7)), "ask for the largest"),
        (lambda: tree.nearest(points.T), "transpose"),
        *[(lambda: build(np.ones((10, 10, 3))), r"reshape\(-1, 3\)")] * ("any_shape" not in has),
    ):
        with pytest.raises((ValueError, TypeError), match=cure):
            call()


def test_an_empty_frame_of_vectors_is_no_queries(build):
    for empty in pd.DataFrame({"vector": [np.ones(2)]})[:0], pd.DataFrame():
        assert build(TABLE[AXES]).nearest(empty, 3).ids.shape == (0, 3)
