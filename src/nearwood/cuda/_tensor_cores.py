"""A warp's exact product of signed bytes. This is the only GPU code that speaks to the compiler directly.

An operand is 16 axes of two *groups* of 8 vectors, and each lane holds one 64-bit word of it. Lane
4g + t holds four axes from 4t on, of each group's vector g. Of the products of two groups, it holds
those of the first's vector g with the second's vectors 2t and 2t + 1. NVIDIA promises neither this
layout nor the intrinsic's name, so `are_usable` tries them on each device.
"""

import warnings
from functools import cache
from typing import Any

import cupy as cp
import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda.extending import intrinsic

from ._device import WARP, Array, launch, on_device

GROUP = 8
SIDE = 2 * GROUP  #: an operand's vectors, and its axes


@intrinsic
def _multiply_add(_: Any, words: Any, sums: Any) -> Any:
    """NVVM's product of 16 x 16 by 16 x 16 bytes: a lane's four int32 parts, added to its eight sums."""

    def emit(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        word = ir.IntType(32)
        rows_by_columns, saturating = word(1), word(0)
        operands = [builder.extract_value(arg, i) for arg in args for i in range(arg.type.count)]
        kind = ir.FunctionType(ir.LiteralStructType([word] * 8), [word] * 14)
        function = builder.module.declare_intrinsic("llvm.nvvm.imma.m16n16k16.mma.s8", fnty=kind)
        result = builder.call(function, [rows_by_columns, saturating, *operands])
        return context.make_tuple(builder, sums, [builder.extract_value(result, i) for i in range(8)])

    return sums(words, sums), emit


@on_device
def byte_of(vector: int, axis: int) -> int:
    """Where an operand holds this coordinate."""
    return (vector % GROUP * 4 + axis // 4) * 8 + vector // GROUP * 4 + axis % 4


@on_device
def add_products(sums: Array, i: int, j: int, rows: int, columns: int) -> None:
    """Add to `sums[i : i + 2, j : j + 2]`, given this lane's word of each operand."""
    parts = np.int32(rows), np.int32(rows >> 32), np.int32(columns), np.int32(columns >> 32)
    block = (
        sums[i, j, 0], sums[i, j, 1], sums[i + 1, j, 0], sums[i + 1, j, 1],
        sums[i, j + 1, 0], sums[i, j + 1, 1], sums[i + 1, j + 1, 0], sums[i + 1, j + 1, 1],
    )  # fmt: skip
    block = _multiply_add(parts, block)
    sums[i, j, 0], sums[i, j, 1], sums[i + 1, j, 0], sums[i + 1, j, 1] = block[:4]
    sums[i, j + 1, 0], sums[i, j + 1, 1], sums[i + 1, j + 1, 0], sums[i + 1, j + 1, 1] = block[4:]


@cuda.jit
def _try_product(words: Array, sums: Array) -> None:
    for lane in range(cuda.grid(1), WARP, cuda.gridsize(1)):
        add_products(sums[lane], 0, 0, words[0, lane], words[1, lane])


@cache
def are_usable(device: int) -> bool:
    """Whether this device, which must be the current one, and the compiler give the right product."""
    # By operand, group, vector and axis.
    groups = np.random.default_rng(0).integers(-127, 128, (2, 2, GROUP, SIDE), np.int8)
    operands = groups.reshape(2, 2, WARP, 4).swapaxes(1, 2).reshape(2, -1)
    products = np.einsum("igx,jtcx->gtijc", groups[0], groups[1].reshape(2, 4, 2, SIDE), dtype=np.int32)
    expected = 1 + products.reshape(WARP, 2, 2, 2)
    words, sums = cp.asarray(operands.view(np.int64)), cp.ones(expected.shape, np.int32)
    try:
        launch(_try_product, WARP, words, sums)
    except Exception as error:  # the compilers' errors have no common base
        problem = f"the compiler does not accept them ({error})"
    else:
        if np.array_equal(cp.asnumpy(sums), expected):
            return True
        problem = "they lay their products out in another way"
    message = f"searches stay exact, but cannot use the tensor cores of GPU {device}: {problem}"
    warnings.warn(message, stacklevel=1)
    return False
