"""Each of two ranks trains on its half of the batches, and compares with one CPU on the whole."""

import os

import numpy as np

import sporec as ms
from sporec import Tensor, communication, nn, ops
from sporec.dataset import NumpySlicesDataset
from sporec.train import Model
from sporec_runtime.ascend import serial
from sporec_runtime.ascend.model import Kind

RNG = np.random.default_rng(0)
IMAGES, TARGETS = (RNG.standard_normal((6, 8, *x), np.float32) for x in ((3, 6, 6), (5,)))


def training_step():
    net = nn.SequentialCell(
        nn.Conv2d(3, 8, 3, has_bias=True), nn.Tanh(), nn.Flatten(), nn.Dense(288, 5)
    )
    rng = np.random.default_rng(1)
    for p in net.trainable_params():
        p.set_data(Tensor(0.1 * rng.standard_normal(p.shape, np.float32)))
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)
    return net, nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()


def check(net, reference):
    for actual, expected in zip(net.trainable_params(), reference, strict=True):
        np.testing.assert_allclose(actual.asnumpy(), expected, 0, 3e-3 * abs(expected).max())
        first, second = ops.AllGather()(actual[None]).asnumpy()
        np.testing.assert_array_equal(first, second)


ms.set_context(mode=ms.GRAPH_MODE)
net, step = training_step()
for batch in zip(IMAGES, TARGETS, strict=True):
    step(*map(Tensor, batch))
reference = [p.asnumpy() for p in net.trainable_params()]

ms.set_context(device_target="Ascend")
communication.init("hccl")
rank = communication.get_rank()
os.environ["SPOREC_SIMULATE_SEED"] = str(rank)  # so that the ranks' streams keep other paces
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
halves = [np.ascontiguousarray(x[:, 4 * rank : 4 * rank + 4]) for x in (IMAGES, TARGETS)]

net, step = training_step()
exe = ms.compile(step, *(Tensor(x[0]) for x in halves))
model = serial.decode(exe._compiled.plan.task_list)
(fused,) = [task for task in model.tasks if task.kind == Kind.HCCL]
assert (fused.name, len(fused.inputs), model.streams[fused.stream]) == ("HcomAllReduce", 4, "HCCL")
for batch in zip(*halves, strict=True):
    exe(*batch)
check(net, reference)

net, step = training_step()
data = NumpySlicesDataset(tuple(x.reshape(24, *x.shape[2:]) for x in halves), shuffle=False)
Model(step).train(1, data.batch(4), dataset_sink_mode=True)
check(net, reference)

own = Tensor(np.arange(4, dtype=np.float32).reshape(2, 2) + 10 * rank)
assert ops.ReduceScatter()(own).tolist() == [[10 + 4 * rank, 12 + 4 * rank]]
assert ops.Broadcast(1)((own,))[0].tolist() == [[10, 11], [12, 13]]
print(f"rank {rank} agrees")
