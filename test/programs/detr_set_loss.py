"""DETR: object queries in a transformer, matched one to one and scored by class, L1 and GIoU."""

import itertools

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops

CLASSES = 3


def corners(boxes):
    x, y, w, h = ops.unstack(boxes, -1)
    return ops.stack([x - 0.5 * w, y - 0.5 * h, x + 0.5 * w, y + 0.5 * h], axis=-1)


def generalized_iou(a, b):
    areas = (a[:, 2:] - a[:, :2]).prod(-1)[:, None] + (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    sides = ops.minimum(a[:, None, 2:], b[:, 2:]) - ops.maximum(a[:, None, :2], b[:, :2])
    sides = sides.clamp(min=0)
    overlap = sides[..., 0] * sides[..., 1]
    hull = ops.maximum(a[:, None, 2:], b[:, 2:]) - ops.minimum(a[:, None, :2], b[:, :2])
    hull, union = hull[:, :, 0] * hull[:, :, 1], areas - overlap
    return overlap / union - (hull - union) / hull


class Detr(nn.Cell):
    def __init__(self, width=8, queries=4):
        super().__init__()
        self.backbone = nn.Conv2d(3, width, 3, stride=2, has_bias=True)
        self.queries = nn.Embedding(queries, width)
        self.transformer = nn.Transformer(width, 2, 1, 1, dim_feedforward=12, dropout=0.0)
        self.class_head = nn.Dense(width, CLASSES + 1)
        self.box_head = nn.Dense(width, 4, activation="sigmoid")

    def construct(self, images, padding):
        features = self.backbone(images)
        padding = ops.interpolate(padding[None], size=features.shape[-2:], mode="nearest")[0]
        place = ops.cumsum(1 - padding, 1) + 0.3 * ops.cumsum(1 - padding, 2)
        source = (features + ops.sin(place).unsqueeze(1)).flatten(start_dim=2).transpose(2, 0, 1)
        mask = padding.bool().reshape(len(images), -1)
        queries = self.queries.embedding_table.unsqueeze(1).repeat_interleave(len(images), dim=1)
        states = self.transformer(
            source, queries, src_key_padding_mask=mask, memory_key_padding_mask=mask
        ).swapaxes(0, 1)
        return {"logits": self.class_head(states), "boxes": self.box_head(states)}


def match(logits, boxes, target):
    cost = ops.abs(boxes[:, None] - target["boxes"][None]).sum(-1) * 5
    cost -= ops.softmax(logits, -1)[:, target["labels"]]
    cost = (cost - 2 * generalized_iou(corners(boxes), corners(target["boxes"]))).asnumpy()
    options = itertools.permutations(range(cost.shape[0]), cost.shape[1])
    return list(min(options, key=lambda rows: cost[list(rows)].trace()))


def run():
    rng = np.random.RandomState(107)
    net = fill(Detr(), rng)
    images, padding = Tensor(randn(rng, 2, 3, 6, 6)), ops.zeros((2, 6, 6), ms.float32)
    padding[1, :, 4:] = 1
    targets = []
    for labels in ([0, 2], [1, 1, 0]):
        boxes = Tensor(rng.uniform(0.2, 0.7, (len(labels), 4)), ms.float32)
        targets.append({"labels": Tensor(labels, ms.int32), "boxes": boxes})
    class_weight = Tensor([1.0] * CLASSES + [0.1])

    def criterion(matches):
        out = net(images, padding)
        where = Tensor([i for i, rows in enumerate(matches) for _ in rows])
        which = ops.cat([Tensor(rows) for rows in matches])
        classes = ops.full(out["logits"].shape[:2], CLASSES, dtype=ms.int32)
        classes[where, which] = ops.cat([target["labels"] for target in targets])
        found, wanted = out["boxes"][where, which], ops.cat([t["boxes"] for t in targets])
        entropy = ops.cross_entropy(out["logits"].swapaxes(1, 2), classes, class_weight)
        distance = ops.l1_loss(found, wanted, reduction="sum") / len(found)
        giou = (1 - generalized_iou(corners(found), corners(wanted)).diagonal()).mean()
        return entropy + 5 * distance + 2 * giou, ops.stack([entropy, distance, giou])

    optimizer = nn.SGD(net.trainable_params(), 0.03, momentum=0.5)
    grad_fn = ms.value_and_grad(criterion, None, optimizer.parameters, has_aux=True)
    terms, matched = [], []
    for _ in range(3):
        out = net(images, padding)
        matches = [match(out["logits"][i], out["boxes"][i], t) for i, t in enumerate(targets)]
        (_, parts), grads = grad_fn(matches)
        optimizer(ops.clip_by_global_norm(grads, clip_norm=1.0))
        terms.append(parts.asnumpy())
        matched.append(matches[0] + matches[1])
    return {"terms": np.array(terms), "matched": np.array(matched), "boxes": out["boxes"].asnumpy()}
