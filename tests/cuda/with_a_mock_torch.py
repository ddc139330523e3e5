"""For the simulator: the tensors of a PyTorch whose streams lack `__cuda_stream__`, as before 2.10."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cuda.fake_cupy import Stream


class Tensor:
    is_cuda, device = True, SimpleNamespace(index=0)

    def __init__(self, values):
        self.values = np.asarray(values)

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def detach(self):
        return self

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def element_size(self):
        return self.values.itemsize


class MaskedTensor(Tensor):
    def get_mask(self):
        return self.values > 0


@pytest.fixture(autouse=True)
def torch(monkeypatch):
    cuda = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=1234))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, from_dlpack=Tensor, cuda=cuda))


def test_tensors_are_searched_on_their_own_stream(tree_class, monkeypatch):
    waited_for = []
    monkeypatch.setattr(Stream, "synchronize", lambda stream: waited_for.append(stream.ptr))
    found = tree_class(Tensor([[0.0], [5.0]])).nearest(Tensor([[4.0]]), max_distance=Tensor([2.0]))
    assert (found.distances.values.tolist(), found.ids.values.tolist()) == ([[1]], [[1]])
    assert waited_for == [1234, 1234]


def test_a_masked_tensor_is_refused(tree_class):
    with pytest.raises(ValueError, match="points is a masked tensor"):
        tree_class(MaskedTensor([[0.0], [5.0]]))
