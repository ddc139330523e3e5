"""How much each of several votes should count, by their errors on held-out rows."""

import numpy as np
from scipy.optimize import nnls

_RIDGE = 1e-4  # of votes that do equally well, it takes some of each
_SMALLEST_SHARE = 0.02  # a vote with less is not worth its search


def _least_mix(products: np.ndarray) -> np.ndarray:
    """In proportion to the shares s that make `s @ products @ s` least."""
    scales = products.diagonal() ** -0.5  # errors may differ by many orders of magnitude
    root = np.linalg.cholesky(products * scales * scales[:, None])
    return scales * nnls(root.T, np.linalg.solve(root, scales))[0]


def best_shares(misses: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The shares that give the least squared error, and that error. `misses` is (votes, rows, outputs)."""
    flat = (misses * np.sqrt(weights / weights.sum())[:, None]).reshape(len(misses), -1)
    products = np.einsum("vr,wr->vw", flat, flat)  # BLAS would round by its number of threads
    size = products.diagonal().min() or products.diagonal().max() or 1.0
    shares = _least_mix(products / size + _RIDGE * np.diag(np.maximum(products.diagonal() / size, 1)))
    shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
    shares /= shares.sum()
    return shares, float(shares @ products @ shares)


def prior_share(voted: np.ndarray, prior: np.ndarray, weights: np.ndarray, least: float) -> float:
    """The share for the prior that gives the least log loss, from what each says of each row's true class."""
    shares = np.geomspace(least, 0.9, 60)[:, None]
    likelihoods = np.einsum("sr,r->s", np.log((1 - shares) * voted + shares * prior), weights)
    return float(shares[likelihoods.argmax(), 0])
