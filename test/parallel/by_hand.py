"""Checks on three ranks: collectives and their gradients, groups, overflow and first values."""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import communication as comm
from mindspore import dataset, nn, ops
from mindspore.train import CheckpointConfig, ModelCheckpoint
from models import Mlp, batches, tensors, training_step, with_loss

comm.init()
RANK, SIZE = comm.get_rank(), comm.get_group_size()
XS, SEEDS = np.random.default_rng(0).uniform(0.5, 2, (2, SIZE, 6, 3))
near = np.testing.assert_allclose


def on_all(function):
    """Each rank's result on numpy, and the gradient of all ranks' weighted results."""

    def total(xs):
        return sum(
            (y * np.resize(seed, y.shape)).sum()
            for y, seed in zip(function(xs), SEEDS, strict=True)
        )

    slopes = np.empty_like(XS)
    for index in np.ndindex(XS.shape):
        step = np.zeros_like(XS)
        step[index] = 1e-6
        slopes[index] = (total(XS + step) - total(XS - step)) / 2e-6
    return function(XS)[RANK], slopes[RANK]


def collectives():
    cases = [
        (ops.AllGather(), lambda xs: [np.concatenate(xs)] * SIZE),
        (ops.AlltoAll(SIZE, 0, -1), lambda xs: [np.hstack(p) for p in np.split(xs, SIZE, 1)]),
    ]
    for kind in ("sum", "max", "min", "prod"):
        combine = getattr(np, kind)
        cases.append((ops.AllReduce(kind), lambda xs, f=combine: [f(xs, 0)] * SIZE))
        cases.append((ops.ReduceScatter(kind), lambda xs, f=combine: np.split(f(xs, 0), SIZE)))
    for op, function in cases:
        y, dx = on_all(function)
        seed = ms.Tensor(np.resize(SEEDS[RANK], y.shape))
        both = ms.value_and_grad(
            lambda x, op=op, seed=seed: ((op(x) * seed).sum(), op(x)), has_aux=True
        )
        for run in (both, ms.jit(both)):
            (_, actual), gradient = run(ms.Tensor(XS[RANK]))
            near(actual.asnumpy(), y, 1e-12)
            near(gradient.asnumpy(), dx, 1e-6, 1e-7)


def dtypes_and_groups():
    for dtype in (ms.float16, ms.bfloat16, ms.int8, ms.int64):
        assert ops.AllReduce()(ms.Tensor([RANK, 1], dtype)).float().tolist() == [3, 3]
    assert ops.AllReduce("max")(ms.Tensor(np.nan if RANK == 1 else 1.0)).isnan()
    assert ops.AllGather()(ms.Tensor(np.zeros((0, 2)))).shape == (0, 2)
    first, second = ops.Broadcast(1)((ms.Tensor(RANK), ms.Tensor([RANK == 1])))
    assert (first.item(), second.tolist()) == (1, [True])
    assert (comm.get_local_rank(), comm.get_local_rank_size()) == (RANK, SIZE)
    if RANK != 1:
        comm.create_group("ends", [2, 0])
        assert comm.get_rank("ends") == (RANK == 0)
        assert ops.AllGather("ends")(ms.Tensor([RANK])).tolist() == [2, 0]
        gather = ms.jit(lambda x: ops.AllGather("ends")(x) + 0)
        assert gather(ms.Tensor([RANK])).tolist() == [2, 0]
        comm.destroy_group("ends")
        comm.create_group("ends", [0, 2])
        assert gather(ms.Tensor([RANK])).tolist() == [0, 2]


def uneven_programs():
    """A rank that ignores a result, or that reads a value early, still takes part."""
    x = ms.Tensor([1.0 + RANK])
    assert ms.jit(lambda x: [x, ops.AllReduce()(x)][RANK == 0])(x).item() == (
        RANK + 1 if RANK else 6
    )
    gradient = ms.grad(lambda x: ops.AllReduce()(x * x))(x)
    if RANK == 0:
        assert gradient.item() == 6
    ops.Barrier()()
    assert gradient.item() == 6 * (1 + RANK)


def same_everywhere(x):
    copies = ops.AllGather()(ms.Tensor(x.asnumpy()[None])).asnumpy()
    return (copies == copies[0]).all()


def first_values():
    for settings, agree in (
        ({"parallel_mode": "data_parallel"}, False),
        ({"parallel_mode": "data_parallel", "parameter_broadcast": True}, True),
        ({"parallel_mode": "semi_auto_parallel"}, True),
    ):
        ms.set_auto_parallel_context(**settings)
        ms.set_seed(RANK)
        training_step(net := Mlp())(*tensors(batches(Mlp)[0], RANK, SIZE))
        assert same_everywhere(net.first.weight) == agree
        ms.reset_auto_parallel_context()


def later_writes():
    """What one rank loads between two graphs reaches its replicas."""
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    net, x = nn.Dense(2, 1, has_bias=False), ms.Tensor([[1.0, RANK]])
    net(x)
    if RANK == 1:
        net.weight.set_data(2)
    assert net(x).item() == 2 + 2 * RANK
    zeros, both = ms.jit(lambda x: (ops.zeros_like(x), ops.cat([x, x])))(x)
    assert (zeros.shape, both.shape) == ((1, 2), (2 * SIZE, 2))
    ms.reset_auto_parallel_context()


def gradients_in_any_order():
    """Eager ranks take different paths, and so finish their gradients in different orders."""
    ms.set_auto_parallel_context(parallel_mode="data_parallel", all_reduce_fusion_config=[1, 2])
    layers = [nn.Dense(40, 40, "ones", has_bias=False) for _ in range(SIZE)]
    weights = [layer.weight for layer in layers]
    gradient = ms.grad(lambda x: layers[RANK](layers[RANK - 1](x)).sum(), None, weights)
    reduced = nn.DistributedGradReducer(weights)(gradient(ops.ones((1, 40))))
    assert [g.asnumpy().max() for g in reduced] == [80] * SIZE
    ms.reset_auto_parallel_context()


def collectives_while_partitioning():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    total, net, x = ops.AllReduce(), nn.Dense(2, 2), ms.Tensor([[1.0 + RANK, 10]])
    assert ms.jit(lambda x: total(x).reshape(2))(x).tolist() == [6, 30]
    assert ms.jit(lambda x: total(net(x).isfinite().all().float()) >= 1)(x)
    with pytest.raises(RuntimeError, match=r"by_hand.py:\d+: AllReduce would combine equal copies"):
        ms.jit(lambda x: total(net(x).sum()).sqrt())(x)
    ms.reset_auto_parallel_context()


def synchronized_statistics():
    def outcome(layer, x):
        loss = ms.grad(lambda x: (layer.set_train()(x) ** 3).sum())
        return loss(ms.Tensor(x, ms.float32)).asnumpy(), layer.moving_variance.asnumpy()

    gradient, variance = outcome(nn.BatchNorm1d(3), np.concatenate(XS))
    own = outcome(nn.SyncBatchNorm(3), XS[RANK])
    near(own[0], np.split(gradient, SIZE)[RANK], 1e-3, 1e-4)
    near(own[1], variance, 1e-6)


def overflow():
    """Only rank 1 overflows, and in a gradient that no other rank sees."""
    ms.set_auto_parallel_context(parallel_mode="hybrid_parallel")
    net = nn.Dense(2, 1, "ones", has_bias=False)
    net.weight.layerwise_parallel = True
    scale = nn.DynamicLossScaleUpdateCell(1024.0, 2, 100)
    step = nn.TrainOneStepWithLossScaleCell(net, nn.SGD(net.trainable_params(), 0.5), scale)
    _, flag, _ = step(ms.Tensor([[np.inf if RANK == 1 else 1.0, 1.0]]))
    assert (flag.item(), step.scale_sense.item(), net.weight.tolist()) == (True, 512, [[1, 1]])
    assert not step(ms.Tensor([[1.0, 2.0]]))[1]
    assert net.weight.tolist() == [[0.5, 0]]
    ms.reset_auto_parallel_context()


def watched_metrics():
    """The mean stays the same, though rank 0's own metric improves."""
    ms.set_auto_parallel_context(parallel_mode="data_parallel")
    stopper, stops = ms.EarlyStopping("mae", patience=1), []
    for epoch in (1, 2):
        state = ms.train.callback._InternalCallbackParam(
            cur_epoch_num=epoch, net_outputs=0.0, eval_results={"mae": 5 + epoch * (RANK - 1)}
        )
        stopper.on_train_epoch_end(context := ms.RunContext(state))
        stops.append(context.get_stop_requested())
    assert (stops, stopper.best) == ([False, True], 5)
    ms.reset_auto_parallel_context()


def trained(folder, ranks, rank):
    """With dropout, clipping and a loop of its own, and then through `Model`."""
    ms.set_seed(3)
    body = Mlp(384)
    body.split(ranks)
    net = nn.SequentialCell([nn.Dropout(p=0.3), body]).set_train()
    optimizer, objective = nn.Momentum(net.trainable_params(), 0.1, 0.9), with_loss(net)
    gradients = ms.grad(objective, None, optimizer.parameters)
    clips = ops.clip_by_global_norm, ms.jit(ops.clip_by_global_norm)
    for batch, clip in zip(batches(Mlp, 2), clips, strict=True):
        optimizer(clip([g * 2 for g in gradients(*tensors(batch, rank, ranks))], 0.05))
    x, y = map(np.concatenate, zip(*(tensors(b, rank, ranks) for b in batches(Mlp)), strict=True))
    data = dataset.NumpySlicesDataset((x, y), shuffle=False).batch(24 // ranks)
    model = ms.Model(
        objective, optimizer=optimizer, loss_scale_manager=ms.DynamicLossScaleManager()
    )
    saver = ModelCheckpoint("net", folder, CheckpointConfig(3, integrated_save=False))
    model.train(1, data, [saver])
    return body.set_train(False)(tensors(batches(Mlp)[0], rank, ranks)[0]).asnumpy(), body


def whole_script(folder):
    expected, alone = trained(folder / f"alone{RANK}", 1, 0)
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", enable_parallel_optimizer=True)
    logits, _ = trained(folder / f"rank_{RANK}", SIZE, RANK)
    near(logits, np.split(expected, SIZE)[RANK], 1e-4, 1e-5)
    ops.Barrier()()
    ms.reset_auto_parallel_context()
    ms.load_distributed_checkpoint(net := Mlp(384), sorted(folder.glob("rank_*/*.ckpt")))
    near(net.second.weight.asnumpy(), alone.second.weight.asnumpy(), 1e-4, 1e-6)


def predicted_bytes():
    sent = {}
    for mode, search in (
        ("semi_auto_parallel", "recursive_programming"),
        ("auto_parallel", "recursive_programming"),
        ("auto_parallel", "dynamic_programming"),
    ):
        ms.set_auto_parallel_context(parallel_mode=mode, search_mode=search)
        batch = tensors(batches(Mlp)[0], RANK, SIZE)
        step = ms.compile(training_step(Mlp(1536)), *batch)
        before = comm.bytes_sent()
        step(*batch)
        mean = ops.AllReduce()(ms.Tensor(comm.bytes_sent() - before)).item() / SIZE
        assert round(mean) == step.parallel_report().bytes_moved
        sent[mode, search] = mean
    usual, *searched = sent.values()
    assert max(searched) < usual / 10


for check in (collectives, dtypes_and_groups, uneven_programs, first_values, overflow):
    check()
watched_metrics()
later_writes()
gradients_in_any_order()
collectives_while_partitioning()
synchronized_statistics()
whole_script(Path(sys.argv[1]))
predicted_bytes()
print("all checks passed")
