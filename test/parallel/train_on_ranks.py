"""Trains each model in each mode, and compares the losses and weights with one device's.

mpiexec -n 8 ms-run test/parallel/train_on_ranks.py [MODEL:MODE ...]
"""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
from models import MODELS, batches, tensors, training_step, with_loss

import sporec as ms
from sporec import communication, nn, ops

SEMI, AUTO = {"parallel_mode": "semi_auto_parallel"}, {"parallel_mode": "auto_parallel"}
SPREAD = {"enable_parallel_optimizer": True}
SPREAD["parallel_optimizer_config"] = {"parallel_optimizer_threshold": 4}
MODES = {
    "data": {"parallel_mode": "data_parallel", "gradients_mean": True},
    "eager_data": {"parallel_mode": "data_parallel", "gradients_mean": True},
    "hybrid": {"parallel_mode": "hybrid_parallel", "gradients_mean": True},
    "batch_split": SEMI | SPREAD | {"all_reduce_fusion_config": [2, 3]},
    "semi_auto": SEMI | {"full_batch": True},
    "propagation": AUTO | SPREAD | {"search_mode": "sharding_propagation"},
    "recursive": AUTO | {"full_batch": True},
    "dynamic": AUTO | {"search_mode": "dynamic_programming"},
}


class InParts(nn.Cell):
    """One device's stand-in for data parallelism: BatchNorm sees one rank's share at a time."""

    def __init__(self, net, ranks):
        super().__init__(auto_prefix=False)
        self.loss, self.ranks = with_loss(net), ranks

    def construct(self, x, y):
        shares = zip(x.chunk(self.ranks), y.chunk(self.ranks), strict=True)
        return sum(self.loss(*share) for share in shares) / self.ranks


class SplitByHand(nn.Cell):
    """A Dense layer of which each rank holds some outputs, for every rank's examples."""

    def __init__(self, dense, rank, ranks):
        super().__init__(auto_prefix=False)
        self.weight, self.bias = (
            ms.Parameter(np.split(p.asnumpy(), ranks)[rank], p.name, layerwise_parallel=True)
            for p in (dense.weight, dense.bias)
        )
        self.gather, self.swap, self.ranks = ops.AllGather(), ops.AlltoAll(ranks, 0, 1), ranks

    def construct(self, x):
        # No reducer averages these gradients over the ranks' losses.
        weight, bias = (
            p / self.ranks + ops.stop_gradient(p - p / self.ranks) for p in (self.weight, self.bias)
        )
        return self.swap(ops.dense(self.gather(x), weight, bias))


def new_model(name):
    ms.set_seed(0)
    return MODELS[name]()


@functools.cache
def on_one_device(name, shares):
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.GRAPH_MODE)
    net = new_model(name)
    step = training_step(net, with_loss if shares == 1 else lambda net: InParts(net, shares))
    losses = [step(*tensors(batch)).item() for batch in batches(MODELS[name])]
    return losses, {p.name: p.asnumpy() for p in net.get_parameters()}


def check(name, mode):
    rank, ranks = communication.get_rank(), communication.get_group_size()
    is_manual = MODES[mode]["parallel_mode"] in ("data_parallel", "hybrid_parallel")
    losses, weights = on_one_device(name, ranks if is_manual and name == "cnn" else 1)
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(**MODES[mode])
    ms.set_context(mode=ms.PYNATIVE_MODE if mode == "eager_data" else ms.GRAPH_MODE)
    net = new_model(name)
    if mode in ("semi_auto", "propagation"):
        net.split(ranks)
    if mode == "hybrid":
        net.last = SplitByHand(net.last, rank, ranks)
    step, sent = training_step(net), communication.bytes_sent()
    share = (0, 1) if MODES[mode].get("full_batch") else (rank, ranks)
    found = [step(*tensors(batch, *share)) for batch in batches(MODELS[name])]
    assert communication.bytes_sent() > sent
    if is_manual:
        found = [ops.AllReduce()(loss) / ranks for loss in found]
    np.testing.assert_allclose([loss.item() for loss in found], losses, 1e-5)

    split = [p for p in net.get_parameters() if p.shape != weights[p.name].shape]
    assert split or mode not in ("hybrid", "batch_split", "semi_auto", "propagation")
    with tempfile.TemporaryDirectory() as folder:
        ms.save_checkpoint(net, Path(folder, "whole.ckpt"))
        saved = ms.load_checkpoint(Path(folder, "whole.ckpt"))
    for p in net.trainable_params() if is_manual else net.get_parameters():
        value = ops.AllGather()(p) if p.layerwise_parallel else saved[p.name]
        np.testing.assert_allclose(value.asnumpy(), weights[p.name], 1e-4, 2e-6, err_msg=p.name)
    if rank == 0:
        print(
            f"{name}:{mode} matches on {ranks} ranks, with {len(split)} weights split", flush=True
        )


if __name__ == "__main__":
    communication.init()
    for case in sys.argv[1:] or [f"{name}:{mode}" for name in MODELS for mode in MODES]:
        check(*case.split(":"))
