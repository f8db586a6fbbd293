"""Python's own state ends as it does eagerly, whether a trace is kept, repeated or given up."""

import contextlib
import copy
import io
import logging
import os
import sys
import warnings

import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops
from sporec.common.initializer import initializer

pytestmark = pytest.mark.filterwarnings("error")
ONE, MINUS_ONE = ms.Tensor([1.0]), ms.Tensor([-1.0])


def falls_back(reason=""):
    return pytest.warns(UserWarning, match=f"runs eagerly.*{reason}")


def test_an_abandoned_trace_takes_back_what_our_setters_did():
    net, p = nn.SequentialCell(nn.ReLU()).set_train(), ms.Parameter(ONE)
    seen = []

    @ms.jit
    def fn(x):
        seen.append((net[0].training, p.requires_grad, net.requires_grad, len(net), p.name))
        net.set_train(False).set_grad().append(nn.ReLU())
        p.requires_grad, p.name = False, "renamed"
        return x.asnumpy()

    with falls_back():
        fn(ONE)
    assert seen == [(True, True, False, 1, "Parameter")]


def test_a_function_that_sets_the_mode_sets_it_each_time():
    net = nn.ReLU()
    evaluate = ms.jit(lambda x: net.set_train(False)(x + 1))
    for _ in range(2):
        net.set_train()
        evaluate(ONE)
        assert not net.training


@pytest.mark.parametrize("form", ["generator", "class", "decorator"])
def test_an_abandoned_trace_takes_back_what_a_context_manager_did(form):
    settings = {"scale": 1}

    @contextlib.contextmanager
    def doubled():
        settings["scale"] *= 2
        yield
        settings["scale"] //= 2

    class Doubled:
        def __enter__(self):
            settings["scale"] *= 2

        def __exit__(self, kind, *error):
            if kind is None:
                settings["scale"] //= 2

    def scaled(x):
        return x.asnumpy() * settings["scale"]

    def within(x):
        with doubled() if form == "generator" else Doubled():
            return scaled(x)

    with falls_back():
        result = ms.jit(doubled()(scaled) if form == "decorator" else within)(ONE)
    assert (result.tolist(), settings) == ([2], {"scale": 1})


@pytest.mark.parametrize(
    "take", [next, lambda it: it.__next__(), lambda it: next(iter(k for k in it))]
)
@pytest.mark.parametrize("is_argument", [False, True])
def test_each_call_advances_an_outside_iterator(take, is_argument):
    steps = iter([1.0, 2.0, 3.0])
    fn = ms.jit(lambda x, given: x * take(given or steps))
    with falls_back("advance an iterator"):
        assert [fn(ONE, is_argument and steps).item() for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("effect", ["warn", "log", "write", "os", "exit", "train", "freeze", "tag"])
def test_an_effect_waits_for_its_branch(effect, tmp_path):
    stream, logger = io.StringIO(), logging.Logger("own")
    logger.addHandler(logging.StreamHandler(stream))
    net, p = nn.ReLU(), ms.Parameter(ONE)
    act = {
        "warn": lambda: warnings.warn("positive", stacklevel=1),
        "log": lambda: logger.error("positive"),
        "write": lambda: stream.write("positive"),
        "os": lambda: os.utime(tmp_path, (0, 0)),
        "exit": lambda: sys.exit("positive"),
        "train": net.set_train,
        "freeze": lambda: setattr(p, "requires_grad", False),
        "tag": lambda: setattr(p, "name", "renamed"),
    }[effect]

    @ms.jit
    def fn(x):
        if x > 0:
            act()
        return x

    with falls_back() as caught:
        fn(MINUS_ONE)
    assert (len(caught), stream.getvalue(), tmp_path.stat().st_mtime > 0) == (1, "", True)
    assert (net.training, p.requires_grad, p.name) == (False, True, "Parameter")


def test_a_write_to_a_local_class_waits_for_its_branch():
    @ms.jit
    def fn(x):
        class Settings:
            scale = 1

        if x > 0:
            Settings.scale = 2
        return x * Settings.scale

    with falls_back():
        assert [fn(MINUS_ONE).item(), fn(ONE).item()] == [-1, 2]


@pytest.mark.parametrize("make", [ms.Parameter, copy.deepcopy])
def test_what_a_call_makes_starts_anew(make):
    @ms.jit
    def fn(x):
        total = make(ONE)
        total.add_(x)
        return total * 1

    assert [fn(ONE).item() for _ in range(3)] == [2] * 3


def test_a_parameter_made_in_a_loop_starts_anew_at_each_step():
    @ms.jit
    def fn(x, n):
        for _ in range(n):
            x = ms.Parameter(ONE).add_(x) * 1
        return x

    with falls_back("Parameter is made"):
        assert fn(ONE, ms.Tensor(3)).item() == 4


def test_compile_refuses_to_keep_the_state_of_a_local_parameter():
    with pytest.raises(TypeError, match="makes a Parameter and assigns it"):
        ms.compile(lambda x: ms.Parameter(ONE).add_(x) * 1, ONE)


def test_a_lazy_parameter_is_made_once():
    layers, traces = {}, []

    @ms.jit
    def fn(x):
        traces.append(1)
        if "dense" not in layers:
            layers["dense"] = nn.Dense(1, 1)
        return layers["dense"](x[None])

    assert len({fn(ONE).item() for _ in range(6)}) == 1
    assert len(traces) == 2


def test_calls_share_nothing_that_they_store_or_return():
    class Report:
        count = 0

    stored = {}
    store = ms.jit(lambda: stored.update(zeros=ops.zeros(1)))
    give, report = ms.jit(lambda: (np.zeros(1), {1})), ms.jit(lambda: [Report()])
    for _ in range(3):
        store()
        array, members = give()
        (made,) = report()
        assert (stored["zeros"].item(), array[0], members, made.count) == (0, 0, {1}, 0)
        stored["zeros"].add_(1)
        array[0], made.count = 1, 1
        members.add(2)


def test_a_random_initializer_in_a_trace_warns():
    with pytest.warns(UserWarning, match="a random initializer, which runs only when it is traced"):
        ms.jit(lambda: initializer("normal", (2,)) * 1)()


def test_an_error_that_the_graph_raises_names_its_line():
    @ms.jit(fullgraph=True)
    def fn(x):
        if x > 0:
            raise KeyError("positive")
        return x

    with pytest.raises(KeyError) as caught:
        fn(ONE)
    line = fn.__wrapped__.__code__.co_firstlineno + 3
    assert caught.value.__notes__ == [f"raised at {__file__}:{line}"]
