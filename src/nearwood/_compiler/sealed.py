"""A NamedTuple that users' compiled code can pass around, but not look into.

Numba leaks the references that a function holds when it raises, so compiled code gets none. It gets the
address of a *record*, which has a word for each number, and each array's address and shape. Records are
reused and never freed. Their first word counts the reuses, so code that outlives its value finds out.
"""

import weakref
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from .._runtime.kernel import primitive
from .entries import type_of
from .primitives import I64, Builder, Value, lowers
from .sources import package_digest
from .views import View, new_view

_WORDS = 64
_records: list[np.ndarray] = []
_unused: list[np.ndarray] = []


class SealedType(types.Type):
    def __init__(self, inner: types.Type) -> None:
        self.inner = inner
        # With the digest in the name, a user's `cache=True` cannot keep our old code after an upgrade.
        super().__init__(f"nearwood_{package_digest()}({inner})")


def _words_of(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        for member in value:
            yield from _words_of(member)
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape)
    else:
        yield np.float64(value).view(np.int64).item() if isinstance(value, float) else value


def _retire(record: np.ndarray) -> None:
    record[0] += 1
    _unused.append(record)


class Sealed:
    def __init__(self, inner: tuple) -> None:
        try:
            record = _unused.pop()
        except IndexError:
            _records.append(record := np.zeros(_WORDS, np.int64))
        words = list(_words_of(inner))
        record[1 : 1 + len(words)] = words
        self._inner, self._numba_type_ = inner, SealedType(type_of(inner))
        self._address, self._use = record.ctypes.data, record.item(0)
        weakref.finalize(self, _retire, record).atexit = False


@register_model(SealedType)
class _SealedModel(models.StructModel):
    def __init__(self, manager: Any, kind: SealedType) -> None:
        super().__init__(manager, kind, [("address", types.int64), ("use", types.int64)])


@unbox(SealedType)
def _unbox(kind: SealedType, sealed: Any, c: Any) -> Any:
    struct = c.context.make_helper(c.builder, kind)
    for name in "address", "use":
        number = c.pyapi.object_getattr_string(sealed, f"_{name}")
        setattr(struct, name, c.pyapi.long_as_longlong(number))
        c.pyapi.decref(number)
    return NativeValue(struct._getvalue(), c.pyapi.c_api_error())


@primitive
def opened(sealed: Sealed) -> tuple[bool, Any]:
    """Whether the Python object still exists, and if so its NamedTuple."""


@lowers(opened)
def _opened(builder: Builder, sealed: Value) -> Value:
    context, kind = builder.context, types.Tuple((types.boolean, sealed.kind.inner))
    struct = context.make_helper(builder, sealed.kind, sealed.code)
    record = builder.inttoptr(struct.address, I64.as_pointer())
    words = (builder.load(builder.gep(record, [I64(place)])) for place in count())

    def read(field: Any) -> Any:
        if isinstance(field, types.BaseTuple):
            return context.make_tuple(builder, field, [read(member) for member in field])
        if isinstance(field, View):
            data = builder.inttoptr(next(words), cgutils.voidptr_t)
            return new_view(builder, field.dtype, data, *islice(words, field.ndim)).code
        return builder.bitcast(next(words), context.get_value_type(field))

    alive = builder.equal(next(words), struct.use)
    return Value(kind, context.make_tuple(builder, kind, (alive, read(sealed.kind.inner))))
