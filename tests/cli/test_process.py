"""What only a real process shows: imports, signals, pipes, terminals and a full disk."""

import os
import signal
import subprocess
import sys
import time

import pytest

from nearwood import __version__
from nearwood._runtime.library import compile_listeners
from nearwood.cli.terminal import announce_compiling
from tests.helpers.processes import PATIENCE_SECONDS

NEARWOOD = sys.executable, "-m", "nearwood"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")


@pytest.fixture
def points(write, rng):
    return write("points.csv", rng.random((5000, 2)).tolist())


def test_help_loads_nothing_heavy():
    command = sys.executable, "-X", "importtime", "-m", "nearwood", "classify", "--help"
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--label" in done.stdout
    assert not {"numpy", "numba", "pyarrow", "sklearn"} & set(done.stderr.split())


@pytest.mark.parametrize("arguments", [["cluster"], ["cluster", "--within", "1"], ["outliers"]])
def test_only_learning_loads_scikit_learn(fruit, tmp_path, arguments):
    command = sys.executable, "-X", "importtime", "-m", "nearwood", *arguments, tmp_path / "fruit.csv"
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("cherry") >= 30
    assert not {"sklearn", "scipy", "pandas.core", "matplotlib"} & set(done.stderr.split())


def test_no_arguments_give_the_help(nearwood):
    assert "classify" in nearwood().out and nearwood("--version").out == f"nearwood {__version__}\n"


def test_compiling_is_announced_once(nearwood, capsys):
    announce_compiling()
    for listener in compile_listeners * 2:
        listener("kernel")
    assert capsys.readouterr().err.count("Compiling") == 1


@needs_linux
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_keeps_the_old_output(points, tmp_path, name):
    (output := tmp_path / "out.csv").write_text("old")
    command = *NEARWOOD, "neighbors", points, "--k", "5000", "-o", output
    # A shell that runs the tests in the background has told its children to ignore SIGINT.
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        while process.poll() is None and not any(draft.stat().st_size for draft in tmp_path.glob(".out*")):
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 128 + getattr(signal, name)
    assert output.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["out.csv", "points.csv"]


@needs_linux
def test_a_closed_pipe_ends_quietly(points):
    with subprocess.Popen(
        [*NEARWOOD, "neighbors", points], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"query,rank,neighbor,distance\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@needs_linux
def test_a_full_standard_output_is_one_error(points):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*NEARWOOD, "neighbors", points], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1 and done.stderr.endswith("\nError: No space left on device.\n")


@needs_linux
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_full_disk_keeps_the_old_output(nearwood, points, tmp_path, name):
    import resource

    assert nearwood("neighbors", points).status == 0  # so that kernels are cached before the disk fills
    (tmp_path / name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        outcome = nearwood("neighbors", points, "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{name}: File too large" in outcome.error
    assert (tmp_path / name).read_text() == "old" and sorted(os.listdir(tmp_path)) == [name, "points.csv"]


def test_progress_shows_only_on_a_terminal(nearwood, points, monkeypatch):
    assert "Searching" not in nearwood("neighbors", points).err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    outcome = nearwood("neighbors", points)
    assert "Searching" in outcome.err and len(outcome.rows) == 25_000
