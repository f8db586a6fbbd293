"""GPU plans on the simulator: each kind of task, memory, replay, errors and files."""

import functools
import gc
import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from runtime.plans import arena, argument, constant, floats, launch, plan, prepared, result
from sporec_runtime import Program, _simulator
from sporec_runtime import gpu as devices
from sporec_runtime import plan as p
from sporec_runtime.gpu import _simulated

pytestmark = pytest.mark.usefixtures("gpu")

X, BYTES = np.arange(16, dtype=np.float32), 64
COUNT, FLAG = p.TensorSpec((), "int64"), p.TensorSpec((), "bool")
SEQUENCE = p.Buffer(p.Space.SEQUENCE, 0)


@functools.cache
def doubling():
    return ms.compile(lambda x: x * 2, X)._compiled.plan


def on_gpu(**fields):
    defaults = {"arguments": (floats(16),), "results": (floats(16),), "kernels": doubling().kernels}
    return plan(**{"architecture": "sm_80", **defaults, **fields})


def chain(length):
    """Doubles that many times."""
    buffers = [argument(0), *[arena(0)] * (length - 1), result(0)]
    tasks = (p.Launch(0, tuple(buffers[at : at + 2]), f"model.py:{at}") for at in range(length))
    return on_gpu(tasks=tuple(tasks), arena_bytes=BYTES)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected)


def test_a_replay_follows_its_buffers_and_changes_only_their_launches(monkeypatch):
    changed, change = [], _simulated._Graph.change
    monkeypatch.setattr(
        _simulated._Graph, "change", lambda g, at, work: changed.append(at) or change(g, at, work)
    )
    program, before = Program(chain(10), device_results=True), sporec_runtime.launch_count()
    inputs = [devices.asarray(X + step) for step in range(5)]
    results = [program.run([x])[0] for x in inputs]
    assert sorted(changed) == [0, 0, 0, 9, 9, 9]
    assert sporec_runtime.launch_count() - before == 50
    for step, found in enumerate(results):
        assert_same(found.numpy(), (X + step) * 1024)
    larger = replace(chain(2), arena_bytes=2 * devices.current().arenas[-1].nbytes)
    Program(larger).run([X])  # which moves the arena
    assert_same(program.run([X])[0].numpy(), X * 1024)


def test_setup_runs_when_the_key_changes():
    program = Program(
        on_gpu(
            parameters=(0,),
            prepared_bytes=BYTES,
            setup=(launch(0, argument(0), prepared(0)),),
            tasks=(launch(0, prepared(0), result(0)),),
        )
    )
    for given, key, used in [(1, "a", 1), (2, "a", 1), (3, "b", 3), (4, None, 4), (5, None, 5)]:
        assert_same(program.run([X * given], key)[0], X * used * 4)


def test_what_no_kernel_wrote_is_poison_also_in_reused_memory():
    Program(chain(2)).run([X])
    unwritten = on_gpu(tasks=(p.Copy(arena(0), result(0), 32),), arena_bytes=BYTES)
    assert np.isnan(Program(unwritten).run([X])[0]).all()


def test_a_kernel_with_no_items_is_not_launched():
    empty = replace(chain(3), kernels=(replace(doubling().kernels[0], items=0, simulated=b""),))
    before = sporec_runtime.launch_count()
    Program(empty).run([X])
    assert sporec_runtime.launch_count() == before


def reversing():
    """Reverses the first `count` rows of 4 through a sequence, if a flag says so."""
    count = argument(1)
    rows = (
        p.Reserve(SEQUENCE, count, 16),
        p.Repeat(count, (p.Read(argument(0), arena(0), 16), p.Write(SEQUENCE, arena(0), 16))),
        p.Repeat(
            count,
            (
                p.Copy(result(0), arena(0), 48),
                p.Read(SEQUENCE, arena(64), 16),
                p.Call("push", "", (floats(12), floats(4)), (floats(16),), BUFFERS),
            ),
            backward=True,
        ),
    )
    return {
        "kernels": (),
        "arguments": (floats(16), COUNT, FLAG),
        "results": (floats(16),),
        "constants": (b"x", np.full(16, 7, np.float32).tobytes()),
        "arena_bytes": 128,
        "sequences": 1,
        "tasks": (p.Copy(constant(1), result(0), BYTES), p.Branch(argument(2), rows, ())),
    }


BUFFERS = (arena(0), arena(64), result(0))


def test_control_tasks_do_what_they_do_on_the_cpu():
    functions = {"push": lambda payload, arrays: [np.concatenate(arrays[::-1]) + 1]}
    cpu, device = (Program(make(**reversing()), functions) for make in (plan, on_gpu))
    for count, flag in [(2, True), (4, True), (0, True), (-3, True), (3, False), (1, True)]:
        arguments = [X, np.array(count), np.array(flag)]
        assert_same(device.run(arguments)[0], cpu.run(arguments)[0])
    with pytest.raises(ValueError, match="reached element 4 of a sequence with room for 4"):
        device.run([X, np.array(5), np.array(True)])
    with pytest.raises(MemoryError, match="smaller batch"):
        device.run([X, np.array(1 << 62), np.array(True)])


def test_a_loop_runs_until_its_body_clears_the_flag():
    check = p.Call("small", "", (floats(16),), (FLAG,), (result(0), arena(0)))
    body = (launch(0, result(0), result(0)), check)
    tasks = (p.Copy(argument(0), result(0), BYTES), check, p.Loop(arena(0), body))
    functions = {"small": lambda payload, arrays: [np.array(arrays[0][1] < 100)]}
    assert_same(Program(on_gpu(tasks=tasks, arena_bytes=64), functions).run([X])[0], X * 128)


def test_a_host_function_may_run_its_own_program_on_any_thread():
    def inner(payload, arrays):
        if arrays[0][1] > 4:
            return arrays
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(program.run, arrays).result(timeout=60)

    call = p.Call("inner", "", (floats(16),), (floats(16),), (arena(0), arena(64)))
    tasks = (launch(0, argument(0), arena(0)), call, launch(0, arena(0), result(0)))
    program = Program(on_gpu(tasks=tasks, arena_bytes=128), {"inner": inner})
    assert_same(program.run([X])[0], X * 4)


def test_an_endless_loop_leaves_other_threads_their_turn():
    flag = devices.asarray(np.array(True))
    endless = Program(on_gpu(arguments=(FLAG,), results=(), tasks=(p.Loop(argument(0), ()),)))
    clear = p.Copy(constant(0), argument(0), 1)
    ending = on_gpu(arguments=(FLAG,), results=(), updated=(0,), constants=(b"\0",), tasks=(clear,))
    before = devices.current().downloaded_bytes
    (thread := threading.Thread(target=endless.run, args=([flag],), daemon=True)).start()
    while devices.current().downloaded_bytes == before:
        thread.join(0.001)
    Program(ending).run([flag])
    thread.join(60)
    assert not thread.is_alive()


@pytest.mark.parametrize("place", [np.array, devices.asarray], ids=["host", "device"])
def test_arguments_that_share_memory(place):
    tasks = (launch(0, argument(0), argument(0)), p.Copy(argument(1), result(0), BYTES))
    updating = on_gpu(arguments=(floats(16), floats(16)), updated=(0,), tasks=tasks)
    x = place(X)
    assert_same(Program(updating).run([x, x])[0], X)
    assert_same(x if place is np.array else x.numpy(), X * 2)
    with pytest.raises(ValueError, match="arguments 0 and 1 share memory"):
        Program(replace(updating, updated=(0, 1))).run([x, x])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ([], TypeError, "takes 1 arguments, not 0"),
        ([[1.0]], TypeError, "argument 0 must be a numpy array"),
        ([X.astype(np.float64)], TypeError, "argument 0 must have dtype float32"),
        ([X[:3]], ValueError, r"argument 0 must have shape \(16,\)"),
    ],
)
def test_bad_arguments(arguments, kind, message):
    on_device = [devices.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
    for given in (arguments, on_device):
        with pytest.raises(kind, match=message):
            Program(chain(1)).run(given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "sm_x"}, "unknown architecture"),
        ({"tasks": (launch(1, argument(0), result(0)),)}, "names kernel 1"),
        ({"tasks": (launch(0, argument(0)),)}, "1 buffers for 2"),
        ({"tasks": (launch(0, argument(-1), result(0)),)}, "names argument -1"),
        ({"arena_bytes": 60}, "64 bytes where 60 fit"),
        ({"tasks": (p.Copy(arena(4), result(0), 4),)}, "arena offset 4"),
        ({"tasks": (p.Copy(result(0), argument(0), 4),)}, "not updated"),
        ({"tasks": (p.Read(argument(0), result(0), 4),)}, "outside any counted loop"),
        ({"setup": (p.Copy(argument(0), arena(0), 4),)}, "input or result in setup"),
        ({"sequences": 1}, "reserves 0"),
    ],
)
def test_bad_plans(change, message):
    with pytest.raises(ValueError, match=message):
        Program(replace(chain(2), **change))


@pytest.mark.parametrize("warm_runs", [0, 2], ids=["first", "replayed"])
def test_a_fault_names_the_kernel_and_the_line(warm_runs, monkeypatch):
    (good,) = doubling().kernels
    lengths = chain(3)
    tasks = (*lengths.tasks[:2], replace(lengths.tasks[2], kernel=1))
    program = Program(
        replace(lengths, kernels=(good, replace(good, buffer_bytes=(32, 32))), tasks=tasks)
    )
    with monkeypatch.context() as patch:
        patch.setattr(_simulated, "_launch", lambda work: None)
        for _ in range(warm_runs):
            program.run([X])
    with pytest.raises(_simulator.Fault, match=f"the kernel {good.symbol} of model.py:2 failed: "):
        program.run([X])
    assert_same(Program(chain(1)).run([X])[0], X * 2)


def test_programs_share_their_kernels(monkeypatch):
    (first := Program(chain(1))).run([X])
    monkeypatch.setattr(_simulator, "load", None)
    assert_same(Program(chain(2)).run([X])[0], 2 * first.run([X])[0])


def test_memory_is_reused_and_stays_within_the_limit():
    device, table = devices.current(), np.zeros(1 << 20, np.uint8)
    first = devices.asarray(table).address
    assert devices.asarray(table).address == first
    gc.collect()
    with device:
        device.arenas.clear()
        device.allocator.release_idle()
    limit = device.allocator.held_bytes + (5 << 19)
    try:
        ms.set_context(max_device_memory=f"{limit / 1024}KB")
        held = [devices.asarray(table), devices.asarray(table)]
        with pytest.raises(MemoryError, match=r"needs 1.0 MB .* max_device_memory is .*: raise it"):
            devices.asarray(table)
        held.clear()
        Program(replace(chain(2), arena_bytes=2 << 20)).run([X])  # the idle blocks must go
        devices.asarray(np.zeros(3 << 19, np.uint8))  # and then the arena
        assert device.allocator.held_bytes <= limit
    finally:
        ms.set_context(max_device_memory="1024GB")


def test_each_launch_is_timed_in_order():
    spans = Program(chain(3)).time([X])
    assert [span.launch.source for span in spans] == ["model.py:0", "model.py:1", "model.py:2"]
    moments = [moment for span in spans for moment in (span.start, span.end)]
    assert moments == sorted(set(moments))


def test_a_saved_model_uploads_its_weights_once(tmp_path):
    tasks = (launch(0, argument(0), argument(0)), launch(0, argument(0), result(0)))
    saved = on_gpu(parameters=(0,), updated=(0,), tasks=tasks)
    sporec_runtime.save(tmp_path / "model.spx", saved, {0: X}, {"y": 0})
    model = sporec_runtime.load(tmp_path / "model.spx")
    before = devices.current().uploaded_bytes
    assert_same([model()["y"], model()["y"]], [X * 4, X * 8])
    assert devices.current().uploaded_bytes == before
    assert model._program.plan == saved


def test_only_a_gpu_file_has_the_new_version(tmp_path):
    headers = []
    for target in ("cpu", "gpu"):
        ms.compile(lambda x: x * 2, X, target=target).save(path := tmp_path / "model.spx")
        _, version, _, size = struct.unpack_from("<8sIQQ", contents := path.read_bytes())
        headers.append((version, len(json.loads(contents[28 : 28 + size])["kernels"][0])))
    assert headers == [(2, 4), (3, 8)]


def test_a_file_without_the_simulators_code_says_so(tmp_path):
    bare = replace(chain(1), kernels=(replace(doubling().kernels[0], simulated=b""),))
    sporec_runtime.save(tmp_path / "model.spx", bare, {}, 0)
    with pytest.raises(ValueError, match="no code for the simulator: compile it with SPOREC_SIM"):
        sporec_runtime.load(tmp_path / "model.spx")(X)
