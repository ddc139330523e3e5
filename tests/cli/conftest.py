import csv
import io
import json
from typing import NamedTuple

import numpy as np
import pytest

from nearwood._runtime.library import compile_listeners
from nearwood.cli.running import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        """The message, which must be short and come last."""
        assert self.status != 0
        message = self.err[self.err.index("Error: ") :]
        assert len(message.splitlines()) <= 2
        return message


@pytest.fixture
def nearwood(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    yield command
    compile_listeners.clear()


@pytest.fixture
def write(tmp_path):
    def to_file(name, content):
        if isinstance(content, list):
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(content)
            content = text.getvalue()
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return to_file


@pytest.fixture
def fruit(write):
    """The rows of fruit.csv. Weight tells cherries from the rest, and colour tells limes from plums."""
    rng, rows = np.random.default_rng(0), [["weight", "width", "colour", "kind"]]
    for kind, weight, colour in [("cherry", 8, "red"), ("lime", 70, "green"), ("plum", 70, "red")] * 30:
        rows.append(
            [round(weight + rng.normal(0, 2), 2), round(weight / 20 + rng.normal(0, 0.1), 2), colour, kind]
        )
    write("fruit.csv", rows)
    return rows
