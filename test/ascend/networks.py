"""The training steps of ResNet-50 and BERT, from the benchmarks' models."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np

import sporec as ms
from sporec import nn, ops

with (
    mock.patch.dict(sys.modules, mindspore=ms),
    mock.patch.object(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path]),
):
    import ms_workloads as workloads

VOCABULARY, HIDDEN = 30522, 768


class Bert(nn.Cell):
    """BERT-base with dropout, from token ids to the classes of a sentence."""

    def __init__(self, layers, length):
        super().__init__()
        self.words, self.norm = nn.Embedding(VOCABULARY, HIDDEN), nn.LayerNorm((HIDDEN,))
        self.places = ms.Parameter(ops.zeros((length, HIDDEN)), "places")
        self.drop, self.encoder = nn.Dropout(p=0.1), workloads.bert(layers, HIDDEN, 12, 3072)
        self.pooler, self.head = nn.Dense(HIDDEN, HIDDEN, activation="tanh"), nn.Dense(HIDDEN, 2)

    def construct(self, ids):
        x = self.encoder(self.drop(self.norm(self.words(ids) + self.places)))
        return self.head(self.pooler(x[:, 0]))


def _step(net, optimizer):
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()


def resnet50_step(batch=32, size=224):
    net = workloads.resnet50()
    images = np.random.default_rng(0).standard_normal((batch, 3, size, size), np.float32)
    step = _step(net, nn.Momentum(net.trainable_params(), 0.01, 0.9))
    return step, ms.Tensor(images), ms.Tensor(np.arange(batch, dtype=np.int32))


def bert_step(batch=32, length=128, layers=12):
    net = Bert(layers, length)
    ids = np.random.default_rng(0).integers(0, VOCABULARY, (batch, length), np.int32)
    step = _step(net, nn.AdamWeightDecay(net.trainable_params(), 1e-4, weight_decay=0.01))
    return step, ms.Tensor(ids), ms.Tensor(np.arange(batch, dtype=np.int32) % 2)
