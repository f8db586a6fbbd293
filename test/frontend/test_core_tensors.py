"""Tensors, parameters and Cells as containers: nothing here needs a compiled graph."""

import copy
import pickle

import numpy as np
import pytest

import sporec as ms
from sporec import nn


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(np.ones(2, np.float32))
        self.count = ms.Parameter(0, requires_grad=False)


class Pair(nn.Cell):
    def __init__(self, first, second, auto_prefix=True):
        super().__init__(auto_prefix)
        self.first, self.second = first, second


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, ms.float32),
        ([[1, 2.5]], ms.float32),
        (3, ms.int64),
        ([True], ms.bool_),
        (np.float64(1), ms.float64),
        (np.ones((2, 3), np.uint8).T, ms.uint8),
    ],
)
def test_dtype_follows_the_data(data, dtype):
    x = ms.Tensor(data)
    assert (x.dtype, x.shape) == (dtype, np.shape(data))
    np.testing.assert_array_equal(x.asnumpy(), data)


def test_a_tensor_shares_no_memory_with_arrays():
    array = np.ones(2, np.float32)
    x = ms.Tensor(array)
    array[0] = x.asnumpy()[1] = 5
    assert x.tolist() == [1, 1]


def test_conversions():
    x = ms.Tensor([2.5])
    assert (float(x), int(x), bool(x), len(x), f"{x:.2f}") == (2.5, 2, True, 1, "2.50")
    assert repr(x) == "Tensor(shape=[1], dtype=Float32, value= [2.5])"
    with pytest.raises(ValueError, match=r"one element.*int64\[2\]"):
        bool(ms.Tensor([1, 2]))
    with pytest.raises(TypeError, match="cannot hold"):
        ms.Tensor("1", ms.float32)


def test_parameters_are_named_by_their_path():
    shared = Scale()
    net = Pair(Pair(Scale(), shared), None)
    assert [p.name for p in net.trainable_params()] == ["first.first.weight", "first.second.weight"]
    wrapper = Pair(net, net, auto_prefix=False)
    assert shared.count.name == "first.second.count"
    assert len(list(wrapper.get_parameters())) == 4
    assert list(wrapper.name_cells()) == ["first"]


def test_replacing_a_child_drops_its_parameters():
    net = Pair(Scale(), Scale())
    net.first = None
    assert list(net.parameters_dict()) == ["second.weight", "second.count"]


def test_cloning_a_parameter_tuple():
    (clone,) = ms.ParameterTuple(Scale().trainable_params()).clone("moments", "zeros")
    assert (clone.name, clone.tolist()) == ("moments.weight", [0, 0])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_cell_has_its_own_parameters(duplicate):
    net = nn.Dense(1, 1, weight_init="ones")
    other = duplicate(net)
    other.weight.set_data(3.0)
    assert (net.weight.item(), other.trainable_params()[0].item()) == (1, 3)


def test_loading_parameters():
    net = Scale()
    saved = {"net.weight": ms.Parameter(np.array([2.0, 3.0])), "other": ms.Parameter(1.0)}
    with pytest.warns(UserWarning, match=r"not in the checkpoint|prefix 'net.'|converting"):
        assert ms.load_param_into_net(net, saved, strict_load=True)[0] == ["weight", "count"]
        assert ms.load_param_into_net(net, saved) == (["count"], ["net.weight", "other"])
    assert (net.weight.tolist(), net.weight.dtype) == ([2, 3], ms.float32)
    with pytest.raises(RuntimeError, match=r"float32\[3\] into the parameter weight"):
        ms.load_param_into_net(net, {"weight": ms.Parameter([1.0, 2.0, 3.0])})


@pytest.mark.parametrize("setting", [{"device_target": "TPU"}, {"mode": 2}, {"colour": "red"}])
def test_unsupported_settings_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ms.set_context(**setting)
