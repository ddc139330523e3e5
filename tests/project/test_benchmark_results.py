"""The benchmarks' stored results stay truthful when only some are measured again."""

from types import SimpleNamespace

from benchmarks import results
from benchmarks.registry import DELAY


def group_of(*names):
    return SimpleNamespace(name="sweep", workloads=[SimpleNamespace(name=f"sweep/{name}") for name in names])


def test_another_seeds_results_stay_until_the_group_is_complete(tmp_path):
    group, path = group_of("a", "b"), tmp_path / "results.json"
    results.save(results.merged({"sweep/old": 1, "gone/x": 2}, group, "sweep/b", 3), [group], path)
    assert results.load(path) == {"sweep/b": 3, "sweep/old": 1}
    assert results.merged(results.load(path), group, "sweep/a", 4) == {"sweep/a": 4, "sweep/b": 3}


def test_a_delay_counts_as_a_lost_race():
    row = {"value": 30, "seconds": 4e-5, "peers": {"SciPy": [1e-5, ""]}, "target": {"unit": DELAY}}
    assert results.speed_up(row) == 0.25


def test_rounding_never_hides_a_loss():
    assert [results.times(x) for x in (0.9996, 0.334, 1, 9.99, 206)] == [
        "0.9996x",
        "0.33x",
        "1.0x",
        "10x",
        "210x",
    ]


def test_every_stored_result_names_its_commit_and_machine():
    assert [name for name, row in results.load().items() if not (row["commit"] and row["machine"])] == []
