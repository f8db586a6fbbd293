"""Single-shot detection: anchor matching, a box loss with hard negatives, decoding and NMS."""

import itertools

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import functional as F
from mindspore.ops import operations as P

CLASSES = 3


def corners(boxes):
    centre, size = ops.split(boxes, 2, axis=-1)
    return ops.concat([centre - size / 2, centre + size / 2], -1)


def match(anchors, boxes, labels):
    """The offsets and the class that each anchor should predict."""
    a, b = corners(anchors)[:, None], corners(boxes)[None]
    sides = ops.minimum(a[..., 2:], b[..., 2:]) - ops.maximum(a[..., :2], b[..., :2])
    shared = sides.clamp(min=0).prod(-1)
    overlap = shared / (anchors[:, 2:].prod(1)[:, None] + boxes[:, 2:].prod(1) - shared)
    best, index = ops.max(overlap, axis=1)
    boxes, labels = boxes[index], ops.gather(labels, index, 0)
    labels[best < 0.25] = 0
    shift = (boxes[:, :2] - anchors[:, :2]) / anchors[:, 2:]
    return ops.concat((shift, ops.log(boxes[:, 2:] / anchors[:, 2:])), 1), labels


class Detector(nn.Cell):
    def __init__(self):
        super().__init__()
        convs = [nn.Conv2dBnAct(c, 4, 3, 2, has_bn=True, activation="relu6") for c in (3, 4)]
        self.stages = nn.layer.CellList(convs)
        self.heads = nn.CellList([nn.Conv2d(4, 4 + CLASSES, 3, has_bias=True) for _ in convs])

    def construct(self, x):
        outputs = ()
        for i in range(len(self.stages)):
            x = self.stages[i](x)
            found = F.transpose(self.heads[i](x), (0, 2, 3, 1))
            outputs += (F.reshape(found, (F.shape(x)[0], -1, 4 + CLASSES)),)
        found = P.Concat(1)(outputs)
        return found[:, :, :4], found[:, :, 4:]


class WithBoxLoss(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network = network
        self.box_loss = nn.SmoothL1Loss()
        self.class_loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True)
        self.sum, self.top = P.ReduceSum(), P.TopK(sorted=True)

    def construct(self, images, offsets, labels):
        boxes, logits = self.network(images)
        positive = F.cast(P.Greater()(labels, 0), ms.float32)
        box = self.sum(self.sum(self.box_loss(boxes, offsets), -1) * positive, 1)
        entropy = self.class_loss(logits.reshape(-1, CLASSES), labels.ravel()).view(labels.shape)
        hardest, _ = self.top(F.stop_gradient(entropy * (1 - positive)), 6)
        negative = (entropy >= hardest[:, -1:]).astype(ms.float32)
        counted = P.Maximum()(positive, negative)
        total = box + self.sum(entropy * counted, 1)
        return P.ReduceMean()(total / ops.clip_by_value(self.sum(positive, 1), 1.0, 20.0))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(10)
    cells = [(n, *at) for n in (4, 2) for at in itertools.product(range(n), repeat=2)]
    anchors = Tensor([[(j + 0.5) / n, (i + 0.5) / n, 1.5 / n, 1.5 / n] for n, i, j in cells])
    truth = Tensor(rng.uniform(0.3, 0.7, (2, 2, 4)), ms.float32)
    offsets, labels = zip(
        *(match(anchors, t, Tensor([1, 2], ms.int32)) for t in truth), strict=True
    )
    offsets, labels, images = ops.stack(offsets), ops.stack(labels), Tensor(randn(rng, 2, 3, 8, 8))
    net = Detector()
    net.stages.update_parameters_name("stages.")
    optimizer = nn.SGD(filter(lambda p: p.requires_grad, fill(net, rng).get_parameters()), 0.02)
    step = nn.TrainOneStepCell(WithBoxLoss(net), optimizer).set_train()
    losses = np.stack([step(images, offsets, labels).asnumpy() for _ in range(3)])

    shifts, logits = (x[0] for x in net.set_train(False)(images))
    centres = anchors[:, :2] + shifts[:, :2] * anchors[:, 2:]
    boxes = corners(ops.concat((centres, anchors[:, 2:] * shifts[:, 2:].exp()), 1)) * 64
    scores, order = ops.sort(ops.softmax(logits)[:, 1], descending=True)
    ranked = ops.concat((boxes[order], scores.expand_dims(1)), 1)
    ranked, _, keep = P.NMSWithMask(0.2)(ranked)
    return {
        "labels": labels.asnumpy(),
        "losses": losses,
        "kept": ops.masked_select(order, keep).asnumpy(),
        "boxes": ranked[keep].asnumpy(),
    }
