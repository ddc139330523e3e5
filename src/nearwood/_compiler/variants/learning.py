"""The kernels that count votes and train the learned spaces."""

from collections.abc import Iterator

from ..._learn.space import descent, network, ramps, soft_votes
from ..._learn.votes import counting
from ..examples import Unit, array
from .common import FLOAT_TABLE, FLOATS, INTEGER_TABLE, INTEGERS, NUMBERS, variant


def votes() -> Iterator[Unit]:
    near = counting.Neighbourhoods(INTEGERS, INTEGERS, INTEGERS, FLOAT_TABLE, INTEGER_TABLE, INTEGER_TABLE)
    classes = counting.ClassVotes(INTEGERS, INTEGERS, FLOATS, INTEGERS, FLOATS)
    targets = counting.TargetVotes(FLOATS, FLOAT_TABLE, FLOATS, FLOAT_TABLE)
    results = FLOATS, FLOATS, INTEGER_TABLE, FLOAT_TABLE, array("f8", 3)
    yield (
        variant(counting.find_ends, near, INTEGERS, INTEGERS, array("?")),
        variant(counting.count_votes, near, FLOAT_TABLE, classes, INTEGERS, *results),
        variant(counting.average, near, FLOAT_TABLE, targets, array("f8", 3)),
    )


def _network(dtype: str) -> tuple[network.Layers, network.Units]:
    vector, table = array(dtype), array(dtype, 2)
    return network.Layers(table, vector, table, vector, table, vector, vector), network.Units(*[table] * 4)


def learned_space() -> Iterator[Unit]:
    singles, table, (layers, units) = array("f4"), array("f4", 2), _network("f4")
    voters = soft_votes.VotingRows(NUMBERS, singles, table)
    scratch = soft_votes.Scratch(table, singles, table, table, singles, singles)
    moments = descent.Moments(*[singles] * 6)
    slopes = ramps.Ramps(INTEGERS, table)
    trainee = descent.Trainee(layers, layers, moments, 0.0, table, slopes, table, voters, False)
    steps = descent.Steps(INTEGER_TABLE, INTEGERS, FLOATS, FLOATS, FLOATS)
    batch = descent.Batch(voters, table, table, units, units, scratch, singles)
    precise_layers, precise_units = _network("f8")
    yield (
        variant(descent.take_steps, trainee, steps, batch),
        variant(soft_votes.soft_sums, table, NUMBERS, table, voters, table, FLOATS, scratch, array("f4", 3)),
        variant(ramps.climb, table, INTEGERS, INTEGERS, table, table),
        variant(network.forward, layers, table, table, units),
        variant(network.forward, precise_layers, FLOAT_TABLE, FLOAT_TABLE, precise_units),
    )
