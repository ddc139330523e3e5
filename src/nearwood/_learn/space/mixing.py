"""How much each of several votes should count, by their errors on held-out rows."""

from itertools import product

import numpy as np

_RIDGE = 1e-4  # of votes that do equally well, it takes some of each
_SMALLEST_SHARE = 0.02  # a vote with less is not worth its search


def _least_mix(products: np.ndarray) -> np.ndarray:
    """In proportion to the shares s that make `s @ products @ s` least. It tries each set of a few votes."""
    scales, best = products.diagonal() ** -0.5, np.zeros(len(products))
    correlations = products * scales * scales[:, None]  # errors may differ by many orders of magnitude
    for used in map(np.flatnonzero, product((False, True), repeat=len(products))):
        mix = np.zeros(len(products))
        mix[used] = scales[used] * np.linalg.solve(correlations[np.ix_(used, used)], scales[used])
        if mix.min() >= 0 and mix.sum() > best.sum():  # the error is 1 over this sum
            best = mix
    return best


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
