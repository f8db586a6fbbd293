"""RetinaNet: a feature pyramid with shared heads, focal loss and a scaled training step."""

import mindspore as ms
import mindspore.common.dtype as mstype
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

unscale = C.MultitypeFuncGraph("unscale")


@unscale.register("Tensor", "Tensor")
def _unscale(scale, grad):
    return grad * P.Reciprocal()(scale)


class RetinaNet(nn.Cell):
    def __init__(self, classes, anchors=2):
        super().__init__()
        self.classes = classes
        pairs = [(3, 4), (4, 6), (6, 8)]
        self.stages = nn.CellList([nn.Conv2d(a, b, 3, stride=2) for a, b in pairs])
        self.laterals = nn.CellList([nn.Conv2d(b, 4, 1, has_bias=True) for _, b in pairs])
        self.upsample = [P.ResizeNearestNeighbor((8, 8)), P.ResizeNearestNeighbor((4, 4))]
        self.scores = nn.Conv2d(4, anchors * classes, 3, has_bias=True)
        self.boxes = nn.Conv2d(4, anchors * 4, 3, has_bias=True)
        self.relu, self.transpose, self.concat = P.ReLU(), P.Transpose(), P.Concat(1)

    def flatten(self, x, width):
        return F.reshape(self.transpose(x, (0, 2, 3, 1)), (F.shape(x)[0], -1, width))

    def construct(self, x):
        features = ()
        for i in range(len(self.stages)):
            x = self.relu(self.stages[i](x))
            features += (self.laterals[i](x),)
        pyramid = (features[-1],)
        for i in range(len(features) - 2, -1, -1):
            pyramid += (features[i] + self.upsample[i](pyramid[-1]),)
        scores, boxes = (), ()
        for level in pyramid[::-1]:
            scores += (self.flatten(self.scores(level), self.classes),)
            boxes += (self.flatten(self.boxes(level), 4),)
        return self.concat(scores), self.concat(boxes)


class RetinaLoss(nn.Cell):
    def __init__(self, net, gamma=2.0, alpha=0.25):
        super().__init__()
        self.net, self.gamma, self.alpha = net, gamma, alpha
        self.on_value, self.off_value = Tensor(1.0, mstype.float32), Tensor(0.0, mstype.float32)
        self.entropy, self.smooth = P.SigmoidCrossEntropyWithLogits(), nn.SmoothL1Loss(beta=0.5)
        self.sum = P.ReduceSum()

    def construct(self, images, labels, offsets):
        scores, boxes = self.net(images)
        target = P.OneHot()(labels - 1, F.shape(scores)[-1], self.on_value, self.off_value)
        chance = P.Sigmoid()(scores)
        right = target * chance + (1 - target) * (1 - chance)
        weight = target * self.alpha + (1 - target) * (1 - self.alpha)
        focal = weight * P.Pow()(1 - right, self.gamma) * self.entropy(scores, target)
        positive = F.cast(P.Greater()(labels, 0), mstype.float32)
        mask = P.Tile()(P.ExpandDims()(positive, -1), (1, 1, 4))
        total = self.sum(focal, (1, 2)) + self.sum(self.smooth(boxes, offsets) * mask, (1, 2))
        return P.ReduceMean()(total / P.Maximum()(self.sum(positive, 1), 1.0))


class TrainingWrapper(nn.Cell):
    def __init__(self, network, optimizer, sens):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.sens = network, optimizer, sens
        self.network.set_grad()
        self.weights = ms.ParameterTuple(network.trainable_params())
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)
        self.hyper_map = C.HyperMap()

    def construct(self, *args):
        loss = self.network(*args)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), self.sens)
        grads = self.grad(self.network, self.weights)(*args, sens)
        grads = self.hyper_map(F.partial(unscale, F.scalar_to_tensor(self.sens)), grads)
        return F.depend(loss, self.optimizer(C.clip_by_global_norm(grads, 5.0)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(103)
    net = fill(RetinaNet(3), rng)
    images = Tensor(randn(rng, 2, 3, 16, 16))
    labels = Tensor(rng.choice(4, (2, 168), p=[0.85, 0.05, 0.05, 0.05]), mstype.int32)
    offsets = Tensor(randn(rng, 2, 168, 4))
    optimizer = nn.Momentum(filter(lambda p: p.requires_grad, net.get_parameters()), 0.01, 0.9)
    step = TrainingWrapper(RetinaLoss(net), optimizer, 128.0)
    losses = [step(images, labels, offsets).asnumpy() for _ in range(4)]
    scores, boxes = net(images)
    best, places = P.TopK(sorted=True)(P.Sigmoid()(scores).max(axis=-1), 3)
    return {
        "losses": np.array(losses),
        "best": best.asnumpy(),
        "places": places.asnumpy(),
        "boxes": boxes[:, ::8].asnumpy(),
    }
