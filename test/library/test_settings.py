"""Layers and primitives follow a changed setting, can be copied, and name a mistake's line."""

import copy
import pickle

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, mint, nn, ops
from sporec.ops.operations import _grad_ops

IMAGES = Tensor(np.random.default_rng(0).normal(size=(2, 4, 4, 4)).astype("f4"))


def check(got, want):
    np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit])
@pytest.mark.parametrize(
    "make",
    [
        lambda op: nn.Dense(4, 4, "ones", "ones", activation=op),
        lambda op: nn.TimeDistributed(op, 1),
    ],
)
def test_a_layer_follows_the_primitive_that_it_holds(wrap, make):
    softmax = ops.Softmax()
    layer = make(softmax)
    run = wrap(layer)
    run(IMAGES)
    softmax.add_prim_attr("axis", 0)
    check(run(IMAGES), make(ops.Softmax(0))(IMAGES))


@pytest.mark.parametrize("wrap", [lambda function: function, ms.jit])
@pytest.mark.parametrize(
    ("kind", "given", "count"), [(ops.Conv2D, (2, 4), 2), (ops.MaxPool, (3,), 1)]
)
def test_a_window_follows_added_attributes(wrap, kind, given, count):
    primitive, inputs = pickle.loads(pickle.dumps(kind(*given))), [IMAGES] * count
    run = wrap(primitive)
    run(*inputs)
    primitive.add_prim_attr("pad_mode", "same").add_prim_attr("data_format", "NHWC")
    check(run(*inputs), kind(*given, pad_mode="same", data_format="NHWC")(*inputs))


@pytest.mark.parametrize(
    "kind", [mint.nn.ReLU, mint.nn.SELU, nn.ReLU, _grad_ops.ReluGrad, _grad_ops.MaximumGrad]
)
def test_a_made_class_is_found_again(kind):
    assert type(pickle.loads(pickle.dumps(copy.deepcopy(kind())))) is kind


def test_a_classic_name_is_no_method():
    assert ops.tensor_mul is ops.mul
    assert hasattr(Tensor, "multiply")
    assert not hasattr(Tensor, "tensor_mul")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ops.Add(IMAGES, IMAGES),
        lambda: nn.ReLU(IMAGES),
        lambda: nn.SequentialCell([ops.ReLU()]),
        lambda: nn.BatchNorm3d(4)(IMAGES),
        lambda: nn.Moments(5)(IMAGES),
        lambda: nn.TimeDistributed(nn.ReLU(), 1, 1)(IMAGES),
    ],
)
def test_a_mistake_names_its_line(mistake):
    with pytest.raises((TypeError, ValueError), match=f"py:{mistake.__code__.co_firstlineno}"):
        mistake()
