"""Generated kernels keep within their buffers, and one that does not is caught."""

import numpy as np
import pytest

from compiler.programs import compile_function
from runtime import plans
from sanitizers import fences
from sanitizers.cases import KINDS, run_case
from sanitizers.guarding import guarding
from sporec_dialects import ops
from sporec_passes.targets.cpu import lines
from sporec_passes.targets.emitter import Vectors
from sporec_runtime import Program

pytestmark = pytest.mark.cpu_only
X = np.arange(15, dtype=np.float32)


@pytest.fixture
def tally():
    with guarding() as tally:
        yield tally


@pytest.mark.parametrize("kind", KINDS)
def test_random_programs_keep_within_their_buffers(tally, kind):
    for seed in (1, 2):
        run_case(kind, seed)
    assert tally.launches


def twice_summed(x):
    total = ops.Cumulative(0, False, "sum")
    return [total(total(x))]


@pytest.mark.parametrize(("shift", "byte"), [(1, 60), (-1, -4)])
@pytest.mark.parametrize(("weights", "space"), [({}, "arena"), ({0: "w"}, "prepared")])
def test_a_store_beside_an_intermediate_is_caught(tally, monkeypatch, shift, byte, weights, space):
    store = Vectors.store
    monkeypatch.setattr(Vectors, "store", lambda s, to, at, *rest: store(s, to, at + shift, *rest))
    program = Program(compile_function(twice_summed, [X], parameters=weights).plan)
    with pytest.raises(fences.KernelFault, match=rf"byte {byte} of buffer 1 \({space}\), .* 60$"):
        program.run([X])


def test_too_little_scratch_is_caught(tally, monkeypatch):
    monkeypatch.setattr(lines, "_SORT_WORDS", 2)
    program = Program(compile_function(lambda x: [ops.ArgSort(0, False, 15)(x)], [X]).plan)
    with pytest.raises(fences.KernelFault, match="of its scratch, which has 240"):
        program.run([X])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%at = getelementptr i8, ptr %b0, i64 3\nload volatile i8, ptr %at", "byte 3 of x"),
        ("%at = getelementptr i8, ptr %b1, i64 -99999\nstore i8 0, ptr %at", "byte -99999 of y"),
        ("store i8 0, ptr %b0", "byte 0 of x, which it may only read"),
        ("store i32 0, ptr %b1", "leaves byte 4 of y"),
        ("%old = load i64, ptr %scratch\nstore i64 %old, ptr %b1", "leaves byte 0 of y"),
        ("store i64 %i, ptr %b1", "leaves byte 0 of y"),
    ],
    ids=["one byte", "far", "into an operand", "unwritten", "stale scratch", "items that clash"],
)
def test_each_kind_of_fault_is_named(body, message):
    memories = [fences.Memory("x", 3, np.ones(3, "u1"), False), fences.Memory("y", 8, None, True)]
    with pytest.raises(fences.KernelFault, match=message):
        fences.check(plans.kernel(plans.kernel_text(body), 2, 8), memories, [0, 1])
