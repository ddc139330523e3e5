"""What tasks send each other. A *message* is a table: named arrays of one length."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

Message = dict[str, np.ndarray]


def taken(message: Message, rows: np.ndarray) -> Message:
    return {name: column.take(rows, axis=0) for name, column in message.items()}


def joined(messages: Sequence[Message]) -> Message:
    return {name: np.concatenate([message[name] for message in messages]) for name in messages[0]}


def _cut(message: Message, ends: np.ndarray) -> list[Message]:
    return [{name: column[a:b] for name, column in message.items()} for a, b in pairwise(ends.tolist())]


def dealt(message: Message, receivers: np.ndarray, count: int) -> list[Message]:
    """A message for each of `count` receivers, with its rows in their old order."""
    order = receivers.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
    return _cut(taken(message, order), np.append(0, np.bincount(receivers, minlength=count).cumsum()))


def by_chunk(message: Message, starts: np.ndarray) -> list[Message]:
    """A message for each chunk between these row numbers. The column "rows" must ascend."""
    return _cut(message, message["rows"].searchsorted(starts))


def placed(messages: Sequence[Message], name: str, start: int) -> np.ndarray:
    """One column of messages that together hold each row from `start` on once, in the order of the rows."""
    example = messages[0][name]
    column = np.empty((sum(len(message[name]) for message in messages), *example.shape[1:]), example.dtype)
    for message in messages:
        column[message["rows"] - start] = message[name]
    return column
