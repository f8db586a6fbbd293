"""A YOLO detection head: grid decoding, a three-part loss and a training wrapper."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, context, nn
from mindspore.communication.management import get_group_size
from mindspore.context import ParallelMode
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class DetectionBlock(nn.Cell):
    def __init__(self, anchors, num_classes):
        super().__init__()
        self.anchors, self.attrs = Tensor(anchors, ms.float32), 5 + num_classes
        self.body = nn.SequentialCell(
            nn.Conv2d(12, 8, 3, pad_mode="same"),
            nn.BatchNorm2d(8, momentum=0.97, eps=1e-3),
            nn.LeakyReLU(0.1),
        )
        self.pool = nn.MaxPool2d(kernel_size=3, stride=1, pad_mode="same")
        self.out = nn.Conv2d(16, 2 * self.attrs, 1, has_bias=True)
        self.concat, self.sigmoid, self.tile = P.Concat(axis=-1), nn.Sigmoid(), P.Tile()

    def construct(self, x):
        parts = (x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2])
        x = self.body(P.Concat(1)(parts))
        x = self.out(P.Concat(1)((x, self.pool(x))))
        batch, grid = P.Shape()(x)[0], P.Shape()(x)[2:4]
        raw = P.Reshape()(x, (batch, 2, self.attrs, grid[0], grid[1]))
        raw = P.Transpose()(raw, (0, 3, 4, 1, 2))
        grid_x = P.Cast()(F.tuple_to_array(tuple(range(grid[1]))), ms.float32)
        grid_y = P.Cast()(F.tuple_to_array(tuple(range(grid[0]))), ms.float32)
        grid_x = self.tile(F.reshape(grid_x, (1, 1, -1, 1, 1)), (1, grid[0], 1, 1, 1))
        grid_y = self.tile(F.reshape(grid_y, (1, -1, 1, 1, 1)), (1, 1, grid[1], 1, 1))
        size = P.Cast()(F.tuple_to_array((grid[1], grid[0])), ms.float32)
        xy = (self.sigmoid(raw[:, :, :, :, :2]) + self.concat((grid_x, grid_y))) / size
        return raw, xy, P.Exp()(raw[:, :, :, :, 2:4]) * self.anchors


class YoloWithLossCell(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network = network
        self.cross_entropy, self.sum = P.SigmoidCrossEntropyWithLogits(), P.ReduceSum()

    def construct(self, images, truth):
        raw, xy, wh = self.network(images)
        true_xy, true_wh, mask = truth[..., :2], truth[..., 2:4], truth[..., 4:5]
        low = P.Maximum()(xy - wh / F.scalar_to_tensor(2.0), true_xy - true_wh / 2.0)
        sides = C.clip_by_value(P.Minimum()(xy + wh / 2.0, true_xy + true_wh / 2.0) - low, 0.0, 1.0)
        inter = sides[..., 0:1] * sides[..., 1:2]
        iou = P.RealDiv()(inter, wh.prod(-1, True) + true_wh.prod(-1, True) - inter)
        ignore = F.stop_gradient(P.Cast()(P.Less()(iou, 0.5), F.dtype(iou)))
        confidence = (mask + (1 - mask) * ignore) * self.cross_entropy(raw[..., 4:5], mask)
        classes = mask * self.cross_entropy(raw[..., 5:], truth[..., 5:])
        total = self.sum(mask * (1 - iou), ()) + self.sum(confidence, ()) + self.sum(classes, ())
        return total / F.shape(images)[0]


class TrainingWrapper(nn.Cell):
    def __init__(self, network, optimizer, sens=1.0):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.sens = network, optimizer, sens
        self.network.set_grad()
        self.weights = optimizer.parameters
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer = F.identity
        mode = context.get_auto_parallel_context("parallel_mode")
        if mode in [ParallelMode.DATA_PARALLEL, ParallelMode.HYBRID_PARALLEL]:
            self.grad_reducer = nn.DistributedGradReducer(self.weights, True, get_group_size())

    def construct(self, *args):
        loss = self.network(*args)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), self.sens)
        grads = self.grad_reducer(self.grad(self.network, self.weights)(*args, sens))
        return F.depend(loss, self.optimizer(grads))


def run():
    context.set_context(mode=context.GRAPH_MODE, device_target="CPU", save_graphs=False)
    context.reset_auto_parallel_context()
    context.set_auto_parallel_context(parallel_mode=ParallelMode.STAND_ALONE, device_num=1)
    rng = np.random.RandomState(21)
    head = fill(DetectionBlock([(0.3, 0.4), (0.6, 0.5)], num_classes=3), rng)
    images, truth = Tensor(randn(rng, 2, 3, 6, 8)), rng.uniform(0.2, 0.8, (2, 3, 4, 2, 8))
    truth[..., 4:] = truth[..., 4:] > 0.6
    rates = Tensor(nn.cosine_decay_lr(0.001, 0.01, 3, 1, 3), ms.float32)
    optimizer = nn.Momentum(head.trainable_params(), rates, 0.9, 5e-4, 128)
    step = TrainingWrapper(YoloWithLossCell(head), optimizer, 128.0).set_train()
    losses = [step(images, Tensor.from_numpy(truth.astype(np.float32))).asnumpy() for _ in range(3)]
    _, xy, wh = head.set_train(False)(images)
    return {"losses": np.array(losses), "xy": xy.asnumpy(), "wh": wh.asnumpy()}
