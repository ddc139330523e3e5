"""Compiles the GPU's kernels without a GPU: `python -m tests.cuda.compile [folder for the PTX]`.

It needs numba-cuda, but no driver; `make test-cuda` installs that.
NumPy stands in for CuPy, and a launch only compiles its kernel.
"""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numba import cuda
from numba.cuda import dispatcher

from tests.cuda.fake_cupy import install

H100 = 9, 0
compiled = []


def specialize(kernel, *args):
    ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(kernel.typeof_pyval, args)), cc=H100)
    compiled.append((kernel.py_func.__name__, ptx))
    return Idle()


class Idle:
    def __getitem__(self, grid):
        return lambda *args: None


def compile_every_route():
    from nearwood.cuda import KDTree, _index, _tensor_cores

    rng = np.random.default_rng(0)
    floats, wide, whole = (
        rng.random((200, 3), np.float32),
        rng.random((200, 9)),
        rng.integers(2**31, size=(200, 2)),
    )
    for metric in "euclidean", "manhattan", "chebyshev", "cosine":
        KDTree(floats, metric).nearest(floats, 3, max_distance=0.5)
    for points in floats, whole:
        tree = KDTree(points)
        tree.farthest(points, 3)
        tree.count_within(points, 0.5)
        tree.nearest(points[0], 150)
    KDTree(wide).nearest(wide, 3)
    specialize(_tensor_cores._try_product, np.ones((2, 32), np.int64), np.ones((32, 2, 2, 2), np.int32))
    _index.are_usable, _index.Index._prunes = lambda _: True, lambda *_: False
    KDTree(wide).nearest(wide, 3)
    KDTree(wide).count_within(wide, 0.5)


if __name__ == "__main__":
    install(empty=np.ones)  # which accepts every point, and gives integers their own keys
    cuda.external_stream = lambda _: 0
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=H100)
    dispatcher.CUDADispatcher.specialize = specialize
    compile_every_route()
    for number, (name, ptx) in enumerate(compiled):
        for folder in sys.argv[1:]:
            Path(folder, f"{number:02}-{name}.ptx").write_text(ptx)
    for name, ptx in compiled:
        # Fusing a product into a sum would round differently from the CPU. Only the filter's codes may.
        assert "fma.rn.f64" not in ptx or name in ("_encode", "collect"), f"{name} fuses float64 arithmetic"
    sources = (file.read_text() for file in Path(sys.modules["nearwood.cuda"].__file__).parent.glob("*.py"))
    kernels = {
        name for source in sources for name in re.findall(r"@cuda\.jit(?!\(device).*\s+def (\w+)", source)
    }
    assert kernels == dict(compiled).keys(), f"no route reaches {kernels - dict(compiled).keys()}"
    print(f"{len(compiled)} kernels compile")
