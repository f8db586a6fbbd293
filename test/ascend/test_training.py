"""Training on the simulator, beside the same steps on the CPU."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
from ascend import networks
from ascend.lists import assert_near, compiled, kernels, model_of, normal
from sporec import Tensor, nn, ops
from sporec.dataset import NumpySlicesDataset
from sporec.train import Callback, Model
from sporec_runtime.ascend import simulator
from sporec_runtime.ascend.model import Kind, Space, Unit

MPIEXEC = Path(sysconfig.get_path("scripts")) / "mpiexec"


@pytest.fixture
def launches(monkeypatch):
    """The names of the tasks that each launch has run."""
    found, run = [], simulator.Launch.run

    def recorded(self, generator):
        found.append(names := [])
        for each in run(self, generator):
            names.append(each.task.name or each.task.kind.name)
            yield each

    monkeypatch.setattr(simulator.Launch, "run", recorded)
    return found


def seeded(net, scale=0.1):
    rng = np.random.default_rng(0)
    for p in net.trainable_params():
        p.set_data(Tensor(scale * rng.standard_normal(p.shape, np.float32)))
    return net


def weights(net):
    return [p.asnumpy() for p in net.trainable_params()]


class Log(Callback):
    def __init__(self):
        self.steps = []

    def on_train_step_end(self, run_context):
        state = run_context.original_args()
        self.steps.append((state.cur_step_num, state.net_outputs))


def train_lenet(device):
    """Three epochs of four batches. The third batch has a pixel that is infinite."""
    ms.set_context(device_target="CPU", mode=ms.GRAPH_MODE)
    labels, images = np.arange(32, dtype=np.int32) % 4, 0.3 * normal(32, 1, 32, 32)
    for image, label in zip(images, labels, strict=True):
        image[0, 8 * label : 8 * label + 8] += 1
    images[17, 0, 9, 9] = np.inf
    net, log = seeded(networks.workloads.lenet()), Log()
    optimizer = nn.Momentum(net.trainable_params(), 0.02, 0.9)
    manager = ms.amp.DynamicLossScaleManager(2**10, 2, 100)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = Model(net, loss, optimizer, loss_scale_manager=manager)
    ms.set_context(device_target=device)
    data = NumpySlicesDataset((images, labels), shuffle=False).batch(8)
    model.train(3, data, callbacks=log, dataset_sink_mode=True)
    return weights(net), int(optimizer.global_step), log.steps


def test_lenet_trains_in_a_sunk_loop_and_skips_the_steps_that_overflow(launches):
    expected, cpu_updates, cpu_steps = train_lenet("CPU")
    actual, updates, steps = train_lenet("Ascend")
    assert updates == cpu_updates == 9
    assert [number for number, _ in steps] == [4, 8, 12]
    for number, (loss, overflow, scale) in steps:
        assert not overflow and float(scale) == 2 ** (10 - number // 4)
        assert float(loss) == pytest.approx(float(cpu_steps[number - 1][1][0]), rel=2e-2)
    assert float(steps[-1][1][0]) < 0.7 * float(cpu_steps[0][1][0])
    for a, b in zip(actual, expected, strict=True):
        assert_near(a, b, 2e-2)
    sunk = [names for names in launches if "GetNext" in names]
    assert [names.count("GetNext") for names in sunk] == [4, 4, 4]
    assert all(names.count("NPUGetFloatStatus") == 4 for names in sunk)


def regression():
    net = seeded(nn.Dense(3, 1))
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    return (
        net,
        step,
        NumpySlicesDataset((normal(14, 3), normal(14, 1, seed=1)), shuffle=False).batch(4),
    )


def test_a_scale_that_only_f16_cannot_hold_is_lowered_until_the_steps_count():
    net, _, data = regression()
    manager, optimizer = (
        nn.DynamicLossScaleUpdateCell(2**24, 4, 100),
        nn.SGD(net.trainable_params()),
    )
    step = nn.TrainOneStepWithLossScaleCell(nn.WithLossCell(net, nn.MSELoss()), optimizer, manager)
    exe = compiled(step, *(batch := next(data.create_tuple_iterator(num_epochs=1))))
    before, overflows = weights(net)[0].copy(), []
    while not overflows or overflows[-1]:
        np.testing.assert_array_equal(weights(net)[0], before)
        overflows.append(bool(exe(*batch)[1]))
    assert 3 < len(overflows) < 7 and (weights(net)[0] != before).all()


def test_an_epoch_is_sink_size_steps_and_a_short_batch_gets_a_launch_of_its_own(launches, mode):
    expected, step, data = regression()
    for batch in [*data.create_tuple_iterator(num_epochs=1)] * 2:
        if int(step.optimizer.global_step) < 6:
            step(*batch)
    (net, step, data), log = regression(), Log()
    ms.set_context(device_target="Ascend")
    Model(step).train(2, data, callbacks=log, dataset_sink_mode=True, sink_size=3)
    for a, b in zip(weights(net), weights(expected), strict=True):
        assert_near(a, b, 3e-3)
    fetched = [names.count("GetNext") for names in launches if "GetNext" in names]
    is_graph = mode == ms.GRAPH_MODE
    assert fetched == ([3, 1, 2] if is_graph else [])
    assert [number for number, _ in log.steps] == ([3, 6] if is_graph else [1, 2, 3, 4, 5, 6])


def test_data_sink_takes_its_steps_in_one_launch(launches):
    ms.set_context(mode=ms.GRAPH_MODE)
    _, step, data = regression()
    expected = ms.data_sink(step, data, 3)()
    _, step, data = regression()
    ms.set_context(device_target="Ascend")
    assert_near(ms.data_sink(step, data, 3)(), expected, 3e-3)
    assert [names.count("GetNext") for names in launches if "GetNext" in names] == [3]


def test_a_step_that_needs_python_is_not_sunk_and_says_so():
    class Counting(nn.Cell):
        calls = 0

        def construct(self, x):
            self.calls += 1
            return x * self.calls

    ms.set_context(device_target="Ascend", mode=ms.GRAPH_MODE)
    run = ms.data_sink(net := Counting(), counting_up(), 3)
    with pytest.warns(UserWarning) as warned:
        assert (int(run()), int(run()), net.calls) == (2 * 3, 5 * 6, 6)
    assert any("the loop is not sunk" in str(each.message) for each in warned)


def counting_up():
    return NumpySlicesDataset((np.arange(6, dtype=np.int32),), shuffle=False).batch(1)


def test_a_plain_function_runs_its_python_for_each_batch():
    ms.set_context(device_target="Ascend", mode=ms.GRAPH_MODE)
    seen = []
    ms.data_sink(lambda x: seen.append(x * 2), counting_up(), 3)()
    assert [int(x) for x in seen] == [0, 2, 4]


def test_an_error_in_a_sunk_loop_keeps_the_earlier_steps_on_both_sides():
    here, there = (ms.Parameter(np.zeros(1, np.float32), name) for name in "ab")
    table, add_there = Tensor(np.ones(3, np.float32)), ops.AssignAdd().set_device("CPU")

    @ms.jit
    def step(at):
        ops.assign_add(here, table[at])
        add_there(there, table[at])

    ms.set_context(device_target="Ascend", mode=ms.GRAPH_MODE)
    with pytest.raises(IndexError):
        ms.data_sink(step, counting_up(), 5)()
    assert (float(here), float(there)) == (3, 3)


def test_a_sunk_loop_prepares_its_frozen_weights_once(launches):
    weight = ms.Parameter(normal(1, 40), "w", requires_grad=False)
    step = ms.jit(lambda x: x.float()[None] @ weight)
    ms.set_context(device_target="Ascend", mode=ms.GRAPH_MODE)
    ms.data_sink(step, counting_up(), 1)()
    assert_near(ms.data_sink(step, counting_up(), 4)(), 3 * weight.asnumpy())
    one, four = (sum("TransData" in x for x in each) for each in launches if "GetNext" in each)
    assert four == 1 + 4 * (one - 1)


def test_the_flag_spares_the_gradients_a_pass_and_a_harmless_infinity_is_no_overflow(launches):
    def net(x, floor):
        a = x * 2
        masked = ops.maximum(a.sum(), floor) - floor
        return ms.amp.all_finite((a, ops.exp(-masked) + x.T)), masked

    exe, x = compiled(net, normal(4, 4), np.array(0, np.float32)), normal(4, 4)
    for value, floor, expected, is_read in [
        (1, 0, True, False),
        (3e38, 0, False, True),
        (np.nan, 0, False, True),
        (1, -np.inf, True, True),
    ]:
        x[1, 2] = value
        assert bool(exe(x, np.array(floor, np.float32))[0]) == expected
        assert any("Abs" in name for name in launches[-1]) == is_read


def test_an_overflow_is_seen_in_what_no_ai_core_made():
    def net(given, indices):
        status = ops.NPUAllocFloatStatus()()
        ops.NPUClearFloatStatus()(status)
        summed = ops.unsorted_segment_sum(given, indices, 4)
        zeros = ops.NPUGetFloatStatus()(status)
        return summed, status, zeros

    exe = compiled(net, x := np.full(4, 2e38, np.float32), np.zeros(4, np.int32))
    for indices, flag in (([0, 1, 2, 3], 0), ([0, 0, 1, 2], 1)):
        _, status, zeros = exe(x, np.array(indices, np.int32))
        assert (status.tolist(), zeros.tolist()) == ([flag] * 8, [0] * 8)


VOCABULARY = 5000


class WideDeep(nn.Cell):
    def __init__(self, target):
        super().__init__()
        self.wide = nn.EmbeddingLookup(VOCABULARY, 1, target=target)
        self.deep = nn.EmbeddingLookup(VOCABULARY, 8, target=target)
        self.mlp = nn.SequentialCell(nn.Dense(24, 32), nn.ReLU(), nn.Dense(32, 1))

    def construct(self, ids):
        return self.wide(ids).sum(1) + self.mlp(self.deep(ids).flatten(start_dim=1))


@pytest.mark.parametrize(
    ("optimizer", "target", "update"),
    [
        (nn.LazyAdam, "CPU", "CPU"),
        (nn.FTRL, "CPU", None),
        (nn.Adam, "CPU", None),
        (nn.LazyAdam, "DEVICE", None),
    ],
)
def test_wide_and_deep_trains_with_its_tables_where_they_are_asked_to_be(optimizer, target, update):
    def trained(device):
        net, rng = seeded(WideDeep(target)), np.random.default_rng(0)
        own = optimizer(net.trainable_params(), learning_rate=0.3 if optimizer is nn.FTRL else 0.03)
        if update:
            own.target = update
        step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.BCEWithLogitsLoss()), own).set_train()
        ids = rng.integers(0, 12, (12, 32, 3), np.int32)
        labels = (ids[:, :, :1] % 2).astype(np.float32)
        exe = ms.compile(step, Tensor(ids[0]), Tensor(labels[0]), target=device)
        return exe, [float(exe(*batch)) for batch in zip(ids, labels, strict=True)], net

    (_, expected, reference), (exe, losses, net) = trained("cpu"), trained("ascend")
    assert losses == pytest.approx(expected, rel=1e-2) and losses[-1] < losses[0]
    assert_near(net.deep.embedding_table, reference.deep.embedding_table, 2e-2)
    model = model_of(exe)
    tables = [x for x in model.tensors if x.spec.shape[:1] == (VOCABULARY,)]
    assert sum(x.space == Space.WEIGHT for x in tables) == 6
    assert {x.is_on_host for x in tables} == {target == "CPU"}
    assert any(task.name.startswith("MatMul") for task in kernels(model))
    copied = [
        model.tensors[task.inputs[0]] for task in model.tasks if task.kind == Kind.MemcpyAsync
    ]
    assert not {*copied} & {*tables}
    if target == "CPU":
        assert {x.is_on_host for x in copied} == {False, True} and "host" in model.streams


@pytest.mark.parametrize("mark", ["set_device", "primitive_target"])
def test_a_marked_op_and_its_gradient_run_on_the_host_in_their_own_precision(mark):
    matmul = ops.MatMul()
    matmul.set_device("CPU") if mark == "set_device" else matmul.add_prim_attr(mark, "CPU")
    net = ms.value_and_grad(lambda x, w: ops.tanh(matmul(x * 2, w)).sum(), (0, 1))
    exe = compiled(net, x := normal(9, 40), w := 0.1 * normal(40, 7, seed=1))
    for actual, expected in zip(exe(x, w)[1], net(Tensor(x), Tensor(w))[1], strict=True):
        assert_near(actual, expected, 1e-5)
    model = model_of(exe)
    assert sum("Matmul" in task.name for task in kernels(model, Unit.Host)) == 3
    assert any("Tanh" in task.name for task in kernels(model))


def test_a_marked_op_is_not_merged_with_its_twin_on_the_device():
    x, w = np.full((2, 2), 1e5, np.float32), np.ones((2, 2), np.float32)
    here, there = ops.MatMul(), ops.MatMul().set_device("CPU")
    results = compiled(lambda x, w: (here(x, w), there(x, w)), x, w)(x, w)
    assert [float(y[0, 0]) for y in results] == [np.inf, 2e5]


@pytest.mark.parametrize(("target", "is_on_host"), [(None, True), ("CPU", True), ("Ascend", False)])
def test_a_dense_update_of_a_hosted_weight_runs_where_it_is_asked_to(target, is_on_host):
    table, gather = ms.Parameter(normal(50, 4), "table"), ops.Gather().set_device("CPU")
    optimizer = nn.Adam([table])
    if target:
        optimizer.target = target
    gradient = ms.grad(lambda at: (gather(table, at, 0) ** 2).sum(), None, optimizer.parameters)
    model = model_of(compiled(lambda at: optimizer(gradient(at)), np.array([1, 2], np.int32)))
    weights = [x for x in model.tensors if x.space == Space.WEIGHT and x.spec.shape == (50, 4)]
    assert [x.is_on_host for x in weights] == [is_on_host] * 3


def test_marking_an_op_after_a_call_compiles_again(launches):
    ms.set_context(device_target="Ascend")
    relu, x = ops.ReLU(), Tensor(normal(4))
    net = ms.jit(lambda x: relu(x) * 2)
    before = net(x).tolist()
    relu.set_device("CPU")
    assert net(x).tolist() == before
    assert ["MemcpyAsync" in names for names in launches] == [False, True]


def test_two_ranks_train_data_parallel_through_hccl_tasks(tmp_path, monkeypatch):
    devices = [
        {"device_id": str(n + 4), "device_ip": f"192.0.2.{n}", "rank_id": str(n)} for n in (0, 1)
    ]
    server = {"server_id": "one", "host_nic_ip": "reserve", "device": devices}
    table = {"version": "1.0", "server_count": "1", "status": "completed", "server_list": [server]}
    (path := tmp_path / "rank_table.json").write_text(json.dumps(table))
    monkeypatch.setenv("RANK_TABLE_FILE", str(path))
    script = Path(__file__).with_name("on_ranks.py")
    command = [MPIEXEC, "-n", "2", sys.executable, script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0 and done.stdout.count("agrees") == 2, done.stdout + done.stderr
