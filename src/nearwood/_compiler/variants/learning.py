"""The kernels that count votes and train the learned spaces."""

from collections.abc import Iterator

from ..._learn.space import kernels as space
from ..._votes import counting
from ..examples import Unit, array
from .common import (
    FLOAT_TABLE,
    FLOATS,
    INTEGER_TABLE,
    INTEGERS,
    NUMBERS,
    variant,
)


def votes() -> Iterator[Unit]:
    near = counting.Neighbourhoods(INTEGERS, INTEGERS, INTEGERS, FLOAT_TABLE, INTEGER_TABLE, INTEGER_TABLE)
    classes = counting.ClassVotes(INTEGERS, INTEGERS, FLOATS, INTEGERS, FLOATS)
    targets = counting.TargetVotes(FLOATS, FLOAT_TABLE, FLOATS, FLOAT_TABLE)
    yield (
        variant(counting.find_ends, near, INTEGERS, INTEGERS, array("?")),
        variant(
            counting.count_votes,
            near,
            FLOAT_TABLE,
            classes,
            INTEGERS,
            FLOATS,
            FLOATS,
            INTEGER_TABLE,
            FLOAT_TABLE,
            array("f8", 3),
        ),
        variant(counting.average, near, FLOAT_TABLE, targets, array("f8", 3)),
    )


def learned_space() -> Iterator[Unit]:
    singles, table = array("f4"), array("f4", 2)
    ballots = space.Ballots(singles, NUMBERS, singles, table)
    yield (
        variant(space.soft_votes, table, ballots, ballots, 0.0, singles),
        variant(space.pulls, table, ballots, False, singles, singles, singles),
        variant(space.step_weights, space.Moments(*[singles] * 5), singles, 0.0, 0.0, 0.0, 0.0),
        variant(space.climb, table, INTEGERS, table, table),
    )
