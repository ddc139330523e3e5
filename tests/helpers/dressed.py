"""Arrays that carry something which `np.asarray` would drop, by the word that their refusal must have."""

import numpy as np


class Metres(np.ndarray):
    """As much of an astropy quantity as a caller can tell by."""

    unit = object()


def masked(values):
    mask = np.zeros(np.shape(values), bool)
    mask.flat[-1] = True
    return np.ma.array(values, mask=mask)


DRESSES = {"masked": masked, "unit": lambda values: np.asarray(values).view(Metres)}
