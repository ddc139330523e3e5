"""Principal axes that do not depend on the number of threads, as the rounding of BLAS's products does."""

import numpy as np


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance along each axis, least first, and the axes as columns. For up to a few hundred columns."""
    from scipy.linalg.lapack import dsbev  # late, since the kernels are built without SciPy

    centred = np.subtract(points.T, points.mean(axis=0, dtype=np.float64)[:, None], order="C")
    # The solver for band matrices takes only rotations. Here the band is the whole lower triangle.
    band = np.zeros((len(centred), len(centred)))
    for column, values in enumerate(centred):
        band[: len(band) - column, column] = np.einsum("cr,r->c", centred[column:], values)
    variances, axes, _ = dsbev(band / (len(points) - 1), lower=1)
    return variances, axes
