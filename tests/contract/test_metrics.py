"""Each metric, and the exact ranking of integers. Searches are spread over them to limit compiling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood._core.limits import MAX_DIMENSIONS
from nearwood._search.spaces import COUNT_BITS
from tests.helpers import generators
from tests.helpers.generators import GENERATORS, near_copies, near_tied_integers, queries_for, radii_for
from tests.helpers.oracle import EARTH_RADIUS_KM, OF_BITS

needs = pytest.mark.needs


def case(metric, search, k=None, dtype=np.float64, **options):
    capabilities = {metric, "ranges" if k is None else search, *options} - {"euclidean", "nearest", "p"}
    name = "-".join(map(str, [metric, *options.values(), search, k, np.dtype(dtype)]))
    return pytest.param({"metric": metric, **options}, search, k, dtype, marks=needs(*capabilities), id=name)


def run(rng, index, search, queries, k):
    getattr(index, search)(queries, radii_for(rng, index.oracle, queries) if k is None else k)


@pytest.mark.parametrize(
    ("options", "search", "k", "dtype"),
    [
        case("euclidean", "farthest", 20, np.float32),
        case("manhattan", "nearest", 1),
        case("manhattan", "farthest", 5, np.float32),
        case("manhattan", "within"),
        case("chebyshev", "nearest", 5),
        case("chebyshev", "count_within", dtype=np.float32),
        case("minkowski", "nearest", 1, p=1),
        case("minkowski", "nearest", 5, p=2),
        case("minkowski", "nearest", 5, p=np.inf),
        case("minkowski", "nearest", 5, p=3),
        case("minkowski", "count_within", p=4),
        case("minkowski", "nearest", 20, np.float32, p=1.5),
        case("minkowski", "farthest", 1, p=2.5),
        case("minkowski", "within", p=2.5),
        case("euclidean", "nearest", 5, period=1.0),
        case("euclidean", "nearest", 5, period=[0.7, np.inf, 4.0]),
        case("euclidean", "count_within", period=1.0),
        case("manhattan", "farthest", 20, period=[0.7, np.inf, 4.0]),
        case("chebyshev", "within", dtype=np.float32, period=3.0),
        case("minkowski", "nearest", 1, p=3, period=1.0),
    ],
)
def test_hostile_data(checked, rng, options, search, k, dtype):
    for name in "uniform", "clustered", "lattice", "decimal_lattice", "duplicates", "offset", "mixed_scales":
        points = GENERATORS[name](rng, 1200, 3).astype(dtype)
        run(rng, checked(points, **options), search, queries_for(rng, points, 20), k)


@needs("integers")
@pytest.mark.parametrize(
    ("options", "search", "k", "dtype"),
    [
        case("euclidean", "nearest", 1, np.int64),
        case("euclidean", "nearest", 20, np.int32),
        case("euclidean", "farthest", 20, np.int64),
        case("euclidean", "within", dtype=np.int64),
        case("euclidean", "count_within", dtype=np.int64),
    ],
)
def test_integers_whose_squares_float64_would_round(checked, rng, options, search, k, dtype):
    index = checked(near_tied_integers(rng, 1500, 2).astype(dtype), **options)
    queries = np.vstack([near_tied_integers(rng, 20, 2), rng.integers(-3, 4, (20, 2))])
    run(rng, index, search, queries, k)


@needs("integers", "manhattan")
def test_integers_whose_sums_float64_would_round(checked, rng):
    index = checked(near_tied_integers(rng, 500, 4, scale=2**53), "manhattan")
    index.nearest(rng.integers(-3, 4, (20, 4)), 1)


@needs("integers")
def test_exactness_is_decided_for_each_query(checked):
    index = checked([[2**31, 1], [2**31, 0]])
    assert index.nearest([[0, 0], [-(2**31), 0], [0, 0]]).ids.tolist() == [[1], [0], [1]]
    assert index.nearest([0.0, 0.0]).ids.tolist() == [0]


@needs("integers", "updates")
def test_exactness_follows_the_live_points(checked):
    index = checked([[2**31, 1], [2**31, 0]])
    far = index.insert([2**32, 0])
    assert index.nearest([0, 0]).ids.tolist() == [0]
    index.remove(far)
    assert index.nearest([0, 0]).ids.tolist() == [1]


def test_unsigned_gaps_do_not_wrap(build):
    distances, ids = build(np.array([[250], [5], [100]], np.uint8)).nearest(np.array([110], np.uint8), 3)
    assert ids.tolist() == [2, 1, 0]
    assert distances.tolist() == [10, 105, 140]


@pytest.mark.parametrize("scale", [1e-200, 1e-150, 1e-130, 1e140, 1e155, 1e200])
def test_extreme_scales_are_right_or_refused(build, scale):
    try:
        distances, ids = build(np.array([[3, 4], [0.6, 0.8]]) * scale).nearest([0.0, 0.0], 2)
    except ValueError as error:
        assert not 1e-140 < scale < 1e149
        assert "1e" in str(error)
    else:
        assert ids.tolist() == [1, 0]
        assert_allclose(distances, [scale, 5 * scale], rtol=1e-14)


@needs("minkowski")
@pytest.mark.parametrize("p", [3, 8, 2.5, 50, 1000])
@pytest.mark.parametrize("scale", [1e-130, 1e-50, 1e-9, 1, 1e9, 1e50, 1e140])
def test_powers_that_overflow_or_underflow_are_right_or_refused(build, p, scale):
    try:
        distances, ids = build(np.array([[3, 4], [0.6, 0.8]]) * scale, "minkowski", p=p).nearest([0, 0.0], 2)
    except ValueError as error:
        assert scale != 1
        assert "1e" in str(error)
    else:
        assert ids.tolist() == [1, 0]
        assert_allclose(distances, np.array([0.8, 4]) * scale * (1 + 0.75**p) ** (1 / p), rtol=1e-12)


@needs("cosine")
class TestCosine:
    @pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
    @pytest.mark.parametrize("d", [1, 3, 20])
    def test_nearest(self, checked, rng, d, dtype):
        points = (rng.integers(1, 9, (1000, d)) * rng.choice([-1, 1], (1000, d))).astype(dtype)
        index = checked(points, "cosine")
        index.nearest(np.vstack([points[:10], rng.standard_normal((10, d))]), 5)
        assert_array_equal(index.tree.points(), points)

    @needs("farthest", "ranges", "own_points")
    def test_the_other_searches(self, checked, has, rng):
        index, queries = checked(rng.standard_normal((300, 3)), "cosine"), rng.standard_normal((20, 3))
        index.farthest(queries, 5)
        index.nearest(k=2, max_distance=0.01)
        if "listings" in has:
            index.pairs_within(0.01)
        for radius in radii_for(rng, index.oracle, queries), 2.0:
            index.within(queries, radius)
            index.count_within(queries, radius)

    def test_parallel_and_opposite_vectors(self, build):
        distances, _ = build([[2.0, 4.0, 4.0], [-1.0, -2.0, -2.0]], "cosine").nearest([1.0, 2.0, 2.0], 2)
        assert distances[0] == 0
        assert 2 - 1e-14 <= distances[1] <= 2

    def test_length_does_not_matter(self, checked, rng):
        points = rng.standard_normal((200, 3)) * 10.0 ** rng.integers(-130, 130, (200, 1))
        checked(points, "cosine").nearest(points[:20], 3)

    def test_a_zero_vector_is_refused_by_row(self, build):
        vectors = np.ones((20, 2))
        vectors[13] = 0
        with pytest.raises(ValueError, match="row 13"):
            build(vectors, "cosine")
        with pytest.raises(ValueError, match="row 13"):
            build(vectors[:5], "cosine").nearest(vectors)


@needs("haversine")
class TestHaversine:
    def test_nearest(self, checked, rng):
        points = generators.places(rng, 2000)
        index = checked(points, "haversine")
        index.nearest(np.vstack([generators.places(rng, 40), points[:20] * (1 - 1e-8)]), 5)
        index.nearest(points[:20], 5, max_distance=300)
        assert_array_equal(index.tree.points(), points)

    @needs("farthest", "ranges")
    def test_the_other_searches(self, checked, rng):
        index, queries = checked(generators.places(rng, 600), "haversine"), generators.places(rng, 20)
        index.farthest(queries, 5)
        for radius in 0, 900, 19_000:
            index.within(queries, radius)
            index.count_within(queries, radius)
        assert (index.count_within(queries, 25_000) == 600).all()

    def test_neighbours_across_the_date_line(self, build):
        distances, ids = build([[0, 179.0], [0, -179.9]], "haversine").nearest([0, 179.9])
        assert ids.tolist() == [1]
        assert_allclose(distances, np.radians(0.2) * EARTH_RADIUS_KM, rtol=1e-9)

    def test_a_latitude_past_the_pole_suggests_swapped_columns(self, build):
        with pytest.raises(ValueError, match="swap"):
            build([[139.7, 35.7]], "haversine")
        with pytest.raises(ValueError, match="swap"):
            build([[35.7, 139.7]], "haversine").nearest([139.7, 35.7])

    def test_it_takes_two_columns(self, build):
        with pytest.raises(ValueError, match="haversine"):
            build(np.ones((4, 3)), "haversine")


@needs("period")
def test_a_point_on_the_far_edge_of_the_box_is_wrapped(build):
    for edge in -1e-17 % 1.0, -1e-17:
        tree = build([[edge], [0.5]], period=1.0)
        assert tree.nearest([0.05], 2).distances.tolist() == [0.05, 0.45]
        assert tree.points().tolist() == [[edge], [0.5]]


@needs("ranges")
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"metric": "haversine"}, marks=needs("haversine")),
        pytest.param({"metric": "minkowski", "p": 2.5}, marks=needs("minkowski")),
    ],
    ids=["haversine", "minkowski"],
)
def test_an_inexact_metric_keeps_to_the_distances_it_reports(build, rng, options):
    tree = build(generators.places(rng, 300), **options)
    for query in generators.places(rng, 10):
        distances, ids = tree.within(query, np.inf)[0]
        for radius in *distances[::37], *np.nextafter(distances[::37], 0):
            assert_array_equal(tree.within(query, radius).ids, ids[distances <= radius])


@needs("inner_product")
class TestInnerProduct:
    def test_the_largest_products_come_first(self, build):
        tree = build([[1.0, 0], [3, 1], [-2, 5], [0, 7], [3, -1]], "inner_product")
        products, ids = tree.nearest([2.0, 0], 6)
        assert ids[:5].tolist() == [1, 4, 0, 3, 2]
        assert products.tolist() == [6, 6, 2, 0, -4, -np.inf]
        assert tree.farthest([2.0, 0], 6).distances.tolist() == [-4, 0, 2, 6, 6, np.inf]

    @pytest.mark.parametrize("d", [1, 3, 40])
    def test_hostile_data(self, checked, rng, d):
        for name in (
            "clustered",
            "decimal_lattice",
            "duplicates",
            "offset",
            "mostly_zeros",
            "halving",
            "outliers",
        ):
            points = GENERATORS[name](rng, 700, d)
            queries = np.vstack([queries_for(rng, points, 6), rng.standard_normal((4, d)), np.zeros(d)])
            index = checked(points, "inner_product")
            index.nearest(queries, 5)
            index.farthest(queries, 40)
            index.nearest(queries[0], 5)
            least = radii_for(rng, index.oracle, queries, 700)
            index.within(queries, least)
            index.count_within(queries, least)
            index.nearest(queries, 5, max_distance=least[0])
            index.farthest(queries, 5, max_distance=least[1])

    @pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-122, 1, 1e59])
    def test_extreme_products(self, checked, rng, scale):
        points = rng.uniform(-1, 1, (300, 8)) * 10.0 ** rng.integers(-70, 60, (300, 1))
        for some in points, rng.uniform(-1, 1, (300, 8)) * 1e-59:
            index, queries = checked(some, "inner_product"), rng.uniform(-1, 1, (5, 8)) * scale
            index.nearest(queries, 160)
            for least in radii_for(rng, index.oracle, queries, 300), [0, 5e-324, -1e300, np.inf, -np.inf]:
                index.count_within(queries, least)

    @needs("own_points")
    def test_the_stored_points_as_queries(self, checked, rng):
        index = checked(rng.integers(-3, 4, (300, 3), np.int8), "inner_product", sample=40)
        index.nearest(k=5)
        for least in -2, 9:  # many a point's product with itself is below 9
            index.count_within(r=least)
            index.within(r=least)

    @needs("listings")
    def test_pairs_and_chunks(self, checked, rng):
        index = checked(rng.standard_normal((2100, 3)), "inner_product")
        pairs = index.pairs_within(6.0)
        chunks = index.tree.iter_within(min_product=6, max_hits=500)
        assert sum(len(hits.ids) for _, hits in chunks) == 2 * len(pairs) > 1000

    def test_a_least_product_is_checked(self, build):
        tree = build(np.eye(2), "inner_product")
        with pytest.raises(ValueError, match="min_product must be a number, not nan"):
            tree.nearest([1, 1], min_product=np.nan)
        with pytest.raises(TypeError, match="not both"):
            tree.within([1, 1], 1, min_product=1)
        with pytest.raises(ValueError, match="min_product goes with metric='inner_product'"):
            build(np.eye(2)).count_within([1, 1], min_product=1)

    @needs("updates", "saving", "allowed", "listings")
    def test_updates_and_saving(self, checked, rng, tmp_path):
        index = checked(rng.standard_normal((400, 24)), "inner_product")
        index.insert(1e3 * rng.standard_normal((50, 24)))
        index.remove(np.arange(0, 450, 4))
        for _ in range(2):
            index.content()
            index.nearest(rng.standard_normal((9, 24)), 5, allowed=index.tree.ids[::2])
            index.in_box(np.full(24, -2.0), np.full(24, 2.0))
            index.tree.save(tmp_path / "tree")
            index.tree = type(index.tree).load(tmp_path / "tree")

    @needs("listings")
    @pytest.mark.parametrize("queries", [np.ones(2), np.ones((2000, 2)), None])
    def test_a_radius_is_refused(self, build, queries):
        tree = build(np.eye(2), "inner_product")
        for search in tree.nearest, tree.farthest:
            with pytest.raises(ValueError, match="max_distance is a distance"):
                search(queries, max_distance=1.0)
        for search in tree.within, tree.count_within, tree.iter_within, lambda _, r: tree.pairs_within(r):
            for r in 1.0, -1.0, np.inf:
                with pytest.raises(ValueError, match="inner_product metric has none"):
                    search(queries, r)

    def test_what_it_cannot_rank_is_refused(self, build):
        for points, options in ([[1e61]], {}), ([[1e-61]], {}), ([[1.0]], {"period": 2}):
            with pytest.raises(ValueError, match=r"1e\+60|period"):
                build(points, "inner_product", **options)
        with pytest.raises(ValueError, match=r"1e\+60"):
            build([[1.0]], "inner_product").nearest([1e61])


@needs("bits")
class TestBits:
    @pytest.mark.parametrize(
        ("bits", "density"),
        [(1, 0.5), (13, 0.1), (32, 0.5), (33, 0.5), (256, 0.01), (2100, 0.5), (2100, 0.02)],
    )
    @pytest.mark.parametrize("metric", OF_BITS)
    def test_every_search(self, checked, rng, metric, bits, density):
        rows = near_copies(rng, 308, bits, density)
        rows[::50] = False
        rows = np.packbits(rows, axis=1) if "packed" in metric else rows
        index, queries = checked(rows[8:], metric), rows[:8]
        assert_array_equal(index.tree.points(), rows[8:])
        index.nearest(queries, 5)
        index.nearest(queries[0], 5, max_distance=bits // 8 if "hamming" in metric else 0.4)
        index.farthest(queries, 40)
        index.within(queries, radii_for(rng, index.oracle, queries))
        index.count_within(queries, radii_for(rng, index.oracle, queries, 300))

    def test_opposite_points_differ_in_every_bit(self, build):
        rows = np.repeat([[0], [255]], 5000, axis=1).astype(np.uint8)
        assert build(rows, "packed_hamming").nearest(rows, 2).distances.tolist() == [[0, 40_000]] * 2

    def test_jaccard_by_hand(self, build):
        tree = build([[0, 0, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]], "jaccard")
        distances, ids = tree.nearest([[1, 1, 0, 0], [0, 0, 0, 0]], 5)
        assert distances.tolist() == [[1 / 3, 2 / 4, 1 / 2, 1, 1], [0, 1, 1, 1, 1]]
        assert ids.tolist() == [[3, 1, 2, 0, 4], [0, 1, 2, 3, 4]]

    def test_the_closest_fractions_of_the_widest_rows_differ(self, build):
        bits = 8 * MAX_DIMENSIONS
        rows = np.ones((3, bits), bool)
        rows[0, -1] = rows[1, 0] = rows[1, -1] = rows[2, 0] = False
        query, *points = np.packbits(rows, axis=1)[[0, 2, 1]]
        distances, ids = build(np.array([*points, query | 1]), "packed_jaccard").nearest(query, 3)
        assert distances.tolist() == [1 / bits, 1 / (bits - 1), 2 / bits]
        assert ids.tolist() == [2, 1, 0]
        assert bits < 2**COUNT_BITS

    @needs("own_points", "allowed")
    def test_many_sparse_fingerprints(self, checked, rng):
        """Enough to fill the scan's lists, so that it refines them."""
        rows = near_copies(rng, 4000, 512, 0.02)
        index = checked(rows, "jaccard", sample=6)
        index.nearest(k=3)
        index.nearest(rows[:9], 10, allowed=rng.random(4000) < 0.7)
        index.farthest(rows[:9], 10, max_distance=0.9)

    @needs("listings", "own_points")
    @pytest.mark.parametrize(("metric", "r"), [("hamming", 2), ("jaccard", 0.1)])
    def test_pairs_and_boxes(self, checked, rng, metric, r):
        index = checked(near_copies(rng, 1100, 40), metric, sample=20)
        index.pairs_within(r)
        index.nearest(k=5)
        index.in_box(np.arange(40) < 2, np.ones(40))

    @needs("updates", "saving", "allowed")
    @pytest.mark.parametrize("metric", ["packed_hamming", "packed_jaccard"])
    def test_updates_and_saving(self, checked, rng, tmp_path, metric):
        rows = np.packbits(near_copies(rng, 500, 200), axis=1)
        index = checked(np.zeros((300, 25), np.uint8), metric)
        for some in rows[0], rows[1:20], rows[20:].astype(np.float64):
            index.insert(some)
        index.remove(np.arange(0, 800, 4))
        for _ in range(2):
            index.content()
            index.nearest(rows[:9], 5, allowed=index.tree.ids[::2])
            index.tree.save(tmp_path / "tree")
            index.tree = type(index.tree).load(tmp_path / "tree")

    def test_points_are_stored_as_bits(self, build, rng):
        assert build(rng.random((2000, 1024)) < 0.5, "hamming").nbytes < 2000 * 1024 * 0.7

    @pytest.mark.parametrize(
        ("metric", "value", "advice"),
        [("hamming", 2, "packed_hamming"), ("hamming", 0.5, "booleans"), ("hamming", -1, "booleans"),
         ("packed_hamming", 256, "no byte"), ("packed_hamming", -1, "np.uint8"),
         ("packed_hamming", 1.5, "no byte"), ("jaccard", 2, "packed_jaccard"),
         ("packed_jaccard", 256, "no byte")],
    )  # fmt: skip
    def test_other_values_are_refused_by_row(self, build, metric, value, advice):
        rows = np.array([[0, 1]] * 13 + [[1, value]])
        with pytest.raises(ValueError, match=f"row 13 .*{advice}"):
            build(rows, metric)
        with pytest.raises(ValueError, match=f"row 13 .*{advice}"):
            build(rows[:5], metric).nearest(rows)
