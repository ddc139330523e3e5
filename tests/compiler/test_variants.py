"""How a call finds its machine code, and that it can never run another type's."""

import importlib
import os
import pkgutil
from importlib.util import find_spec

import numpy as np
import pytest

import nearwood
from nearwood._compiler.examples import by_kernel
from nearwood._compiler.variants import UNITS
from nearwood._core.ids import write_ids
from nearwood._runtime import cpu, library
from nearwood._runtime.kernel import Kernel
from nearwood._runtime.signatures import choices_in
from nearwood._search.answers import ROW_NUMBERS, IdMap
from nearwood._search.metrics import Chebyshev, Manhattan
from nearwood._tree.layout import CHILD
from tests.helpers.private import index_of, only_the_relay


def test_every_kernel_is_listed_under_a_name_of_its_own():
    kernels = set()
    for module in pkgutil.walk_packages(nearwood.__path__, "nearwood.", onerror=lambda _: None):
        if module.name.startswith("nearwood._") and not module.name.startswith(
            ("nearwood._compiler", "nearwood._built", "nearwood.__")
        ):
            kernels |= {
                value
                for value in vars(importlib.import_module(module.name)).values()
                if isinstance(value, Kernel)
            }
    assert sorted(kernel.name for kernel in kernels) == sorted(by_kernel(UNITS))


def test_a_call_that_is_not_listed_is_refused():
    with pytest.raises(TypeError, match="not listed"):
        write_ids(ROW_NUMBERS, np.zeros(2, np.int16), np.empty(2, np.int64))


@pytest.mark.parametrize(
    "table", [np.zeros(2, np.int32), np.zeros(2), np.zeros((2, 1), int), np.zeros(4, int)[::2], None]
)
def test_a_variant_refuses_an_array_of_another_type_in_any_field(table):
    others = np.zeros(2, np.int32), np.empty(2, np.int64)
    variant = write_ids.variant_for(ROW_NUMBERS, *others)
    with pytest.raises(TypeError, match="another type"):
        variant(IdMap(table, 0), *others)


def test_fingerprints_tell_apart_every_class_type_and_nesting():
    arrays = [np.zeros((1,) * ndim, dtype) for ndim in (1, 2, 3) for dtype in ("f8", "f4", "i8", "u8", "?")]
    values = [*arrays, None, 1, Manhattan(), Chebyshev(), (), (1,), (1, 1), ((1,), 1), (1, (1,))]
    assert len({library.fingerprint((IdMap(value, 0),)) for value in values}) == len(values)
    assert library.fingerprint((np.zeros(3), 1)) == library.fingerprint((np.ones(7), 2))


def test_choices_are_read_from_a_signature():
    signature = "tuple({A()|B(n)},n,{f8[1]|None})"
    assert choices_in(signature, "tuple(B(n),n,f8[1])") == bytes([1, 0])
    assert choices_in(signature, "tuple(A(),n,None)") == bytes([0, 1])
    assert choices_in(signature, "tuple(C(),n,None)") is choices_in(signature, "tuple(A(),n,None),n") is None


@pytest.mark.parametrize(
    ("features", "level"),
    [("SSE2", "sse2"), ("SSE2 AVX2", "sse2"), ("SSE2 AVX2 FMA3 POPCNT BMI BMI2 LZCNT AVX512BW", "avx2"),
     ("SSE2 AVX2 FMA3 POPCNT BMI BMI2 LZCNT AVX512BW AVX512VL AVX512DQ AVX512VNNI", "avx512_vnni"),
     ("ASIMD", "neon"), ("ASIMD ASIMDDP", "neon_dot"), ("", "portable")],
)  # fmt: skip
def test_the_best_level_that_a_cpu_has_is_chosen(features, level, monkeypatch):
    monkeypatch.setattr(cpu, "_FEATURES", set(features.split()))
    monkeypatch.setattr(cpu, "built_levels", tuple)
    monkeypatch.delenv("NEARWOOD_CPU", raising=False)
    assert cpu._choose().name == level
    if find_spec("numba"):  # an install from source builds it too
        from nearwood._compiler.build import levels_for

        assert levels_for("")[0] == level


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="only for `make test-bounds`")
def test_with_bounds_checks_the_relay_passes_on_a_kernels_error():
    tree = nearwood.KDTree(np.random.default_rng(0).random((100, 2)))
    children = index_of(tree).tree.links[:, CHILD]
    children[children < 0] -= 1000
    with only_the_relay(), pytest.raises(IndexError, match="out of bounds"):
        tree.nearest(np.zeros(2))
