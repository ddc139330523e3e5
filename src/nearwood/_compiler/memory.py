"""Scratch arrays of any size inside a kernel.

A memory is a block on the kernel's stack. Its first word counts the bytes that are taken. Its second leads
to the last block taken from the heap, whose first word leads to the one before.
"""

from functools import reduce

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .._runtime import views
from .._runtime.views import CACHE_LINE
from .primitives import (
    I8,
    I64,
    POINTER,
    Builder,
    Code,
    Integers,
    NumberType,
    Value,
    call_llvm,
    lowers,
    shared_function,
)
from .views import bytes_of, new_view

_STACK_BYTES = 8192
_MEMORY = types.RawPointer("memory")


def _word(builder: ir.IRBuilder, block: ir.Value, place: int, kind: ir.Type = POINTER) -> ir.Value:
    return cgutils.pointer_add(builder, block, 8 * place, kind.as_pointer())


@lowers(views.release)
def _release_all(caller: Builder, memory: Code) -> None:
    if builder := shared_function(caller, "nearwood_release", ir.VoidType(), POINTER):
        newest, loop = _word(builder, builder.function.args[0], 1), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        block = builder.load(newest)
        with builder.if_then(cgutils.is_not_null(builder, block)):
            builder.store(builder.load(_word(builder, block, 0)), newest)
            call_llvm(builder, "free", ir.VoidType(), block)
            builder.branch(loop)
        builder.ret_void()
    call_llvm(caller, "nearwood_release", ir.VoidType(), memory)


def _take(caller: Builder, memory: ir.Value, nbytes: ir.Value) -> ir.Value:
    """Room that starts on a cache line, or null."""
    if builder := shared_function(caller, "nearwood_take", POINTER, POINTER, I64):

        def rounded_up(number: ir.Value) -> ir.Value:
            return builder.and_(builder.add(number, I64(CACHE_LINE - 1)), I64(-CACHE_LINE))

        stack, size = builder.function.args
        taken = builder.load(_word(builder, stack, 0, I64))
        fits = builder.icmp_unsigned("<=", size, builder.sub(I64(_STACK_BYTES), taken))
        with builder.if_then(fits, likely=True):
            builder.store(builder.add(taken, rounded_up(size)), _word(builder, stack, 0, I64))
            builder.ret(builder.gep(stack, [taken]))
        block = call_llvm(builder, "malloc", POINTER, builder.add(size, I64(2 * CACHE_LINE)))
        with builder.if_then(cgutils.is_null(builder, block), likely=False):
            builder.ret(block)
        builder.store(builder.load(_word(builder, stack, 1)), _word(builder, block, 0))
        builder.store(block, _word(builder, stack, 1))
        start = builder.ptrtoint(block, I64)
        builder.ret(builder.gep(block, [builder.sub(rounded_up(builder.add(start, I64(8))), start)]))
    return call_llvm(caller, "nearwood_take", POINTER, memory, nbytes)


@lowers(views.new_memory)
def _new_memory(builder: Builder) -> Value:
    with builder.goto_entry_block():
        stack = builder.alloca(I8, size=_STACK_BYTES)
    stack.align = CACHE_LINE
    builder.store(I64(CACHE_LINE), _word(builder, stack, 0, I64))
    builder.store(POINTER(None), _word(builder, stack, 1))
    return Value(_MEMORY, stack)


@lowers(views.allocate)
def _allocate(builder: Builder, memory: Code, dtype: NumberType, shape: Integers) -> Value:
    data = _take(builder, memory, bytes_of(builder, dtype, reduce(builder.mul, shape)))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, data)):
        _release_all(builder, memory)
        builder.context.call_conv.return_user_exc(builder, MemoryError)
    return new_view(builder, dtype, data, *shape)
