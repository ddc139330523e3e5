"""Predictions from neighbours whose labels or targets are spread over the cluster too."""

from collections.abc import Callable

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from .._core.validate import refuse_masks_and_units
from .._learn.votes import rules
from ._graph import Graph, starts_in, starts_of, waves
from ._inputs import Table, Weights, as_lazy_numbers, from_array, from_frame, from_memory, in_rows, is_frame
from ._messages import Message, by_chunk, dealt, joined, placed
from ._results import LazyNeighbors

Rule = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def _one_for_each(values: da.Array | np.ndarray, n: int, name: str, most_axes: int) -> da.Array:
    if not 1 <= values.ndim <= most_axes or len(values) != n:
        raise ValueError(f"{name} must have an entry for each of the {n} points, not shape {values.shape}")
    return from_memory(values) if isinstance(values, np.ndarray) else in_rows(values)


def as_targets(targets: Table, n: int) -> da.Array:
    return _one_for_each(as_lazy_numbers(targets, "targets"), n, "targets", 2)


def _as_labels(labels: object, name: str) -> np.ndarray:
    refuse_masks_and_units(labels, name)
    return np.asarray(labels)


def _distinct(labels: np.ndarray, start: int) -> np.ndarray:
    import pandas as pd

    if (missing := pd.isna(labels)).any():
        raise ValueError(f"entry {start + missing.argmax()} of labels is missing")
    return pd.unique(labels)


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(parts))


def as_classes(labels: Table, n: int) -> tuple[np.ndarray, da.Array]:
    """The sorted distinct labels, and each point's place among them."""
    if is_frame(labels):
        labels = from_frame(labels, _as_labels, "labels", np.dtype(object))
    elif isinstance(labels, da.Array):
        labels = from_array(labels, _as_labels, "labels", labels.dtype)
    else:
        labels = _as_labels(labels, "labels")
    labels, graph = _one_for_each(labels, n, "labels", 1), Graph()
    distinct = graph.map(_distinct, graph.blocks(labels), starts_of(labels)[:-1].tolist())
    classes = graph.compute(_union, distinct)
    return classes, labels.map_blocks(classes.searchsorted, meta=np.empty(0, np.intp))


# ---- values[ids], where both are distributed


def _request(ids: np.ndarray, start: int, *, value_starts: np.ndarray) -> list[Message]:
    asked = {"rows": np.arange(start, start + ids.size), "ids": ids.reshape(-1)}
    return dealt(asked, value_starts.searchsorted(asked["ids"], "right") - 1, len(value_starts) - 1)


def _look_up(values: np.ndarray, inbox: list[Message], start: int, *, starts: np.ndarray) -> list[Message]:
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"row {start + np.argwhere(~finite)[0, 0]} of targets is NaN or infinite")
    asked = joined(inbox)
    return by_chunk({"rows": asked["rows"], "values": values.take(asked["ids"] - start, axis=0)}, starts)


def _vote(
    inbox: list[Message], distances: np.ndarray, start: int, *, rule: Rule, weights: Weights
) -> np.ndarray:
    values, strengths = placed(inbox, "values", start), rules.neighbour_weights(distances, weights)
    return rule(values.reshape(distances.shape + values.shape[1:]), strengths)


def _voted(
    found: LazyNeighbors, values: da.Array, rule: Rule, weights: Weights, rest: tuple, dtype: DTypeLike
) -> da.Array:
    """`rule(the neighbours' values, their weights)` for each chunk. Here a "row" is one neighbour."""
    if found.ids.ndim == 1:
        as_one_row = LazyNeighbors(found.distances[None], found.ids[None])
        return _voted(as_one_row, values, rule, weights, rest, dtype)[0]
    graph, starts, value_starts = Graph(), starts_of(found.ids) * found.ids.shape[1], starts_of(values)
    distances, ids, blocks = map(graph.blocks, (*found, values))
    votes = []
    for wave in waves(len(ids), len(blocks)):
        requests = graph.map(_request, ids[wave], starts[wave].tolist(), value_starts=value_starts)
        columns = blocks, graph.exchange(requests, len(blocks)), value_starts[:-1].tolist()
        inboxes = graph.exchange(graph.map(_look_up, *columns, starts=starts_in(starts, wave)), len(requests))
        votes += graph.map(_vote, inboxes, distances[wave], starts[wave].tolist(), rule=rule, weights=weights)
    return graph.array(votes, found.ids.chunks[0], rest, dtype)


def majorities(found: LazyNeighbors, classes: np.ndarray, codes: da.Array, weights: Weights) -> da.Array:
    def rule(votes: np.ndarray, strengths: np.ndarray | None) -> np.ndarray:
        return classes[rules.majority(votes, strengths, len(classes))]

    return _voted(found, codes, rule, weights, (), classes.dtype)


def shares(found: LazyNeighbors, classes: np.ndarray, codes: da.Array, weights: Weights) -> da.Array:
    def rule(votes: np.ndarray, strengths: np.ndarray | None) -> np.ndarray:
        return rules.class_shares(votes, strengths, len(classes))

    return _voted(found, codes, rule, weights, (len(classes),), np.float64)


def means(found: LazyNeighbors, targets: da.Array, weights: Weights) -> da.Array:
    floats = targets.astype(np.float64)
    return _voted(found, floats, rules.weighted_mean, weights, targets.shape[1:], np.float64)
