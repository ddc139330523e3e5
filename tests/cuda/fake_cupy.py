"""NumPy in place of CuPy, for machines without a GPU."""

import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np


class Stream(nullcontext):
    ptr = 0

    @classmethod
    def from_external(cls, other):
        stream = cls()
        version, stream.ptr = other.__cuda_stream__()
        assert version == 0
        return stream

    def synchronize(self):
        pass


class Device(nullcontext):
    id = 0


def asnumpy(array, out=None):
    return array.copy() if out is None else np.copyto(out, array)


def module(name, **contents):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(contents)


def install(**changes):
    runtime = SimpleNamespace(getDevice=int)
    cuda = SimpleNamespace(Device=Device, Stream=Stream, get_current_stream=Stream, runtime=runtime)
    module("cupy", __getattr__=lambda name: getattr(np, name), asnumpy=asnumpy, cuda=cuda, **changes)
