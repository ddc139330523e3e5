"""Damaged tables and models give a result or a short message. NEARWOOD_FUZZ_ROUNDS makes the run longer."""

import copy
import io
import os
import random
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nearwood._core import archive as _archive
from nearwood._learn.model_file import VERSION
from nearwood._tables.wording import InputError
from nearwood.cli.files.file_table import FileFormat, Selection
from nearwood.cli.files.reading import read_table
from nearwood.cli.study import prepare
from tests.cli.test_reading import SAME_TABLE, npy

ROUNDS = int(os.environ.get("NEARWOOD_FUZZ_ROUNDS", 200))
SAMPLES = [text.encode() if isinstance(text, str) else text for text in SAME_TABLE.values()]
SAMPLES += [npy(np.eye(3)), b"1 2\n3 4\n", b"x\n1\n", b"a,b\nc,d\n"]
PIECES = [
    *b'" , ; \n \r \t \0 \xff \xc3 . - # % ( ) 0 1e999 inf NA Total \xc2\xb2 \xd9\xa3 9999999999'.split(b" "),
    b" ",
]
ODD_VALUES = [
    None,
    -1,
    0,
    1,
    10**30,
    1e308,
    float("nan"),
    True,
    "",
    "auto",
    "\ud800",
    [],
    [[]],
    [1, 2],
    {},
    {"a": 1},
]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice(
            [b"", rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), content[at // 2 : at]]
        )
        content[at : at + rng.choice([0, len(piece), len(piece), 1, 9, 999])] = piece
    return bytes(content)


def damaged_inside(workbook, rng):
    """Past the zip file's checksums."""
    source, content = zipfile.ZipFile(io.BytesIO(workbook)), io.BytesIO()
    target = rng.choice(
        [name for name in source.namelist() if re.search("sheet|shared|workbook|content", name)]
    )
    with zipfile.ZipFile(content, "w") as archive:
        for name in source.namelist():
            part = source.read(name)
            if name == target and rng.random() < 0.5:
                part = re.sub(
                    rb"\d+", lambda n: b"9" * rng.randrange(12) if rng.random() < 0.02 else n[0], part
                )
            elif name == target:
                part = damaged(part, rng)
            archive.writestr(name, part)
    return content.getvalue()


def test_damaged_tables(write):
    read = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        sample = rng.choice(SAMPLES)
        content = damaged_inside(sample, rng) if sample[:2] == b"PK" and seed % 4 else damaged(sample, rng)
        reading = FileFormat(
            rng.choice([None, "utf-8"]), rng.choice([None, None, ","]), rng.choice([None, None, True, False])
        )
        try:
            table = read_table(write("table", content), reading)
            assert {len(table.typed(column)) for column in range(len(table.names))} == {len(table)}
            read += 1
            with suppress(InputError):
                prepare(table, Selection(), classify=bool(seed % 3))
        except InputError as error:
            assert str(error).startswith("table") and len(str(error)) < 500, seed
        except BaseException as error:
            error.add_note(f"seed {seed}: {reading}, {content[:600]}")
            raise
    assert ROUNDS / 10 < read < ROUNDS


def altered(value, rng):
    """A copy with one part replaced or removed."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value, key = copy.copy(value), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = altered(value[key], rng)
    return value


def test_damaged_models(nearwood, write):
    shutil.copy(Path(__file__).parent / "version1" / "fruit.model", "whole")
    saved, statuses = _archive.read("whole", "model", 1), set()
    write("new.csv", "weight,colour,farm\n70,green,farm 1\n,blue,\n")
    for seed in range(ROUNDS // 4):
        rng = random.Random(seed)
        if seed % 8 == 0:
            write("model", damaged(Path("whole").read_bytes(), rng))
        elif seed % 8 == 1:  # from here on, with a right checksum
            name, array = rng.choice(list(saved.arrays.items()))
            array = rng.choice(
                [array[:-1], array[:0], array.T, -array, array * 1e300, array > 0, array[None]]
            )
            _archive.write("model", saved._replace(arrays=saved.arrays | {name: array}))
        else:
            _archive.write("model", saved._replace(fields=altered(saved.fields, rng)))
        outcome = nearwood("predict", "model", "new.csv", "--explain")
        assert outcome.error if outcome.status else len(outcome.rows) == 2, seed
        statuses.add(outcome.status)
    assert statuses == {0, 1}


def test_a_newer_model_asks_for_an_upgrade(nearwood, write):
    _archive.write("model", _archive.Archive("model", VERSION + 1, {}, {}))
    assert "upgrade" in nearwood("predict", "model", write("new.csv", "1,2\n")).error
