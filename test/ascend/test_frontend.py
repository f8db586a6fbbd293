"""What a user sees of the target: its files, its estimate, and its errors."""

import json
import subprocess
import sys

import numpy as np
import pytest

import sporec as ms
import sporec_passes
import sporec_runtime
from ascend import check_conformance
from ascend.lists import assert_near, compiled, kernels, model_of, normal
from compiler.programs import compile_function
from sporec import Tensor, _devices, nn, ops
from sporec.compression import quant
from sporec_dialects import IRError, ascend, new_context
from sporec_dialects import ops as core
from sporec_dialects.mlir import ir
from sporec_runtime.ascend import serial
from sporec_runtime.ascend.model import Kind, TaskListError, Unit


@pytest.mark.parametrize("program", check_conformance.PROGRAMS, ids=lambda path: path.stem)
def test_conformance_program(program):
    """More interleavings, and the eager mode, are for check_conformance.py itself."""
    assert check_conformance.problems(program, "GRAPH_MODE", 1) == []


def branching(x, w):
    y = ops.relu(ops.matmul(x, w))
    while y.sum() > 1:
        y = y / 2
    return y


@pytest.fixture
def exe():
    return compiled(branching, normal(5, 20), normal(20, 3, seed=1))


def test_without_the_simulator_it_compiles_but_does_not_run(monkeypatch, tmp_path):
    monkeypatch.delenv("SPOREC_SIMULATE")
    exe = compiled(branching, x := normal(5, 20), w := normal(20, 3))
    assert "AICore MatMul" in exe.assembly() and "linalg.matmul" in exe.ir("ascend")
    exe.save(tmp_path / "model.spx")
    ms.set_context(device_target="Ascend")
    for run in (
        exe,
        sporec_runtime.load(tmp_path / "model.spx"),
        lambda x, _: (Tensor(x) + 1).tolist(),
    ):
        with pytest.raises(RuntimeError, match=r"no Ascend device runtime is present.*SIMULATE=1"):
            run(x, w)
    with pytest.raises(RuntimeError, match="no Ascend device runtime"):
        Tensor(x).to("Ascend")
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    with pytest.raises(RuntimeError, match="compiled without SPOREC_SIMULATE=1"):
        exe(x, w)


def test_a_saved_model_runs_without_the_compiler_and_prepares_its_weights_once(tmp_path):
    net = nn.SequentialCell(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Dense(64, 2))
    compiled(net, x := normal(2, 3, 4, 4)).save(tmp_path / "model.spx")
    np.save(tmp_path / "x.npy", x)
    script = """if True:
        import sys, numpy as np, sporec_runtime as runtime
        model, x, counts = runtime.load("model.spx"), np.load("x.npy"), []
        for _ in range(2):
            np.save("y.npy", model(x))
            counts.append(runtime.launch_count() - sum(counts))
        assert counts[1] < counts[0] and "torch_mlir" not in sys.modules, counts
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_near(np.load(tmp_path / "y.npy"), net(Tensor(x)), 3e-3)


def test_a_new_weight_is_prepared_again():
    exe = compiled(net := nn.Dense(4, 2), x := normal(3, 4))
    for seed in (1, 2):
        net.weight.set_data(Tensor(normal(2, 4, seed=seed)))
        assert_near(exe(x), net(Tensor(x)), 3e-3)


def fields(data):
    """Protobuf's wire format, read with no schema: the values of each field's number."""

    def number():
        value, shift = 0, 0
        while True:
            byte = next(stream)
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    stream, found = iter(data), {}
    while stream.__length_hint__():
        key, value = number(), number()
        value = bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value
        found.setdefault(key >> 3, []).append(value)
    return found


def test_the_protobuf_has_graphengines_field_numbers(tmp_path):
    weight = ms.Parameter(normal(4))

    def net(x, n):
        y = ops.cumsum(x * weight, 0) if n > 0 else x
        return ops.Tanh().set_device("CPU")(y)

    exe = compiled(net, normal(4), np.array(1), dataset_sink_mode=True)
    exe.save_tasks(tmp_path)
    top, model = fields((tmp_path / "tasks.pb").read_bytes()), model_of(exe)
    assert (top[12], top[13], top[11]) == (
        [len(model.streams)],
        [model.events],
        [model.memory_size],
    )
    assert len(top[10]) == len(top[15]) == len(model.tasks)
    bodies = {0: 20, 7: 32, 8: 33, 9: 37, 13: 31, 23: 39, 24: 38}
    seen = set()
    for data, task in zip(top[10], model.tasks, strict=True):
        own, operands = fields(data), [model.tensors[at] for at in task.inputs + task.outputs]
        (type_,), (stream,) = own.get(2, [0]), own.get(10, [0])
        body = fields(own[bodies[type_]][0]) if type_ in bodies else own
        assert (type_, stream) == (task.kind, task.stream)
        seen.add(type_)
        if type_ == 0:
            assert np.frombuffer(body[13][0], "<u8").tolist() == [x.address for x in operands]
            assert fields(body[1][0])[1] == [{"AICore": 2, "AICPU": 6, "Host": 8}[task.unit.name]]
            assert body[10 if task.unit == Unit.AICore else 17] == [
                (task.kernel or task.name).encode()
            ]
        elif type_ == 13:
            (source, target), sides = operands, [x.is_on_host for x in operands]
            ends = [target.address, target.size, source.address, source.size]
            assert [body.get(number, [0])[0] for number in (1, 2, 3, 4)] == ends
            assert body[5] == [{(False, False): 3, (False, True): 2, (True, False): 1}[*sides]]
        else:
            expected = len(task.targets) if type_ == 23 else task.targets[0]
            assert body.get(11 if type_ in (1, 2) else 2, [0]) == [expected]
            assert type_ != 7 or body[4] == [operands[1].address]
    assert seen == {1, 2, *bodies} and top[14] == [model.weight_size]
    listed = map(fields, fields(collectives(1).plan.task_list)[10])
    ((number, hccl),) = ((x[1], fields(x[25][0])) for x in listed if x.get(2) == [6])
    assert hccl == {8: number, 9: [b"HcomAllReduce"]}
    assert (tmp_path / "tasks.txt").read_text() == exe.assembly()
    emitted = {task.kernel for task in kernels(model) if task.kernel}
    assert {path.stem for path in tmp_path.glob("kernels/*.mlir")} == emitted


def test_an_address_that_was_changed_in_the_bytes_is_refused(exe):
    message = serial.message_class().FromString(data := exe._compiled.plan.task_list)
    message.task[0].kernel.args = bytes(len(message.task[0].kernel.args))
    with pytest.raises(TaskListError, match="disagrees with its op about an address"):
        serial.decode(message.SerializeToString())
    with pytest.raises(TaskListError, match="malformed"):
        serial.decode(data[: len(data) // 2])


def test_the_text_of_each_stage_gives_the_same_list(exe):
    assert exe.stages == ("ms", "simplified", "selected", "formatted", "fused", "tasks", "ascend")
    for stage in exe.stages:
        with new_context(), ir.Location.unknown():
            ascend.load()
            module = ir.Module.parse(exe.ir(stage))
            again = sporec_passes.compile_module(module, _devices.ascend_target())
        assert again.plan.task_list == exe._compiled.plan.task_list, stage


def test_the_estimate_follows_the_published_rates_and_says_what_it_is(tmp_path):
    x = np.ones((1024, 1024), np.float16)
    estimate = compiled(ops.matmul, x, x).profile()
    estimate.save_trace(path := tmp_path / "trace.json")
    events = json.loads(path.read_text())["traceEvents"]
    assert "estimate" in str(estimate).splitlines()[0] and "estimate" in events[0]["args"]["name"]
    times = {event["name"].partition("_")[0]: event["dur"] for event in events if "dur" in event}
    assert times["MatMul"] == pytest.approx(1e6 * 1024**3 / (32 * 16**3 * 1e9))
    assert times["TransData"] == pytest.approx(1e6 * 2 * x.nbytes / 1.2e12)
    assert 1e6 * estimate.seconds == pytest.approx(times["MatMul"] + 3 * times["TransData"])


def test_the_estimate_counts_only_the_rows_that_are_read():
    table, rows = np.zeros((100_000, 64), np.float32), np.array([3, 5], np.int32)
    estimate = compiled(lambda x, at: ops.gather(x, at, 0) + x[:2], table, rows).profile()
    assert estimate.is_simulated and 2 * 2 * 256 < 1.2e12 * estimate.seconds < 10_000


def test_an_int8_network_runs_on_the_cube_and_gives_the_cpus_codes():
    net = nn.SequentialCell(nn.Conv2d(3, 40, 3), nn.ReLU(), nn.Flatten(), nn.Dense(640, 5))
    net = quant.calibrate(net.set_train(False), [Tensor(x := normal(4, 3, 4, 4))])
    model = model_of(exe := compiled(net, x, integer=True))
    assert_near(exe(x), ms.compile(net, Tensor(x), integer=True)(x), 1e-6)
    for name in ("Conv2D", "MatMul"):
        (task,) = [task for task in kernels(model) if task.name.startswith(name)]
        specs = [model.tensors[at].spec for at in task.inputs]
        assert [x.shape[-1] for x in specs if x.dtype == "int8"] == [32, 32]


def test_a_dtype_with_no_kernel_names_the_op_and_the_line():
    conv = ops.Conv2D(2, 3)
    with pytest.raises(TypeError, match=r"frontend.py:\d+: Conv2D .* no Ascend kernel for float64"):
        compiled(lambda x, w: conv(x, w) + 1, np.ones((1, 2, 4, 4)), np.ones((2, 2, 3, 3)))
    with pytest.raises(TypeError, match=r"frontend.py:\d+: .* bfloat16, so use float16"):
        compiled(lambda x: x.astype(ms.bfloat16) * 2, normal(4))


@pytest.mark.parametrize(
    "setting",
    [{"enable_reduce_precision": False}, {"ascend_config": {"precision_mode": "force_fp32"}}],
)
def test_with_its_precision_kept_f32_does_not_go_to_the_cube(setting):
    ms.set_context(**setting)
    exe = compiled(ops.matmul, x := normal(9, 33), w := normal(33, 5, seed=1))
    assert_near(exe(x, w), x @ w, 1e-6)
    assert kernels(model_of(exe), Unit.AICPU)
    with pytest.raises(TypeError, match="Reducing precision is off"):
        compiled(nn.Conv2d(2, 2, 3), normal(1, 2, 4, 4))
    with pytest.raises(ValueError, match="precision_mode='fast'"):
        ms.set_context(device_target="Ascend", ascend_config={"precision_mode": "fast"})


def test_a_model_over_the_memory_limit_says_what_takes_it(monkeypatch):
    monkeypatch.delenv("SPOREC_SIMULATE")
    with pytest.raises(
        RuntimeError, match=r"needs 37\.25 GiB .* limit is 30.00 GiB.*\[100000, 100000\]"
    ):
        compiled(lambda x: x[:, None] * x, normal(100_000))
    ms.set_context(max_device_memory="1MB")
    with pytest.raises(RuntimeError, match=r"the limit is 1\.00 MiB: \d\.\d\d MiB for weights"):
        compiled(nn.Dense(600, 600), normal(2, 600))


def collectives(count):
    def build(x):
        for _ in range(count):
            x = core.AllReduce("sum", mesh=(2,), axes=(0,))(x)
        return [x]

    return compile_function(build, [normal(4)], _devices.ascend_target())


def test_a_stream_holds_five_collectives_and_a_device_1024_streams():
    model = serial.decode(collectives(11).plan.task_list)
    counts = [sum(x.kind == Kind.HCCL for x in tasks) for tasks in model.by_stream]
    assert counts == [0, 5, 5, 1]
    with pytest.raises(IRError, match=r"needs 10\d\d streams \(1024 HCCL, .* device has 1024"):
        collectives(5 * 1024)


def test_a_loop_with_no_room_for_its_gradient_says_how_to_make_some(monkeypatch):
    def power(x, n):
        y = x
        while n > 1:
            y, n = y * x, n - 1
        return y

    monkeypatch.setenv("SPOREC_ASCEND_LOOP_STEPS", "4")
    exe = compiled(ms.grad(power), x := np.array(2, np.float32), np.array(1))
    assert [float(exe(x, np.array(n))) for n in (1, 5)] == [1, 80]
    with pytest.raises(RuntimeError, match=r"frontend.py:\d+: .* 5 steps .* the 4 .*LOOP_STEPS"):
        exe(x, np.array(6))


def test_prints_and_errors_pass_through_the_host(capsys):
    def net(x, at):
        ops.Print()("doubled", x * 2)
        return x[at]

    exe = compiled(net, x := np.arange(3, dtype=np.int32), np.array(0))
    assert int(exe(x, np.array(-1))) == 2 and "0, 2, 4" in capsys.readouterr().out
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        exe(x, np.array(3))
