"""The one list of every kernel and the signatures that it is compiled for.

A package is built with just these, and a checkout refuses any other call, so the tests show what is missing.
Each variant of a search takes a second or two to build. So Euclidean and Manhattan searches have their own,
and the rest share one that chooses at run time, which is about a seventh slower.
"""

import numpy as np

from . import core, jobs, learning, scan, tree

#: Units in groups that share many helpers, so that a build gives each group to one process.
GROUPS = [
    [*tree.searches(np.float64), *tree.upkeep(np.float64)],
    [*tree.searches(np.float32), *tree.upkeep(np.float32), *scan.units()],
    [*core.units(), *learning.votes(), *learning.learned_space(), *jobs.for_estimators()],
    [*jobs.units()],
]
UNITS = [unit for group in GROUPS for unit in group]
