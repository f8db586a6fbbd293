"""PointNet with a learned transform, on points chosen by farthest-point sampling."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.nn.loss.loss import LossBase
from mindspore.profiler import Profiler

PROFILE = False


def index_points(points, index):
    batch = mnp.tile(mnp.arange(points.shape[0]).view(-1, 1), (1, index.shape[1]))
    return points[batch, index, :]


def farthest_points(xyz, count):
    batch, total, _ = xyz.shape
    chosen, distance = ops.zeros((batch, count), ms.int32), mnp.full((batch, total), 1e9)
    farthest = mnp.zeros((batch,), ms.int32)
    for i in range(count):
        chosen[:, i] = farthest
        gap = ops.cdist(xyz, index_points(xyz, farthest[:, None])).squeeze(-1)
        closer = gap < distance
        distance[closer] = gap[closer]
        farthest = ops.Argmax(axis=-1)(distance)
    return chosen


class Transform(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv1d(3, 8, 1), nn.BatchNorm1d(8)
        self.fc = nn.Dense(8, 9)

    def construct(self, x):
        x, _ = ops.max(ops.relu(self.bn(self.conv(x))), axis=2)
        return 0.1 * self.fc(x).view(-1, 3, 3) + ops.eye(3, 3, ms.float32)


class PointNet(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.stn = Transform()
        self.conv = nn.Conv1d(3, 12, 1, has_bias=True, bias_init="normal")
        self.pool = nn.MaxPool1d(kernel_size=8, stride=8)
        self.fc1, self.bn = nn.Dense(12, 8, has_bias=False), nn.BatchNorm1d(8, affine=False)
        self.fc2 = nn.Dense(8, classes)

    def construct(self, points):
        matrix = self.stn(points.transpose(0, 2, 1))
        x = ops.bmm(points, matrix).transpose(0, 2, 1)
        x = self.pool(ops.mish(self.conv(x))).flatten(start_dim=1)
        return ops.LogSoftmax(axis=1)(self.fc2(ops.relu(self.bn(self.fc1(x))))), matrix


class PointNetLoss(LossBase):
    def __init__(self, weight):
        super().__init__()
        self.nll = nn.NLLLoss(weight=weight, reduction="mean")

    def construct(self, log_probs, matrix, labels):
        gap = ops.bmm(matrix, matrix.mT) - mnp.eye(3)[None]
        return self.nll(log_probs, labels) + 0.1 * self.get_loss(ops.norm(gap, "fro", dim=(1, 2)))


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    profiler = Profiler() if PROFILE else None
    rng = np.random.RandomState(31)
    clouds, labels = Tensor(randn(rng, 6, 20, 3)), Tensor([0, 1, 2, 2, 1, 0], ms.int32)
    clouds -= clouds.mean(axis=1, keep_dims=True)
    clouds /= clouds.square().sum(axis=-1).sqrt().max(axis=1).reshape(-1, 1, 1)
    chosen = farthest_points(clouds, 8)
    points, net = index_points(clouds, chosen), fill(PointNet(3), rng).set_train()
    criterion = PointNetLoss(Tensor([1.0, 2.0, 0.5]))
    optimizer = nn.AdaMax(
        net.trainable_params(), nn.exponential_decay_lr(0.01, 0.7, 3, 1, 1), eps=1e-3
    )
    grad_fn = ops.value_and_grad(lambda x, y: criterion(*net(x), y), None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(points, labels)
        losses.append(ops.depend(loss, optimizer(grads)).asnumpy())
    log_probs, _ = net.set_train(False)(points)
    if profiler:
        profiler.analyse()
    return {
        "chosen": chosen.asnumpy(),
        "losses": np.array(losses),
        "log_probs": log_probs.asnumpy(),
        "correct": ops.equal(log_probs.argmax(axis=1), labels).sum().asnumpy(),
    }
