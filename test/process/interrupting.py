"""Sends Ctrl-C at a chosen point of some work, and checks what that leaves behind."""

import contextlib
import gc
import itertools
import secrets
import signal
import sys
import threading
import warnings

import numpy as np

import sporec as ms
from sporec import nn, ops
from sporec._capture import Guards
from sporec._state import state
from sporec_dialects.exclusion import compiler_lock


@contextlib.contextmanager
def default_handler():
    """A process may have inherited SIGINT as ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def interrupted(work, point):
    """The number of points passed, and the interrupt. Python takes signals at calls and returns."""
    passed, caught, swallowed = itertools.count(), None, []

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(passed) == point:
            signal.raise_signal(signal.SIGINT)

    # Python drops what a finalizer raises.
    hook, sys.unraisablehook = sys.unraisablehook, swallowed.append
    try:
        try:
            sys.setprofile(profile)
            work()
        finally:
            sys.setprofile(None)
    except KeyboardInterrupt as interrupt:
        caught = interrupt
    finally:
        sys.unraisablehook = hook
    count = next(passed)
    assert caught or swallowed or not 0 <= point < count, "the interrupt was lost"
    return count, caught


def settings():
    is_free = []

    def try_the_lock():
        with compiler_lock:
            is_free.append(True)

    (thread := threading.Thread(target=try_the_lock, daemon=True)).start()
    thread.join(30)
    recording = state.scope, state.site, state.is_eager, Guards.current()
    process = gc.isenabled(), sys.getrecursionlimit(), round(sys.getswitchinterval(), 5)
    return is_free, recording, process, signal.getsignal(signal.SIGINT), list(warnings.filters)


class Compiling:
    """The first call of a function with a branch, a loop and a gradient, and one new kernel."""

    def __init__(self, is_new=True):
        self.scale = scale = 1 + secrets.randbelow(1 << 20) / (1 << 20) * is_new
        self.x = np.linspace(1, 2, 8, dtype=np.float32)

        def function(x):
            while x.sum() < 20:
                x = x * 2
            return (x * x if x[0] > 0 else -x).sum() * scale

        self.function = ms.jit(ms.grad(function))

    def work(self):
        return self.function(ms.Tensor(self.x)).asnumpy()

    def check(self):
        np.testing.assert_allclose(self.work(), 8 * self.x * self.scale, rtol=1e-5)


class Tracing(Compiling):
    """The same, but its plan is known."""

    def __init__(self):
        super().__init__(is_new=False)


class Training:
    """A step, which afterwards has happened once or not at all."""

    def __init__(self, size=2048):
        self.weight = weight = ms.Parameter(np.ones(size, np.float32), "weight")

        class Loss(nn.Cell):
            def __init__(self):
                super().__init__()
                self.weight = weight

            def construct(self, x):
                return (self.weight * x).sum()

        self.x, self.results = ms.Tensor(np.ones(size, np.float32)), []
        self.step = nn.TrainOneStepCell(Loss(), nn.SGD([weight], 0.25))
        self.step(self.x).asnumpy()

    def work(self):
        self.results.append(self.weight * 2)
        self.results.append(self.step(self.x))
        self.results[-1].asnumpy()

    def check(self):
        (value,) = np.unique(self.weight.asnumpy())
        assert value in (0.5, 0.75), value
        self.step(self.x).asnumpy()
        assert (self.weight.asnumpy() == value - 0.25).all()
        for result, expected in zip(self.results, (1.5, 0.75 * self.x.size), strict=False):
            assert (result.asnumpy() == expected).all()


class SmallTraining(Training):
    def __init__(self):
        super().__init__(4)


class Mapping:
    def work(self):
        x = ms.Tensor(np.ones((3, 2), np.float32))
        return ms.vmap(ms.grad(lambda row: ops.square(row).sum()))(x).asnumpy()

    def check(self):
        assert (self.work() == 2).all()


def interrupt_at_many_points(case, count, generator):
    """Gives how many interrupts reached the caller."""
    case().work()
    total, _ = interrupted(case().work, -1)
    reached = 0
    with default_handler():
        for point in generator.sample(range(total), min(count, total)):
            instance, before = case(), settings()
            # The interrupt stays alive with its frames, as it does at a prompt.
            _, interrupt = interrupted(instance.work, point)
            try:
                assert settings() == before
                instance.check()
            except BaseException as failure:
                raise failure from interrupt
            reached += bool(interrupt)
    return reached
