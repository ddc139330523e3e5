"""Counts the votes for many values of k in one pass over each query's neighbours.

Neighbours are unique rows, each standing for its copies, nearest first. Every row tied with the k-th votes.
A query that is itself a training row is left out of its own count.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.kernel import Kernel, inline

#: Distances or votes this close, relatively, are tied. Scaling rounds equal gaps differently.
TIE = 1e-9


class Neighbourhoods(NamedTuple):
    """Unique rows around some of the queries."""

    queries: np.ndarray  # (m,) which queries these are
    own_rows: np.ndarray  # (m,) the training row that each is, or -1
    own_unique: np.ndarray  # (m,) its unique row, or -1
    distances: np.ndarray  # (m, width)
    unique: np.ndarray  # (m, width)
    ends: np.ndarray  # (m, ks) how many unique rows vote for each k


@Kernel
def find_ends(near: Neighbourhoods, sizes: np.ndarray, ks: np.ndarray, complete: np.ndarray) -> None:
    """Fill `near.ends` for ascending `ks`, and mark the queries whose tied rows are all in view."""
    distances, unique = near.distances, near.unique
    for query in range(len(unique)):
        own, width = near.own_unique[query], 0
        for place in range(unique.shape[1]):
            if unique[query, place] != own or sizes[own] > 1:
                distances[query, width], unique[query, width] = distances[query, place], unique[query, place]
                width += 1
        end = counted = rows = 0
        for setting in range(len(ks)):
            while rows < ks[setting] and counted < width:
                rows += sizes[unique[query, counted]] - (unique[query, counted] == own)
                counted += 1
            reach = distances[query, counted - 1] * (1 + TIE)
            while end < width and distances[query, end] <= reach:
                end += 1
            near.ends[query, setting] = end
        complete[query] = end < width or unique.shape[1] == len(sizes)


class ClassVotes(NamedTuple):
    """Unique row s casts `amounts[i]` for `classes[i]`, for i in `offsets[s]:offsets[s + 1]`."""

    offsets: np.ndarray
    classes: np.ndarray
    amounts: np.ndarray
    row_classes: np.ndarray
    row_weights: np.ndarray


@inline
def _beats(votes: np.ndarray, nearest: np.ndarray, rival: int, leader: int) -> bool:
    if abs(votes[rival] - votes[leader]) > TIE * votes[leader]:
        return votes[rival] > votes[leader]
    if abs(nearest[rival] - nearest[leader]) > TIE * nearest[leader]:
        return nearest[rival] < nearest[leader]
    return rival < leader


@Kernel
def count_votes(
    near: Neighbourhoods, weights: np.ndarray, cast: ClassVotes, truth: np.ndarray, votes: np.ndarray,
    nearest: np.ndarray, winners: np.ndarray, errors: np.ndarray, shares: np.ndarray,
) -> None:  # fmt: skip
    """Write each (k, query)'s winner, its Brier error given `truth`, and its shares given room for them.

    `weights` is each neighbour's by distance, or empty. `votes` is zeroed scratch, as long as `nearest`.
    """
    for row in range(len(near.unique)):
        query, leader, place, total, squares = near.queries[row], -1, 0, 0.0, 0.0
        for setting in range(near.ends.shape[1]):
            while place < near.ends[row, setting]:
                member = near.unique[row, place]
                for entry in range(cast.offsets[member], cast.offsets[member + 1]):
                    label, amount = cast.classes[entry], cast.amounts[entry]
                    if member == near.own_unique[row] and label == cast.row_classes[near.own_rows[row]]:
                        amount -= cast.row_weights[near.own_rows[row]]
                    amount *= weights[row, place] if len(weights) else 1.0
                    if amount > 0:
                        if votes[label] == 0:
                            nearest[label] = near.distances[row, place]
                        squares += amount * (2 * votes[label] + amount)
                        votes[label] += amount
                        total += amount
                        if leader < 0 or _beats(votes, nearest, label, leader):
                            leader = label
                place += 1
            winners[setting, query] = leader
            if len(truth):
                errors[setting, query] = 1 + (squares / total - 2 * votes[truth[query]]) / total
            for label in range(shares.shape[2]):
                shares[setting, query, label] = votes[label] / total
        for voted in range(place):
            member = near.unique[row, voted]
            for entry in range(cast.offsets[member], cast.offsets[member + 1]):
                votes[cast.classes[entry]] = 0


class TargetVotes(NamedTuple):
    """The total weight of each unique row's copies, and the weighted sums of their targets."""

    weights: np.ndarray
    sums: np.ndarray
    row_weights: np.ndarray
    row_targets: np.ndarray


@Kernel
def average(near: Neighbourhoods, weights: np.ndarray, cast: TargetVotes, means: np.ndarray) -> None:
    """Write the weighted mean target for each (k, query, output). `weights` is as for `count_votes`."""
    for row in range(len(near.unique)):
        for output in range(means.shape[2]):
            place, total, weighted = 0, 0.0, 0.0
            for setting in range(near.ends.shape[1]):
                while place < near.ends[row, setting]:
                    member = near.unique[row, place]
                    weight, amount = cast.weights[member], cast.sums[member, output]
                    if member == near.own_unique[row]:
                        own = near.own_rows[row]
                        weight -= cast.row_weights[own]
                        amount -= cast.row_weights[own] * cast.row_targets[own, output]
                    factor = weights[row, place] if len(weights) else 1.0
                    total += factor * weight
                    weighted += factor * amount
                    place += 1
                means[setting, near.queries[row], output] = weighted / total
