"""Branches, loops, sequences and host calls."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from runtime.plans import (
    ACCUMULATE,
    DOUBLE,
    affine_plan,
    arena,
    argument,
    constant,
    floats,
    kernel,
    launch,
    map_text,
    output_of,
    plan,
    result,
)
from sporec_runtime import Program, load, save
from sporec_runtime.plan import (
    Branch,
    Buffer,
    Call,
    Copy,
    Loop,
    Read,
    Repeat,
    Reserve,
    Space,
    TensorSpec,
    Write,
)

X = np.float32([1, 2, 3, 4])
BOOL, COUNT = TensorSpec((), "bool"), TensorSpec((), "int64")
TAPE = Buffer(Space.SEQUENCE, 0)


def call(function="f", payload="", source=None, target=None):
    buffers = (source or argument(0), target or result(0))
    return Call(function, payload, (floats(4),), (floats(4),), buffers)


def calling(*tasks):
    return plan(arguments=(floats(4),), results=(floats(4),), tasks=tasks)


def test_a_loop_in_a_branch():
    """Doubles a number until it reaches 100, if asked to."""
    is_small = map_text("%c = fcmp olt float %x, 100.0\n%y = zext i1 %c to i8", target="i8")
    test = launch(1, result(0), arena(0))
    loop = Loop(arena(0), (launch(0, result(0), result(0)), test))
    program = Program(
        plan(
            kernels=(kernel(DOUBLE, 1), kernel(is_small, 1)),
            arguments=(BOOL, floats()),
            results=(floats(),),
            arena_bytes=1,
            tasks=(Copy(argument(1), result(0), 4), Branch(argument(0), (test, loop), ())),
        )
    )
    for is_asked, start, end in [(True, 3, 192), (False, 3, 3), (True, 500, 500)]:
        assert program.run([np.array(is_asked), np.array(start, np.float32)]) == [end]


def taping_plan(size=4):
    """Tapes 1, 2, 4, ... and then sums the tape from its end, writing the partial sums."""
    record = (Write(TAPE, arena(0), 4), launch(0, arena(0), arena(0)))
    idle = Repeat(argument(0), ())  # must leave the outer position alone
    replay = (Read(TAPE, arena(0), 4), launch(1, arena(0), arena(64)), idle)
    return plan(
        kernels=(kernel(DOUBLE, 1), kernel(ACCUMULATE, 1)),
        arguments=(COUNT,),
        results=(floats(4),),
        constants=(np.float32(1).tobytes(), bytes(16)),
        arena_bytes=68,
        sequences=1,
        tasks=(
            Copy(constant(0), arena(0), 4),
            Copy(constant(1), arena(64), 4),
            Copy(constant(1), result(0), 16),
            Reserve(TAPE, argument(0), size),
            Repeat(argument(0), record),
            Repeat(argument(0), (*replay, Write(result(0), arena(64), 4)), backward=True),
        ),
    )


def test_sequences_grow_and_positions_are_checked():
    program = Program(taping_plan())
    for count, sums in [(0, [0] * 4), (2, [3, 2, 0, 0]), (4, [15, 14, 12, 8]), (-1, [0] * 4)]:
        assert program.run([np.array(count)])[0].tolist() == sums
    with pytest.raises(ValueError, match="reached element 4999 of a sequence with room for 4"):
        program.run([np.array(5000)])


@pytest.mark.parametrize("count", [2**44, 2**63 - 1])
def test_an_impossible_sequence_is_a_memory_error(count):
    program = Program(taping_plan())
    with pytest.raises(MemoryError):
        program.run([np.array(count)])
    assert program.run([np.array(1)])[0].tolist() == [1, 0, 0, 0]


def test_a_host_function_gets_copies_and_is_looked_up_late():
    def negate(payload, arrays):
        assert payload == "text"
        arrays[0] *= -1
        return [arrays[0][::-1]]

    functions = {}
    program = Program(calling(call("print", "text")), functions)
    functions["print"] = negate
    x = X.copy()
    assert program.run([x])[0].tolist() == [-4, -3, -2, -1]
    assert np.array_equal(x, X)


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (None, TypeError, "'f' must return a sequence of arrays, not NoneType"),
        ([X, X], ValueError, r"'f' must return 1 array\(s\), not 2"),
        ([1.0], TypeError, "result 0 of the host function 'f' must be a numpy array"),
        ([X[:2]], ValueError, "must have shape"),
        ([np.zeros(4)], TypeError, "must have dtype float32"),
    ],
)
def test_a_host_function_s_results_are_checked(returned, error, message):
    with pytest.raises(error, match=message):
        Program(calling(call()), {"f": lambda *_: returned}).run([X])


def test_an_exception_passes_through_unchanged():
    error, functions = SystemExit("stop"), {}

    def fail(*_):
        raise error

    program = Program(calling(call()), functions)
    with pytest.raises(ValueError, match="host function 'f', which it was not given"):
        program.run([X])
    functions["f"] = fail
    with pytest.raises(SystemExit) as caught:
        program.run([X])
    assert caught.value is error
    functions["f"] = lambda _, arrays: arrays
    assert np.array_equal(program.run([X])[0], X)


@pytest.mark.parametrize("in_another_thread", [False, True])
def test_a_host_function_may_run_its_own_program(in_another_thread):
    """The call comes while the arena and the prepared weights are both in use."""
    base, large = affine_plan(4), Program(affine_plan(1 << 20))
    first, *rest = base.tasks

    def check(scale):
        assert np.array_equal(program.run([scale * X, scale * X], scale)[0], 5 * scale * X)

    def recurse(_, arrays):
        large.run([np.ones(1 << 20, np.float32)] * 2)
        if (scale := int(arrays[0][0])) < 3 and in_another_thread:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(check, scale + 1).result(timeout=60)
        elif scale < 3:
            check(scale + 1)
        return arrays

    program = Program(replace(base, tasks=(first, call(source=arena(0)), *rest)), {"f": recurse})
    check(1)
    check(1)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("IndexError", IndexError),
        *((name, RuntimeError) for name in ["SystemExit", "print", "Mine", "UnicodeDecodeError"]),
    ],
)
def test_the_built_in_raise(name, error):
    payload = json.dumps({"error": name, "parts": ["got ", None, "!"]})
    task = Call("raise", payload, (floats(4),) * 2, (floats(4),), (argument(0),) * 2 + (result(0),))
    with pytest.raises(error, match=r"got \[1. 2. 3. 4.\]!") as caught:
        Program(calling(task)).run([X])
    assert caught.type is error


def test_a_saved_model_loops_and_prints_with_numpy_alone(tmp_path):
    base, payload = taping_plan(), json.dumps({"parts": ["sums: ", None]})
    task = Call("print", payload, (floats(4),) * 2, (floats(4),), (result(0),) * 3)
    nested = Branch(constant(2), (task,), (Loop(constant(1), ()),))
    whole = replace(base, constants=(*base.constants, b"\1"), tasks=(*base.tasks, nested))
    save(tmp_path / "model.spx", whole, {}, 0)
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch_mlir", "llvmlite", "sporec_dialects"]))
import numpy as np, sporec_runtime
sporec_runtime.load({str(tmp_path / "model.spx")!r})(np.int64(3))"""
    assert output_of(script) == "sums: [7. 6. 4. 0.]"
    assert load(tmp_path / "model.spx")._program.plan == whole


def test_a_python_function_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="calls the Python function 'f', which a file cannot hold"):
        save(tmp_path / "model.spx", calling(Loop(argument(0), (call(),))), {}, 0)
    assert not list(tmp_path.iterdir())


def test_endless_loops_take_turns_stop_at_ctrl_c_and_let_the_process_exit():
    script = """
import os, signal, threading, time, plans
from sporec_runtime import Program
from sporec_runtime.plan import Call, Loop
signal.signal(signal.SIGINT, signal.default_int_handler)
def endless(*body):
    forever = plans.plan(constants=(b"\\1",), tasks=(Loop(plans.constant(0), body),))
    Program(forever, {"nap": lambda *_: time.sleep(0.001) or []}).run([])
for body in [(), (Call("nap", "", (), (), ()),)]:
    threading.Thread(target=endless, args=body, daemon=True).start()
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
start = time.monotonic()
try:
    endless()
except KeyboardInterrupt:
    print(time.monotonic() - start < 5, Program(plans.plan()).run([]))"""
    assert output_of(script) == "True []"


def nested(depth):
    tasks = (Copy(argument(0), result(0), 16),)
    for _ in range(depth):
        tasks = (Branch(argument(0), tasks, ()),)
    return calling(*tasks)


def test_nesting_has_a_limit(tmp_path):
    save(tmp_path / "model.spx", nested(128), {}, 0)
    assert np.array_equal(load(tmp_path / "model.spx")(X / 3), X / 3)
    with pytest.raises(ValueError, match="more than 128 deep"):
        Program(nested(129))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Branch(argument(0), (), (launch(0),)), "names kernel 0, but has 0"),
        (Loop(arena(0), ()), "1 bytes where 0 fit"),
        (Repeat(constant(0), ()), "8 bytes where 1 fit"),
        (Read(argument(0), result(0), 4), "outside any counted loop"),
        (Repeat(argument(0), (Read(TAPE, result(0), 4),)), "names sequence 0, but has 0"),
        (Repeat(argument(0), (Read(argument(0), result(0), 17),)), "17 bytes where 16 fit"),
        (Repeat(argument(0), (Write(argument(0), result(0), 4),)), "not list as updated"),
        (Reserve(arena(0), argument(0), 4), "reserves what is no sequence"),
        (Copy(TAPE, result(0), 4), "other than element by element"),
        (call(target=argument(0)), "not list as updated"),
        (call(source=constant(0)), "16 bytes where 1 fit"),
        (replace(call(), buffers=()), "0 buffers for 2 tensors"),
        ("jump", "unknown kind str"),
    ],
)
def test_bad_tasks(task, message):
    with pytest.raises(ValueError, match=message):
        Program(replace(calling(task), constants=(b"\0",)))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"setup": (call(),)}, "setup calls a host"), ({"sequences": 2**50}, "but reserves 0")],
)
def test_bad_plans(change, message):
    with pytest.raises(ValueError, match=message):
        Program(replace(calling(), **change))
