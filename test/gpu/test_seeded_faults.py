"""Faults put into the compiler's own schedules, which the simulator must find."""

import itertools

import numpy as np
import pytest

from compiler.programs import assert_same, run_op
from sporec_dialects import ops
from sporec_passes.targets.gpu import block, cores, matmul, operands

RNG = np.random.default_rng(0)
A, B = (RNG.integers(-2, 3, shape).astype(np.float16) for shape in ((40, 392), (392, 24)))


@pytest.fixture(autouse=True)
def own_cache(gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))


def multiply():
    assert_same(run_op(ops.MatMul(0, 1), A, B), A @ B)


def test_the_unchanged_kernel_is_right():
    multiply()


@pytest.mark.parametrize("number", range(3), ids=["each step", "before the sums", "after them"])
def test_a_barrier_removed(monkeypatch, number):
    barrier, count = block.Block.barrier, itertools.count()
    monkeypatch.setattr(block.Block, "barrier", lambda self: next(count) == number or barrier(self))
    with pytest.raises(RuntimeError, match="of shared memory races with"):
        multiply()


def test_a_copy_that_is_not_waited_for(monkeypatch):
    wait = matmul.nvvm.cp_async_wait_group
    monkeypatch.setattr(matmul.nvvm, "cp_async_wait_group", lambda pending: wait(pending + 1))
    with pytest.raises(RuntimeError, match="shared memory"):
        multiply()


def test_a_wrong_fragment_index(monkeypatch):
    quarter = cores._quarter
    monkeypatch.setattr(cores, "_quarter", lambda number, is_left: quarter(number, False))
    with pytest.raises(AssertionError, match="Mismatched elements"):
        multiply()


def test_a_missing_mask_on_a_copy(monkeypatch):
    piece = operands._Piece
    monkeypatch.setattr(operands, "_Piece", lambda exists, _, *rest: piece(exists, (), *rest))
    with pytest.raises(RuntimeError, match=r"of buffer [01] is outside its"):
        multiply()


def test_a_missing_mask_on_the_last_block(monkeypatch):
    monkeypatch.setattr(block.Block, "all_hold", lambda self, conditions: None)
    with pytest.raises(RuntimeError, match="is outside its 4000 bytes"):
        run_op(ops.Neg(), np.ones(1000, np.float32))
