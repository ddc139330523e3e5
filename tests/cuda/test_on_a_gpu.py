"""What only a device shows: full-size inputs, tensor cores, other libraries' arrays, streams and memory."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearwood
from nearwood.cli.running import run
from tests.helpers import generators
from tests.helpers.generators import GENERATORS, queries_for, radii_for

pytestmark = pytest.mark.gpu


@pytest.fixture
def cp():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_million_answers_are_those_of_the_cpu(tree_class, rng, metric):
    points, queries = generators.clustered(rng, 2_000_000, 3).astype(np.float32).reshape(2, -1, 3)
    assert_array_equal(
        tree_class(points, metric).nearest(queries, 10), nearwood.KDTree(points, metric).nearest(queries, 10)
    )


@pytest.mark.parametrize("name", GENERATORS)
def test_the_filter_on_hostile_data(checked, rng, monkeypatch, name):
    monkeypatch.setattr("nearwood.cuda._index.Index._prunes", lambda *_: False)
    for d, k in (9, 1), (70, 12):
        points = GENERATORS[name](rng, 9000, d)
        index, queries = checked(points, sample=30), queries_for(rng, points, 600)
        index.nearest(queries, k)
        index.farthest(queries, k)
        radii = radii_for(rng, index.oracle, queries[:20])
        index.within(queries[:20], radii)
        index.count_within(queries[:20], radii)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_high_dimensions(checked, rng, metric):
    points, queries = rng.standard_normal((2, 40_000, 100), np.float32)
    index = checked(points, metric, sample=10)
    index.nearest(queries[:20_000], 10)
    index.nearest(queries[:3], 300)
    index.nearest(k=2, allowed=rng.random(40_000) < 0.5)
    index.farthest(queries[:500], 5, max_distance=index.tree.farthest(queries[0], 30).distances[-1])
    assert (index.tree._contents.index._filter is None) == (metric == "manhattan")


def test_long_rows(checked, rng):
    index, queries = checked(rng.random((300_000, 2)), sample=3), rng.random((5000, 2))
    index.nearest(queries, 200)
    index.farthest(queries[:2], 300_001)
    index.within(queries, np.append(np.full(4999, 0.001), np.inf))


def test_cupy_arrays_stay_on_the_device(tree_class, cp, rng):
    points = rng.random((5000, 3))
    tree, host = tree_class(cp.asarray(points, order="F")), tree_class(points)
    queries, mask = cp.asarray(points)[::-2], cp.arange(5000) % 3 == 0
    found = (
        *tree.nearest(queries, 3, allowed=mask),
        tree.count_within(r=cp.full(5000, 0.1)),
        tree.within(queries, 0.1).ids,
    )
    expected = (
        *host.nearest(points[::-2], 3, allowed=mask.get()),
        host.count_within(r=0.1),
        host.within(points[::-2], 0.1).ids,
    )
    for array, right in zip(found, expected, strict=True):
        assert_array_equal(array.get(), right, strict=True)
    assert isinstance(tree.nearest(points).ids, np.ndarray)
    assert_array_equal(pickle.loads(pickle.dumps(tree)).points(cp.arange(9)).get(), points[:9])
    with pytest.raises(TypeError, match="real numbers"):
        tree.nearest(queries.astype(complex))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64", "bool"])
def test_tensors_stay_on_the_device(tree_class, torch, rng, dtype):
    points = torch.tensor(rng.integers(50, size=(5000, 3)), device="cuda").to(getattr(torch, dtype))
    expected = nearwood.KDTree(points.double().cpu()).nearest(points[:99].double().cpu(), 4)
    tree = tree_class(points.requires_grad_(points.is_floating_point()))
    found = tree.nearest(points[:99], 4, allowed=tree.ids)
    assert found.distances.is_cuda and found.found.all()
    assert_array_equal([part.cpu().numpy() for part in found], expected)
    assert tree.within(points[0], 0)[0].ids[0] == 0 < tree.count_within(points[0], 0)
    assert tree.nearest(points[:0]).ids.shape == (0, 1)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_work_waits_for_the_callers_stream(tree_class, cp, torch, library):
    values = torch.arange(5000.0, device="cuda")[:, None]
    points, queries = torch.zeros_like(values), torch.zeros_like(values)
    given = [array if library == "torch" else cp.from_dlpack(array) for array in (points, queries)]
    tree_class(given[0]).nearest(given[1])  # so that compiling does not hide a race
    stream = torch.cuda.Stream()
    with (
        torch.cuda.stream(stream),
        cp.cuda.Stream.from_external(stream) if library == "cupy" else cp.cuda.Stream.null,
    ):
        torch.cuda._sleep(10**8)
        points.copy_(values)
        tree = tree_class(given[0])
        torch.cuda._sleep(10**8)
        queries.copy_(values)
        assert tree.nearest(given[1]).ids[:, 0].tolist() == list(range(5000))


def test_radii_of_another_library_wait_for_their_own_stream(tree_class, cp, torch):
    points = torch.arange(100.0, device="cuda")[:, None]
    tree, radii, stream = tree_class(points), cp.zeros(100), torch.cuda.Stream()
    tree.count_within(points, radii)  # so that compiling does not hide a race
    radii.fill(0)
    with cp.cuda.Stream.from_external(stream):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)
        radii.fill(1000)
        assert tree.count_within(points, radii).tolist() == [100] * 100


def test_threads_share_a_tree(tree_class, rng):
    tree, batches = tree_class(rng.random((20_000, 20))), list(rng.random((16, 300, 20)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda queries: tree.nearest(queries, 5), batches))
    assert_array_equal(np.hstack(results), tree.nearest(np.vstack(batches), 5))


def test_results_that_the_device_cannot_hold_are_refused(tree_class, cp):
    points = cp.linspace(0, 1, 1_000_000)[:, None]
    tree = tree_class(points)
    assert tree.count_within(points, 2).sum() == 10**12
    with pytest.raises(ValueError, match=r"GPU.*16,000\.0 GB.*count_within"):
        tree.within(points, 2)
    for k in 10**6, 10**30:
        with pytest.raises(ValueError, match="lower k"):
            tree.nearest(points, k)


def test_host_results_may_exceed_the_devices_memory(checked, cp, rng):
    index, pool = checked(rng.random((1000, 2)), sample=20), cp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 400 * 10**6)
    try:
        index.nearest(rng.random((1_000_000, 2)), 32)
    finally:
        pool.set_limit(0)


@pytest.mark.parametrize(
    "name",
    ["KNeighborsClassifier", "RadiusNeighborsRegressor", "KNeighborsClassifierCV", "KNeighborsRegressorCV"],
)
def test_the_estimators_predict_as_on_the_cpu(rng, name):
    X = rng.random((400, 3))
    y = (3 * X[:, 0] + rng.random(400)).astype(int)
    cpu, gpu = (getattr(nearwood.sklearn, name)(device=device).fit(X, y) for device in ("cpu", "cuda"))
    assert_array_equal(pickle.loads(pickle.dumps(gpu)).predict(X + 0.01), cpu.predict(X + 0.01))


@pytest.mark.parametrize("options", [["-k", "3"], ["--within", "0.1"], ["--farthest", "--within", "0.2"]])
def test_the_command_line_lists_as_on_the_cpu(rng, tmp_path, options):
    np.savetxt(tmp_path / "points.csv", rng.random((200, 2)), delimiter=",")
    for device in "cpu", "cuda":
        files = [str(tmp_path / "points.csv"), "--output", str(tmp_path / f"{device}.csv")]
        assert run(["neighbors", *files, *options, "--device", device]) == 0
    assert (tmp_path / "cuda.csv").read_text() == (tmp_path / "cpu.csv").read_text()


def test_a_missing_device_says_what_is_needed():
    command = [sys.executable, "-c", "import nearwood.cuda; nearwood.cuda.KDTree([[0.0]])"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "needs an NVIDIA GPU" in subprocess.run(command, env=hidden, capture_output=True, text=True).stderr
