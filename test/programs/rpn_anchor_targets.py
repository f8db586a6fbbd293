"""Faster R-CNN's region proposals: anchor assignment, box deltas, losses and suppression."""

import mindspore as ms
import mindspore.common.dtype as mstype
import numpy as np
from _seeded import fill, randn
from mindspore import nn, ops
from mindspore.common.tensor import Tensor


def grid_anchors(cells, stride):
    centres = (
        np.stack(np.meshgrid(range(cells), range(cells)), -1).reshape(-1, 1, 2) + 0.5
    ) * stride
    half = np.array([[7.0, 11.0], [12.0, 8.0]])
    return np.concatenate([centres - half, centres + half], -1).reshape(-1, 4).astype(np.float32)


class BboxAssign(nn.Cell):
    def __init__(self, num_boxes, num_gts):
        super().__init__()
        self.num_gts = num_gts
        self.iou = ops.IOU()
        self.max_gt, self.max_anchor = ops.ArgMaxWithValue(axis=0), ops.ArgMaxWithValue(axis=1)
        self.encode = ops.BoundingBoxEncode(means=(0.0, 0.0, 0.0, 0.0), stds=(1.0, 1.0, 1.0, 1.0))
        self.select, self.greaterequal = ops.Select(), ops.GreaterEqual()
        self.ignored = Tensor(np.full(num_boxes, -1, np.int32))
        self.ones = Tensor(np.ones(num_boxes), mstype.int32)

    def construct(self, anchors, gt_boxes):
        overlaps = self.iou(anchors, gt_boxes)
        nearest, best = self.max_gt(overlaps)
        _, best_of_gt = self.max_anchor(overlaps)
        negative = ops.LogicalAnd()(self.greaterequal(best, 0.0), ops.Less()(best, 0.2))
        assigned = self.select(negative, ops.ZerosLike()(self.ones), self.ignored)
        nearest = ops.Cast()(nearest, mstype.int32)
        assigned = self.select(self.greaterequal(best, 0.45), nearest + self.ones, assigned)
        for j in range(self.num_gts):
            row = ops.Squeeze()(overlaps[j : j + 1 : 1, ::])
            assigned = self.select(ops.Equal()(row, best_of_gt[j]), self.ones + j, assigned)
        matched = ops.GatherNd()(gt_boxes, ops.ExpandDims()(nearest, 1))
        return assigned, self.encode(anchors, matched)


class RPN(nn.Cell):
    def __init__(self):
        super().__init__()
        self.rpn_conv = nn.Conv2d(4, 8, 3, padding=1, pad_mode="pad", has_bias=True)
        self.rpn_cls = nn.Conv2d(8, 2, 1, pad_mode="valid", has_bias=True).to_float(ms.float32)
        self.rpn_reg = nn.Conv2d(8, 8, 1, pad_mode="valid", has_bias=True).to_float(ms.float32)

    def construct(self, x):
        x = ops.ReLU()(self.rpn_conv(x))
        scores = self.rpn_cls(x).transpose(0, 2, 3, 1).reshape(-1)
        return scores, self.rpn_reg(x).transpose((0, 2, 3, 1)).reshape(-1, 4)


class RpnLoss(nn.LossBase):
    def __init__(self):
        super().__init__(reduction="sum")
        self.loss_bbox = ops.SmoothL1Loss(beta=1.0 / 9.0)

    def construct(self, outputs, labels):
        (scores, deltas), assigned, targets = outputs, labels[:, 0], labels[:, 1:]
        positive, used = (assigned > 0).astype(ms.float32), (assigned >= 0).astype(ms.float32)
        cls = ops.binary_cross_entropy(ops.sigmoid(scores), positive, used, "mean")
        reg = self.get_loss(self.loss_bbox(deltas, targets), positive.expand_dims(-1))
        return cls + reg / positive.sum()


def run():
    ms.set_context(mode=ms.GRAPH_MODE, max_call_depth=2000)
    rng = np.random.RandomState(22)
    anchors, features = Tensor(grid_anchors(4, 12)), Tensor(randn(rng, 1, 4, 4, 4))
    gt_boxes = Tensor([[3.5, 5.2, 21.3, 30.1], [20.4, 24.7, 44.6, 39.2]], ms.float32)
    assigned, targets = BboxAssign(32, 2)(anchors, gt_boxes)
    labels = ops.concat([assigned.float().view(-1, 1), targets], axis=1)
    net = fill(RPN(), rng)
    optimizer = nn.SGD(net.trainable_params(), 0.02, momentum=0.9, weight_decay=1e-4)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, RpnLoss()), optimizer)
    losses = [step(features, labels).asnumpy() for _ in range(3)]
    scores, deltas = net(features)
    scores, order = ops.TopK(sorted=True)(ops.Sigmoid()(scores), 10)
    decode = ops.BoundingBoxDecode(max_shape=(48, 48), stds=(0.2, 0.2, 0.2, 0.2))
    boxes = decode(ops.Gather()(anchors, order, 0), ops.Gather()(deltas, order, 0))
    proposals, _, keep = ops.NMSWithMask(0.2)(ops.concat((boxes, scores[:, None]), 1))
    return {
        "assigned": assigned.asnumpy(),
        "targets": targets.asnumpy(),
        "losses": np.array(losses),
        "proposals": proposals.asnumpy(),
        "keep": keep.asnumpy(),
    }
