"""A tuple that users' compiled code can pass around but not look into.

Numba takes a plain tuple apart on its way into a `prange` loop, and fails on nested ones.
"""

from typing import Any

import numba
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from .intrinsics import intrinsic
from .kernel_cache import build_id
from .views import as_views


class SealedType(types.Type):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        # With the build id in the name, a user's `cache=True` cannot keep our old code after an upgrade.
        super().__init__(f"nearwood_{build_id()}({inner})")


class Sealed:
    def __init__(self, inner: tuple) -> None:
        self._inner, self._numba_type_ = inner, SealedType(numba.typeof(inner))

    def __reduce__(self) -> Any:
        return type(self), (self._inner,)


@register_model(SealedType)
class _SealedModel(models.StructModel):
    def __init__(self, manager: Any, kind: SealedType) -> None:
        super().__init__(manager, kind, [("inner", kind.inner)])


@unbox(SealedType)
def _unbox(kind: SealedType, sealed: Any, c: Any) -> Any:
    inner_object = c.pyapi.object_getattr_string(sealed, "_inner")
    inner = c.unbox(kind.inner, inner_object)
    c.pyapi.decref(inner_object)
    struct = c.context.make_helper(c.builder, kind)
    struct.inner = inner.value
    return NativeValue(struct._getvalue(), inner.is_error, inner.cleanup)


@intrinsic
def opened(_: Any, sealed: Any) -> Any:
    """The tuple, borrowed: it must not outlive `sealed`."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        return builder.extract_value(args[0], 0)

    return as_views(sealed.inner)(sealed), emit
