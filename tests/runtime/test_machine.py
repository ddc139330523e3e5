"""Limits on threads and memory, as containers, schedulers and other libraries set them."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

import nearwood.scipy
from nearwood._runtime import machine


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        machine._cpu_quota.cache_clear()

    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    yield write
    machine._cpu_quota.cache_clear()


V2_USE, V1_USE = "anon 700\nfile 250\nshmem 50", "cache 250\nrss 1\ntotal_rss 700\ntotal_shmem 50"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "1000", "memory.stat": V2_USE}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000", "job/memory.stat": V2_USE}),
        (
            "4:memory:/a:b\n0::/",
            {"memory/a:b/memory.limit_in_bytes": "1000", "memory/a:b/memory.stat": V1_USE},
        ),
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "1000", "memory/memory.stat": V1_USE}),
    ],
)
def test_what_is_left_of_a_memory_limit(control_groups, membership, files):
    control_groups(membership, files)
    assert machine.available_memory() == 250


@pytest.mark.parametrize(
    ("membership", "files", "workers"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "400000 100000"}, 3),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_cpu_quota(eight_cores, control_groups, membership, files, workers):
    control_groups(membership, files)
    assert machine.default_workers() == workers


def test_threadpool_limits(eight_cores, control_groups):
    with threadpool_limits(3):
        with threadpool_limits(1):
            assert machine.default_workers() == 1
        assert machine.default_workers() == 3
    with threadpool_limits(1, "blas"):
        assert machine.default_workers() == 8
    assert machine.default_workers() == 8


AROUND_A_CLUSTER = """
import os
os.sched_getaffinity = lambda _: range(8)
{before}
from distributed import Client

def workers():
    from nearwood._runtime import machine
    machine._cpu_quota = lambda: 8
    return machine.default_workers()

if __name__ == "__main__":
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        print(client.submit(workers).result())
    print(workers())
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "8"), ("os.environ['MKL_NUM_THREADS'] = '2'; import nearwood", "8")],
)
def test_a_dask_cluster_limits_its_workers_and_not_the_client(before, after, tmp_path, eight_cores):
    (tmp_path / "job.py").write_text(AROUND_A_CLUSTER.format(before=before))
    assert subprocess.check_output([sys.executable, tmp_path / "job.py"], text=True).split() == ["1", after]


def test_free_threaded_python_is_refused_on_import():
    program = "import sys; sys._is_gil_enabled = lambda: False; import nearwood"
    assert (
        "free-threaded"
        in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr.decode()
    )


def test_scipys_all_workers_follows_the_limit_at_each_call(eight_cores, control_groups):
    tree = nearwood.scipy.KDTree([[0.0]])
    with threadpool_limits(1):
        assert tree._view(2, -1).store.contents.settings.threads == 1
    assert tree._view(2, -1).store.contents.settings.threads == 8
