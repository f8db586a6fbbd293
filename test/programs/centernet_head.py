"""CenterNet heads with a focal loss, gathered regressions and decoding by max pooling."""

import mindspore.common.dtype as mstype
import numpy as np
from _seeded import fill, randn
from mindspore import ParameterTuple, Tensor, context, nn, ops
from mindspore.common.initializer import Constant, initializer
from mindspore.ops import operations as P


def gather_feature(feature, index):
    batch, channels, _, _ = P.Shape()(feature)
    feature = P.Reshape()(P.Transpose()(feature, (0, 2, 3, 1)), (batch, -1, channels))
    return P.GatherD()(feature, 1, P.Tile()(P.ExpandDims()(index, 2), (1, 1, channels)))


class CenterNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.backbone = nn.SequentialCell([nn.Conv2d(3, 6, 3, 2, has_bias=True), nn.LeakyReLU(0.1)])
        self.hm, self.wh, self.reg = (nn.Conv2d(6, 2, 3, has_bias=True) for _ in range(3))
        self.sigmoid = nn.Sigmoid()

    def construct(self, image):
        x = self.backbone(image)
        heat = ops.clip_by_value(self.sigmoid(self.hm(x)), 1e-4, 1 - 1e-4)
        return {"hm": heat, "wh": self.wh(x), "reg": self.reg(x)}


class CenterNetLoss(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.log, self.pow, self.sum, self.cast = P.Log(), P.Pow(), P.ReduceSum(), P.Cast()
        self.l1, self.smooth = nn.L1Loss(reduction="sum"), nn.SmoothL1Loss(beta=0.5)

    def construct(self, image, heat, index, mask, size, offset):
        out = self.net(image)
        p = out["hm"]
        positive = self.cast(P.Equal()(heat, 1.0), mstype.float32)
        negative = self.cast(P.Less()(heat, 1.0), mstype.float32)
        focal = self.log(p) * self.pow(1.0 - p, 2) * positive
        focal += self.log(1.0 - p) * self.pow(p, 2) * self.pow(1.0 - heat, 4) * negative
        count = self.sum(positive, ())
        count = P.Select()(P.Equal()(count, 0.0), P.OnesLike()(count), count)
        mask = self.cast(mask, mstype.float32).expand_dims(2)
        size_loss = self.l1(gather_feature(out["wh"], index) * mask, size * mask)
        offset_loss = self.sum(self.smooth(gather_feature(out["reg"], index), offset) * mask)
        return (0.1 * size_loss + offset_loss - self.sum(focal)) / count


class TrainStep(nn.Cell):
    def __init__(self, network, optimizer, sens=16.0):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.sens = network, optimizer, sens
        self.network.set_grad()
        self.weights = ParameterTuple(network.trainable_params())
        self.grad = ops.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, *batch):
        loss = self.network(*batch)
        sens = ops.fill(P.DType()(loss), P.Shape()(loss), self.sens)
        return ops.depend(loss, self.optimizer(self.grad(self.network, self.weights)(*batch, sens)))


class Decode(nn.Cell):
    def __init__(self, net, top):
        super().__init__()
        self.net, self.top = net, top
        self.pool, self.topk = nn.MaxPool2d(3, stride=1, pad_mode="same"), P.TopK(sorted=True)

    def construct(self, image):
        out = self.net(image)
        batch, _, height, width = out["hm"].shape
        peaks = out["hm"] * (self.pool(out["hm"]) == out["hm"])
        scores, flat = self.topk(peaks.view(batch, -1), self.top)
        index = P.FloorMod()(flat, height * width)
        centre = P.Stack(axis=2)((P.Mod()(index, width), P.FloorDiv()(index, width)))
        centre = centre.astype(mstype.float32) + gather_feature(out["reg"], index)
        half = gather_feature(out["wh"], index) / 2
        return P.Concat(axis=2)((centre - half, centre + half)), scores, flat // (height * width)


def run():
    context.set_context(mode=context.GRAPH_MODE)
    rng = np.random.RandomState(105)
    net = fill(CenterNet(), rng)
    net.hm.bias.set_data(initializer(Constant(-2.19), net.hm.bias.shape))
    index, mask = np.array([[7, 22, 0], [15, 28, 4]], np.int32), np.tri(2, 3, 1, np.uint8)
    heat, (ys, xs) = np.zeros((2, 2, 6, 6), np.float32), np.mgrid[:6, :6]
    for b, k in np.argwhere(mask):
        blob = np.exp(-((ys - index[b, k] // 6) ** 2 + (xs - index[b, k] % 6) ** 2) / 2)
        heat[b, k % 2] = np.maximum(heat[b, k % 2], blob)
    arrays = (
        randn(rng, 2, 3, 12, 12),
        heat,
        index,
        mask,
        2 + randn(rng, 2, 3, 2),
        randn(rng, 2, 3, 2),
    )
    batch = [Tensor(array) for array in arrays]
    loss = CenterNetLoss(net)
    step = TrainStep(loss, nn.SGD(loss.trainable_params(), 0.02, momentum=0.5, loss_scale=16.0))
    losses = [step(*batch).asnumpy() for _ in range(4)]
    boxes, scores, classes = Decode(net, 3)(batch[0])
    return {
        "losses": np.array(losses),
        "boxes": boxes.asnumpy(),
        "scores": scores.asnumpy(),
        "classes": classes.asnumpy(),
    }
