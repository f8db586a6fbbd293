"""One of the ways in which a job goes wrong. Rank 0 then waits for rank 1."""

import os
import signal
import sys

import mindspore as ms
import numpy as np
from mindspore import communication, nn, ops

way = sys.argv[1]
if way == "before init" and os.environ["PMI_RANK"] == "1":
    raise KeyError("no such file")
if way == "no init":
    ms.set_auto_parallel_context(parallel_mode="data_parallel")
    nn.TrainOneStepCell(net := nn.Dense(4, 4), nn.SGD(net.trainable_params()))
communication.init()
rank, x = communication.get_rank(), ms.Tensor(np.ones((4, 4), np.float32))

if way == "exception" and rank:
    raise KeyError("a bad batch")
if way == "death" and rank:
    os.kill(os.getpid(), signal.SIGKILL)
if way == "exit" and rank:
    sys.exit()
if way == "shapes":
    x = x[: 2 + rank]
if way == "branches":
    ms.jit(lambda x, flag: ops.AllReduce()(x) if flag else x)(x, ms.Tensor(rank == 0))
if way == "arms":
    add, most = ops.AllReduce(), ops.AllReduce("max")
    ms.jit(lambda x, flag: add(x) if flag else most(x))(x, ms.Tensor(rank == 0))
if way == "data":
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", full_batch=True)
    nn.Dense(4, 4)(x * rank)
if way == "mask":
    ms.set_auto_parallel_context(parallel_mode="auto_parallel")
    mask = ms.Tensor(np.random.default_rng(rank).random(4), ms.float32)
    ms.jit(lambda x: x * mask)(x)
if way == "constants":
    ms.set_auto_parallel_context(parallel_mode="auto_parallel")
    ms.jit(lambda x: (x * (3 + rank)).sum())(x)
if way == "launch":
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=4)
    nn.Dense(4, 4)(x)
ops.AllReduce()(x)
print("went on")
