"""How strongly each row's neighbours dispute its label, from what they predict with the row left out."""

import numpy as np


def class_disputes(shares: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest other class's share of the votes for it and for the row's own; and the winning class."""
    rows = np.arange(len(targets))
    winners, own = shares.argmax(axis=1), shares[rows, targets]
    shares[rows, targets] = 0
    rival = shares.max(axis=1)
    return rival / (rival + own), winners


def number_disputes(bounds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The distance from the middle of the interval in half-widths, so that 1 is its edge."""
    least = 1e-6 * targets.std() or 1  # where most predictions are exact, intervals have no width
    return np.abs(targets - bounds.mean(axis=1)) / (np.ptp(bounds, axis=1) / 2).clip(least)
