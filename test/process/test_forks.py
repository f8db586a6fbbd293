import contextlib
import gc
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporec as ms
from process.children import in_child
from process.interrupting import default_handler
from sporec import nn, ops
from sporec_dialects.exclusion import interrupts_held
from sporec_passes.targets import codegen

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")


@contextlib.contextmanager
def meanwhile(work):
    is_over, has_begun, errors = threading.Event(), threading.Event(), []

    def repeat():
        try:
            while not is_over.is_set():
                work()
                has_begun.set()
        except BaseException as error:
            errors.append(error)
            has_begun.set()

    (thread := threading.Thread(target=repeat)).start()
    try:
        has_begun.wait()
        yield
    finally:
        is_over.set()
        thread.join()
    assert not errors


def test_a_child_trains_on_and_its_parent_is_unchanged(mode):
    net, x = nn.Dense(64, 64), ms.Tensor(np.ones((32, 64), np.float32))
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.get_parameters()))
    step(x, x)  # whose update is still waiting in PyNative
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put([step(x, x).item() for _ in range(3)]))
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert results.get() == [step(x, x).item() for _ in range(3)]


def test_a_fork_while_another_thread_compiles(compile_anew):
    def child():
        assert gc.isenabled()
        compile_anew(offset=1)

    with meanwhile(compile_anew):
        for _ in range(4):
            in_child(child)


def test_a_fork_while_another_thread_draws_and_runs(target):
    function, x = ms.jit(lambda x: x + 1), ms.Tensor(np.ones(4096, np.float32))

    def work():
        assert (function(x).asnumpy() == 2).all()
        assert (ops.rand(4).asnumpy() < 1).all()

    with meanwhile(work):
        for _ in range(4):
            in_child(work)


def test_a_child_hears_ctrl_c_though_its_parent_was_holding_it_back():
    def child():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    with default_handler(), interrupts_held(), ThreadPoolExecutor(1) as thread:
        thread.submit(in_child, child).result()


def test_later_kernels_are_made_by_children_that_a_fork_does_not_share(monkeypatch, compile_anew):
    makers = codegen._makers
    monkeypatch.setattr(codegen, "_KERNELS_IN_A_PROCESS", 5)
    monkeypatch.setattr(makers, "_made", 5)
    makers.dismiss()
    try:
        compile_anew()
        first = makers._child
        in_child(lambda: (compile_anew(offset=1), makers.dismiss()))
        compile_anew()
        assert makers._child is first
        compile_anew()
        assert makers._child is not first and first.returncode is not None
        with pytest.raises(RuntimeError, match="LLVM IR parsing error"):
            codegen.object_code("nonsense", codegen.host_machine("x86_64", ()))
    finally:
        makers.dismiss()


@pytest.mark.parametrize("executable", ["/no/such/python", "/bin/false"])
def test_a_process_that_cannot_start_python_goes_on(executable, monkeypatch, compile_anew):
    monkeypatch.setattr(codegen, "_makers", codegen._Makers())
    monkeypatch.setattr(codegen, "_KERNELS_IN_A_PROCESS", 0)
    monkeypatch.setattr(codegen.sys, "executable", executable)
    with pytest.warns(UserWarning, match="cannot run LLVM in a child process") as given:
        compile_anew()
        compile_anew()
    assert len(given) == 1
