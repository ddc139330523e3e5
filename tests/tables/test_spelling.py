"""Which texts are one category, in columns of ids that use both cases."""

import pandas as pd
import pytest

from nearwood._tables.forms import read_column
from nearwood._tables.frames import table_of
from nearwood._tables.roles import read_id


@pytest.mark.parametrize(("pattern", "parts"), [("pat{}{}", "ab"), ("Pat{}{}", "AB"), ("M{}a_Rep{}", "12")])
def test_the_last_part_of_an_id_is_found_in_any_case(pattern, parts):
    table = table_of(pd.DataFrame({"id": [pattern.format(n, part) for n in range(30) for part in parts]}))
    codes = read_id(table, 0, by_stem=True).values.codes
    assert len(set(codes)) == 30 and (codes[::2] == codes[1::2]).all()


@pytest.mark.parametrize("kept", [False, True])
def test_ids_that_differ_in_case_stay_apart_in_a_kept_column(kept):
    table = table_of(pd.DataFrame({"id": ["aB3x", "Ab3x", "aB3x", "Ab3x"]}))
    assert read_column(table, 0, "text", as_written=kept).values.keys == ["Ab3x", "aB3x"]
