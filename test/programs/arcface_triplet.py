"""Face embeddings from an angular margin, hard triplets and class centres."""

import math
from types import SimpleNamespace

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import HeUniform, initializer

config = SimpleNamespace(classes=4, size=6, scale=8.0, margin=0.3)


class ArcMargin(nn.Cell):
    def __init__(self, cfg):
        super().__init__()
        self.classes, self.scale, self.margin = cfg.classes, cfg.scale, cfg.margin
        self.weight = Parameter(initializer(HeUniform(math.sqrt(5)), (cfg.classes, cfg.size)))
        self.normalize, self.acos, self.cos = ops.L2Normalize(axis=1), ops.ACos(), ops.Cos()
        self.threshold = math.cos(math.pi - cfg.margin)

    def construct(self, features, labels):
        cosine = ops.matmul(self.normalize(features), self.normalize(self.weight).T)
        shifted = self.cos(self.acos(cosine.clip(-0.999, 0.999)) + self.margin)
        shifted = ops.select(cosine > self.threshold, shifted, cosine - 0.1)
        hot = ops.one_hot(labels, self.classes, 1.0, 0.0)
        return self.scale * (hot * shifted + (1.0 - hot) * cosine)


class FaceLoss(nn.Cell):
    def __init__(self, cfg):
        super().__init__()
        self.backbone = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, stride=2),
            nn.HSwish(),
            nn.Conv2d(4, 4, 4, group=4, pad_mode="valid"),
            nn.Flatten(),
            nn.Dense(4, cfg.size, has_bias=False),
            nn.BatchNorm1d(cfg.size),
        )
        self.head, self.ranking = ArcMargin(cfg), nn.MarginRankingLoss(margin=0.3)
        self.centres = Parameter(ops.zeros((cfg.classes, cfg.size)), requires_grad=False)

    def construct(self, images, labels):
        features, n = self.backbone(images), len(labels)
        squares = ops.pow(features, 2).sum(axis=1, keepdims=True).broadcast_to((n, n))
        dist = (squares + squares.t() - 2 * features.mm(features.t())).clamp(min=1e-2).sqrt()
        same = labels.unsqueeze(0) == labels.unsqueeze(1)
        hardest_pos = (dist * same).max(axis=1)
        hardest_neg = ops.masked_fill(dist, same, 1e4).min(axis=1)
        triplet = self.ranking(hardest_neg, hardest_pos, ops.ones_like(hardest_neg))
        offset = features - ops.index_select(self.centres, 0, labels)
        arc = ops.cross_entropy(self.head(features, labels), labels)
        return arc + triplet + 0.05 * offset.square().mean(), offset


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(36)
    net = fill(FaceLoss(config), rng).set_train()
    images, labels = Tensor(randn(rng, 8, 1, 8, 8)), Tensor(np.arange(8) // 2, ms.int32)
    optimizer = nn.SGD(net.trainable_params(), nn.InverseDecayLR(0.02, 0.5, 1), 0.9, dampening=0.1)
    grad_fn = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)

    @ms.jit
    def train_step(images, labels):
        (loss, offset), grads = grad_fn(images, labels)
        optimizer(grads)
        ops.assign_add(net.centres, 0.25 * ops.unsorted_segment_sum(offset, labels, 4))
        return loss

    losses = [train_step(images, labels).asnumpy() for _ in range(3)]
    features = net.backbone(images)
    anchor, positive, negative = features[::2], features[1::2], features[[2, 4, 6, 0]]
    return {
        "losses": np.array(losses),
        "centres": net.centres.asnumpy(),
        "similarity": ops.cosine_similarity(anchor, positive, dim=1).asnumpy(),
        "gap": (ops.dist(anchor, negative) - ops.dist(anchor, positive)).asnumpy(),
        "pairs": ops.pdist(features).asnumpy(),
    }
