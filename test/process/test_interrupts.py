import os
import random
import signal
import threading

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from process import interrupting
from sporec import ops
from sporec_dialects import dialect


@pytest.fixture(autouse=True)
def default_handler():
    with interrupting.default_handler():
        yield


def stop_once_it_runs(work):
    """Ctrl-C comes when the work has launched more kernels than anything but a loop would."""
    start, is_over = sporec_runtime.launch_count(), threading.Event()

    def watch():
        while not is_over.wait(0.005):
            if sporec_runtime.launch_count() > start + 100:
                os.kill(os.getpid(), signal.SIGINT)
                break

    (watcher := threading.Thread(target=watch)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        is_over.set()
        watcher.join()


def halved_down_to(x, least):
    while x.sum() > least:
        x = x / 2
    return x


def test_an_endless_loop_stops_and_then_works(target):
    function, x = ms.jit(halved_down_to), ms.Tensor(np.full(4, 8, np.float32))
    stop_once_it_runs(lambda: function(x, ms.Tensor(-1.0)).asnumpy())
    assert function(x, ms.Tensor(4.0)).tolist() == [1] * 4


def test_a_long_counted_loop_stops_and_then_works():
    @ms.jit
    def function(x, count):
        for _ in range(count):
            x = ops.minimum(x + 1, 5)
        return x

    stop_once_it_runs(lambda: function(ms.Tensor(0.0), ms.Tensor(1 << 60)))
    assert function(ms.Tensor(0.0), ms.Tensor(3)).item() == 3


def test_an_eager_update_behind_an_endless_loop_is_dropped():
    weight = ms.Parameter(np.full(4, 8, np.float32))
    function, doubled = ms.jit(halved_down_to), weight * 2

    def step(least):
        value, _ = ms.value_and_grad(lambda x: function(x * weight, least).sum())(ms.Tensor(1.0))
        weight.set_data(weight + value)
        return weight.tolist()

    stop_once_it_runs(lambda: step(ms.Tensor(-1.0)))
    assert weight.tolist() == [8] * 4 and doubled.tolist() == [16] * 4
    assert step(ms.Tensor(4.0)) == [12] * 4


def test_an_interrupt_at_the_end_of_a_run_repeats_no_update(mode, monkeypatch):
    training, run = interrupting.Training(), sporec_runtime.Program.run

    def run_and_interrupt(*arguments):
        results = run(*arguments)
        signal.raise_signal(signal.SIGINT)
        return results

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sporec_runtime.Program, "run", run_and_interrupt)
        training.work()
    training.check()


def test_an_interrupt_within_a_call_from_mlir(monkeypatch, compile_anew):
    decode = dialect.decode
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            dialect, "decode", lambda *given: signal.raise_signal(signal.SIGINT) or decode(*given)
        )
        compile_anew()
    compile_anew()


def test_an_interrupted_trace_leaves_no_stand_in_behind():
    kept, stops = {}, iter([True])

    def pause():
        if next(stops, False):
            signal.raise_signal(signal.SIGINT)

    pause._sporec_opaque = True

    @ms.jit
    def function(x):
        if "doubled" not in kept:
            kept["doubled"] = x * 2
        pause()
        return x + kept["doubled"]

    with pytest.raises(KeyboardInterrupt):
        function(ms.Tensor(1.0))
    assert function(ms.Tensor(1.0)).item() == 3


@pytest.mark.parametrize("case", [interrupting.Compiling, interrupting.Mapping])
def test_random_points_of_a_first_call(case):
    assert interrupting.interrupt_at_many_points(case, 8, random.Random(0))


def test_random_points_of_a_training_step(mode):
    assert interrupting.interrupt_at_many_points(interrupting.Training, 12, random.Random(0))
