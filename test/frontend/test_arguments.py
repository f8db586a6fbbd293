"""A compiled or transformed function gets its arguments as the caller gave them."""

from collections import OrderedDict, defaultdict

import numpy as np
import pytest

import sporec as ms
from sporec import ops

pytestmark = pytest.mark.filterwarnings("error")


class Forwarding(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Mirroring(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Namespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Ordered(Forwarding, OrderedDict):
    pass


class Batch(list):
    def __init__(self, first, scale):
        super().__init__([first])
        self.scale = scale


CONFIGS = pytest.mark.parametrize("kind", [Forwarding, Mirroring, Namespace, Ordered])


@CONFIGS
def test_a_configuration_stays_whole_and_guarded(kind):
    config, x = kind(scale=2.0), ms.Tensor([1.0])
    fn = ms.jit(lambda x, given: x * given.scale * given["scale"] * (given is config))
    assert fn(x, config).item() == 4
    config["scale"] = 3.0
    assert fn(x, config).item() == 3 * config.scale
    assert ms.vmap(lambda x, given: x * given.scale, (0, None))(x, config).item() == config.scale


@CONFIGS
def test_a_dict_of_tensors_keeps_its_class(kind):
    fn = ms.jit(lambda given: kind(y=given.x * given.scale))
    for value in (1.0, 2.0):
        result = fn(kind(x=ms.Tensor(value), scale=2))
        assert (type(result), result.y.item(), result["y"].item()) == (kind, 2 * value, 2 * value)


def test_a_list_keeps_its_class_and_attributes():
    fn = ms.jit(lambda batch: batch[0] * batch.scale)
    assert [fn(Batch(ms.Tensor(1.0), scale)).item() for scale in (2, 3)] == [2, 3]


def test_a_defaultdict_keeps_its_default():
    x, counts = ms.Tensor(1.0), defaultdict(float)
    assert ms.jit(lambda x, given: x + given["new"])(x, counts).item() == 1
    assert counts == {"new": 0}
    assert ms.jit(lambda given: given)(defaultdict(list, x=x))["new"] == []


def test_equal_values_of_other_kinds_are_told_apart():
    x, echo = ms.Tensor(1.0), ms.jit(lambda given: repr(given if np.isscalar(given) else [*given]))
    assert [echo({key: x}) for key in (1, 1.0, True)] == ["[1]", "[1.0]", "[True]"]
    zeros = np.float32(0), np.float32(-0.0)
    echo = ms.jit(lambda zero: bool(np.signbit(zero)))
    assert [echo(zero) for zero in zeros] == [False, True]


def test_a_tensor_given_twice_is_one_tensor():
    @ms.jit(fullgraph=True)
    def fn(q, k):
        q.add_(1)
        return k * (10 if q is k else 1)

    x = ms.Tensor(1.0)
    assert [fn(x, x).item(), fn(x, ms.Tensor(5.0)).item(), x.item()] == [20, 5, 3]


def test_the_examples_of_compile_may_repeat():
    x = ms.Tensor(1.0)
    assert ms.compile(lambda a, b: a - b, x, x)(ms.Tensor(3.0), x).item() == 2


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_a_parameter_at_grad_position_is_watched_as_a_weight(wrap):
    p = ms.Parameter(ms.Tensor(3.0), name="p")

    def fn(a):
        assert a is p and a.name == "p"
        result = a * p
        ops.assign_add(a, 1)
        return result

    of_input, (of_weight,) = wrap(ms.grad(fn, 0, [p]))(p)
    assert (of_input.item(), of_weight.item(), p.item()) == (6, 6, 4)
    tangents = ms.Tensor(1.0), ms.Tensor(2.0)
    assert wrap(lambda: ms.jvp(ops.mul, (p, p), tangents))()[1].item() == 24
