"""Searching and partitioning for many devices, in one process and with no MPI."""

import re
import subprocess
import sys
import tracemalloc
import warnings
from collections import OrderedDict
from xml.etree import ElementTree

import numpy as np
import pytest

import sporec as ms
from parallel import reference_cases
from parallel.models import Mlp, batches, tensors, training_step
from parallel.ranks import TOOLS
from sporec import nn, ops
from sporec.common.api import _cell_graph_executor
from sporec.common.initializer import TruncatedNormal, initializer
from sporec.parallel._cost_model_context import set_cost_model_context


def on_devices(count, mode="semi_auto_parallel", **settings):
    ms.set_auto_parallel_context(parallel_mode=mode, device_num=count, **settings)


def zeros(*shape):
    return ms.Tensor(shape=shape, dtype=ms.float32, init=0)


class Product(nn.Cell):
    def __init__(self, strategy, out_strategy=None, shape=(32, 64), init="normal"):
        super().__init__()
        self.weight = ms.Parameter(initializer(init, shape), "weight")
        self.matmul = ops.MatMul().shard(strategy, out_strategy)

    def construct(self, x):
        return self.matmul(x, self.weight)


LINE = rf"test_compiling.py:{Product.construct.__code__.co_firstlineno + 1}: "


@pytest.mark.parametrize("number", reference_cases.CASES)
def test_a_reference_case_compiles_at_its_full_size(number):
    ms.set_auto_parallel_context(device_num=8, **reference_cases.SETTINGS)
    case = reference_cases.CASES[number](1)
    with warnings.catch_warnings(record=True, action="always") as given:
        exe = ms.compile(case, *(zeros(*shape) for shape in case.shapes))
    assert "ms.strategy" in exe.ir("searched")
    messages = [str(warning.message) for warning in given]
    assert len(messages) == (number == 9)
    for message in messages:
        assert "MatMul wants the parameter w0 in slices of [1, 8], but ReLU at" in message
        assert "moves 14.0 MiB to each device in each step" in message


@pytest.mark.parametrize("rank", [0, 3, 6])
@pytest.mark.parametrize("init", ["he_uniform", "ones", TruncatedNormal(1, 0, -1, 1), "orthogonal"])
def test_a_parameter_is_its_slice_of_what_one_device_would_draw(init, rank):
    def weights():
        ms.set_seed(5)
        return [Product(((2, 2), (2, 2)), shape=(1024, 600), init=init) for _ in range(2)][1]

    whole = weights().weight.asnumpy()
    on_devices(8, global_rank=rank)
    (net := weights()).compile(zeros(16, 1024))
    rows, columns = (rank // 2) % 2, rank % 2
    assert net.weight.shape == (512, 300)
    assert net.parameter_layout_dict["weight"][:3] == ([2, 2, 2], [1, 0], [512, 300])
    expected = whole[rows * 512 : (rows + 1) * 512, columns * 300 : (columns + 1) * 300]
    np.testing.assert_array_equal(net.weight.asnumpy(), expected)
    assert net.weight.clone("zeros").shape == (512, 300)


def test_no_rank_builds_a_whole_parameter_or_its_optimizer_state():
    on_devices(64, global_rank=9)
    Product(((1, 1), (1, 64))).compile(zeros(64, 32))  # loads the compiler
    tracemalloc.start()
    net = Product(((1, 1), (1, 64)), shape=(4096, 4096))
    optimizer = nn.Adam(net.trainable_params())
    nn.TrainOneStepCell(net, optimizer).compile(zeros(64, 4096))
    held = [x.asnumpy() for x in (net.weight, optimizer.moment1[0], optimizer.moment2[0])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [x.shape for x in held] == [(4096, 64)] * 3
    assert peak < 4096 * 4096 * 4 / 3


def test_every_stage_replays_to_the_same_program():
    on_devices(
        4, "auto_parallel", search_mode="dynamic_programming", enable_parallel_optimizer=True
    )
    exe = ms.compile(training_step(Mlp()), *tensors(batches(Mlp)[0]))
    assert exe.stages == ("ms", "searched", "partitioned", "simplified", "fused", "cpu")
    command = [TOOLS / "ms-opt", "--ms-fuse"]
    replayed = {
        subprocess.run(
            command, input=exe.ir(stage), capture_output=True, text=True, check=True
        ).stdout
        for stage in exe.stages[:5]
    }
    assert len(replayed) == 1


def test_compiling_imports_no_mpi():
    script = """
import sys, numpy as np, sporec as ms
ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=1024)
print(ms.compile(ms.nn.Dense(8, 8), np.zeros((2048, 8), "f4")).parallel_report().devices)
assert "mpi4py" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout.split() == [b"1024"]


def test_the_report_is_a_table_and_a_picture(tmp_path):
    on_devices(8, full_batch=True)
    net = Product(((2, 4), (4, 1)))
    net.weight.name = "<w&>"
    report = ms.compile(net, zeros(16, 32)).parallel_report()
    # Four devices add up 8 by 64 floats, and then two join their halves.
    assert report.bytes_moved == 2048 * 2 * 3 / 4 + 2048
    table = [line.split() for line in str(report).splitlines()]
    assert ["<w&>", "(4,1)", "0", "B", "2.0", "KiB"] in table
    assert ["MatMul", "(2,4)", "(4,1)"] in [line[:3] for line in table]
    report.save(tmp_path / "plan.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "plan.svg").iter()]
    assert {"<w&>  (4,1)", "MatMul  (2,4) (4,1)"} <= {*texts}


def test_strategies_that_agree_move_only_the_sums():
    on_devices(8, full_batch=True)
    (net := Mlp()).split(8)
    text = ms.compile(net, zeros(24, 96)).ir("partitioned")
    names = re.findall(r'"ms.(all_\w+|reduce_scatter|exchange)"', text)
    assert names == ["all_reduce", "all_gather"]  # the second is for the batch-split last layer


def test_an_output_strategy_scatters_the_sum():
    on_devices(8)
    exe = ms.compile(Product(((2, 4), (4, 1)), ((8, 1),)), zeros(16, 32))
    assert "ms.reduce_scatter" in (text := exe.ir("partitioned")) and "ms.all_reduce" not in text


def test_a_cell_a_function_and_a_layout_take_strategies():
    on_devices(8, "auto_parallel", search_mode="sharding_propagation")
    layout = ms.Layout((2, 4), ("data", "model"))
    cell, other = nn.Dense(32, 64), nn.Dense(32, 64)
    cell.shard(((2, 1),), parameter_plan={"self.weight": (4, 1)})
    plan = {other.weight: layout("None", ("model", "data"))}
    function = ms.shard(lambda x: other(x) + 1, (layout("None", ("model", "data")),), None, plan)
    classic = Product(None)
    classic.matmul.set_strategy(((1, 1), (1, 8)))
    for net in (cell, function, classic):
        ms.compile(net, zeros(16, 32))
    assert (cell.weight.shape, cell.bias.shape) == ((16, 32), (16,))
    assert (other.weight.shape, classic.weight.shape) == ((64, 4), (32, 8))


def test_mindspores_other_spellings_of_a_strategy():
    on_devices(8, full_batch=True)
    net = nn.SequentialCell(OrderedDict(first=nn.Dense(32, 64)))
    net.first.shard((None,), parameter_plan={"self.block.first.weight": (1, 2)})
    one_hot, layout = ops.OneHot().shard(((2, 4), (), ())), ms.Layout((8,), ("all",))

    def forward(x, labels):
        return ms.reshard(net(x), layout("None", "all")) * one_hot(labels, 64, 1.0, 0.0)

    text = ms.compile(forward, zeros(16, 32), np.zeros(16, np.int32)).ir("searched")
    assert net.first.weight.shape == (64, 16)
    assert "ms.strategy = [[2, 4]]" in text and "ms.strategy = [[1, 8]]" in text
    with pytest.raises(ValueError) as caught:
        net.first.weight - zeros(64, 32)
    assert "first.weight is the slice of rank 0 of 8" in caught.value.__notes__[0]


def test_the_parallel_optimizer_leaves_small_indivisible_and_excluded_weights():
    on_devices(4, enable_parallel_optimizer=True)
    sizes = [(256, 128), (128, 16), (16, 1030), (1030, 64)]
    net = nn.SequentialCell([nn.Dense(*size, has_bias=False) for size in sizes])
    net[3].weight.parallel_optimizer = False
    optimizer = nn.Adam(net.trainable_params())
    nn.TrainOneStepCell(net, optimizer).compile(zeros(8, 256))
    shapes = [(32, 256), (16, 128), (1030, 16), (64, 1030)]
    assert [p.shape for p in net.trainable_params()] == shapes
    assert [p.shape for p in optimizer.moment2] == shapes


@pytest.mark.parametrize("mode", ["data_parallel", "semi_auto_parallel"])
def test_the_fusion_config_makes_the_buckets(mode):
    on_devices(2, mode, all_reduce_fusion_config=[1, 4])
    fused = ms.compile(training_step(Mlp()), *tensors(batches(Mlp)[0])).ir("fused")
    starts = [line for line in fused.splitlines() if r"\22start\22" in line]
    assert [line.count("float32[") for line in starts] == [2, 3, 1]


@pytest.mark.parametrize(
    ("strategy", "error", "message"),
    [
        (((1, 1), (1, 3)), ValueError, r"MatMul cannot split .*\[32, 64\].* 3 does not divide 64"),
        (((1, 1), (1, 1, 2)), ValueError, r"MatMul cannot split .* it needs 2 counts"),
        (((1, 1), (1, 0)), ValueError, r"MatMul cannot split .* 0 does not divide"),
        (((2, 1),), ValueError, r"MatMul needs a strategy for each of the shapes"),
        (((2, "a"), (1, 1)), TypeError, r"MatMul needs tuples of ints"),
        (((16, 1), (1, 1)), RuntimeError, r"MatMul has .*\[16, 1\], whose 16 slices .* 8 devices"),
        (((4, 1), (1, 4)), RuntimeError, r"MatMul has .*\[1, 4\]\], whose 16 slices .* 8 devices"),
    ],
)
def test_a_bad_strategy_names_the_op_the_line_and_the_numbers(strategy, error, message):
    on_devices(8)
    with pytest.raises(error, match=LINE + message):
        Product(strategy).compile(zeros(16, 32))


def test_a_strategy_that_does_not_fit_memory():
    on_devices(8)
    ms.set_context(max_device_memory="0.01GB")
    message = r"MatMul does not fit: each of 8 devices would need .* has 10.2 MiB; .* 32.0 MiB in"
    with pytest.raises(RuntimeError, match=LINE + message):
        Product(((4, 1), (1, 2)), shape=(4096, 4096)).compile(zeros(16, 4096))
    Product(((1, 1), (1, 8)), shape=(4096, 4096)).compile(zeros(16, 4096))
    set_cost_model_context(device_memory_capacity=2.0**20, costmodel_beta=400.0)
    with pytest.raises(RuntimeError, match=r"but has 1.0 MiB"):
        net = Product(((1, 1), (1, 8)), shape=(4096, 4096))
        _cell_graph_executor.compile(net, zeros(16, 4096), auto_parallel_mode=True)


def test_propagation_needs_a_strategy():
    on_devices(8, "auto_parallel", search_mode="sharding_propagation")
    with pytest.raises(RuntimeError, match="needs a strategy to start from"):
        Product(None).compile(zeros(16, 32))


def test_a_function_that_needs_values_is_refused():
    on_devices(8)
    with pytest.raises(RuntimeError, match=r"test_compiling.py:\d+: .* only a whole graph"):
        ms.compile(lambda x: x * x.asnumpy().sum(), zeros(8))


def test_on_one_device_the_modes_change_nothing():
    x = ms.Tensor(np.ones((4, 32), np.float32))
    expected = (net := Product(((2, 1), (1, 4))))(x).asnumpy()
    net.matmul.shard(((1, 1), (1, 1)))
    for mode in ms.ParallelMode.MODE_LIST:
        on_devices(1, mode)
        np.testing.assert_allclose(net(x).asnumpy(), expected, 1e-5, 1e-7)


@pytest.mark.parametrize("setting", [{"gradients_mean": True}, {"loss_repeated_mean": False}])
def test_a_setting_that_would_scale_partitioned_gradients_is_warned_of(setting, recwarn):
    on_devices(2, "data_parallel", **setting)
    assert not recwarn
    with pytest.warns(UserWarning, match=f"{next(iter(setting))}=.* one device's gradients"):
        on_devices(2)


def test_the_settings():
    ms.set_auto_parallel_context(mirror_mean=True, dataset_strategy="full_batch", device_num=4)
    assert ms.get_auto_parallel_context("gradients_mean")
    assert ms.get_auto_parallel_context("full_batch")
    for error, settings in (
        (ValueError, {"parallel_mode": "fast"}),
        (ValueError, {"device_num": 0}),
        (TypeError, {"device_num": "8"}),
        (ValueError, {"all_reduce_fusion_config": [5, 2]}),
        (ValueError, {"comm_fusion": {"reduce": {}}}),
        (ValueError, {"parallel_optimizer_config": {"parallel_optimizer_threshold": 0.5}}),
        (NotImplementedError, {"pipeline_stages": 2}),
    ):
        with pytest.raises(error, match=next(iter(settings))):
            ms.set_auto_parallel_context(global_rank=1, **settings)
    assert [ms.get_auto_parallel_context(key) for key in ("device_num", "global_rank")] == [4, 0]
    ms.reset_auto_parallel_context()
    assert not ms.get_auto_parallel_context("gradients_mean")
