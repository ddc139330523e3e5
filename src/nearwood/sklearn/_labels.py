"""Numbers class labels that are text without sorting them, which can take longer than the search."""

import numpy as np


def numbered(y: object) -> tuple[np.ndarray, np.ndarray] | None:
    """The classes, ascending, and each row's class number, if `y` is one column of a few distinct strings.

    None for any other `y`, including all that scikit-learn would refuse or warn of.
    """
    if not (isinstance(y, list) or getattr(y, "ndim", 0) == 1):
        return None
    if isinstance(y, list) and set(map(type, y)) != {str}:
        return None
    if (labels := np.asarray(y)).dtype.kind not in "OU" or set(map(type, names := labels.tolist())) != {str}:
        return None
    number_of = {name: number for number, name in enumerate(sorted(set(names)))}
    if len(number_of) > len(names) // 2:
        return None
    numbers = np.fromiter(map(number_of.get, names), np.intp, len(names))
    return np.array(list(number_of), labels.dtype), numbers
