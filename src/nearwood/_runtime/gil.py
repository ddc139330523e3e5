"""Releasing the GIL from inside a kernel that keeps it for short calls."""

from typing import Any

from numba import types
from numba.core import cgutils

from .intrinsics import intrinsic


@intrinsic
def release_gil(_: Any, wanted: Any) -> Any:
    """Gives what `acquire_gil` takes. With bounds checks on, an error may come in between, so it is kept."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        thread = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        if not context.enable_boundscheck:
            with builder.if_then(args[0]):
                builder.store(context.get_python_api(builder).save_thread(), thread)
        return builder.load(thread)

    return types.voidptr(types.boolean), emit


@intrinsic
def acquire_gil(_: Any, thread: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> None:
        with builder.if_then(cgutils.is_not_null(builder, args[0])):
            context.get_python_api(builder).restore_thread(args[0])

    return types.void(thread), emit
