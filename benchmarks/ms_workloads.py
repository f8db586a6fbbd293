"""MindSpore workloads, graph mode on CPU. Usage: python ms_workloads.py ROW"""

import itertools
import sys

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import harness
import spec


def conv_bn(cin, cout, kernel, stride=1, act=None, group=1):
    conv = nn.Conv2d(
        cin,
        cout,
        kernel,
        stride,
        pad_mode="pad",
        padding=kernel // 2,
        group=group,
        has_bias=False,
        weight_init="HeNormal",
    )
    return nn.SequentialCell([conv, nn.BatchNorm2d(cout)] + ([act()] if act else []))


class Classifier(nn.Cell):
    def __init__(self, layers, channels):
        super().__init__()
        self.body = nn.SequentialCell(layers)
        self.head = nn.Dense(channels, 1000)

    def construct(self, x):
        return self.head(ops.mean(self.body(x), (2, 3)))


class Bottleneck(nn.Cell):
    def __init__(self, cin, width, stride):
        super().__init__()
        self.body = nn.SequentialCell(
            [
                conv_bn(cin, width, 1, act=nn.ReLU),
                conv_bn(width, width, 3, stride, nn.ReLU),
                conv_bn(width, 4 * width, 1),
            ]
        )
        self.project = conv_bn(cin, 4 * width, 1, stride) if cin != 4 * width else None

    def construct(self, x):
        skip = x if self.project is None else self.project(x)
        return ops.relu(self.body(x) + skip)


class InvertedResidual(nn.Cell):
    def __init__(self, cin, mid, cout, stride):
        super().__init__()
        expand = [conv_bn(cin, mid, 1, act=nn.ReLU6)] if mid != cin else []
        self.body = nn.SequentialCell(
            [*expand, conv_bn(mid, mid, 3, stride, nn.ReLU6, mid), conv_bn(mid, cout, 1)]
        )
        self.residual = cin == cout

    def construct(self, x):
        return self.body(x) + x if self.residual else self.body(x)


class EncoderLayer(nn.Cell):
    def __init__(self, hidden, heads, ffn):
        super().__init__()
        self.heads, self.scale = heads, (hidden // heads) ** -0.5
        self.q, self.k, self.v, self.out = (nn.Dense(hidden, hidden) for _ in range(4))
        self.ffn = nn.SequentialCell(
            [nn.Dense(hidden, ffn), nn.GELU(approximate=False), nn.Dense(ffn, hidden)]
        )
        self.norm1, self.norm2 = (nn.LayerNorm((hidden,), epsilon=1e-5) for _ in range(2))

    def construct(self, x):
        split = (x.shape[0], x.shape[1], self.heads, -1)
        q = self.q(x).reshape(split).transpose(0, 2, 1, 3)
        k = self.k(x).reshape(split).transpose(0, 2, 3, 1)
        v = self.v(x).reshape(split).transpose(0, 2, 1, 3)
        context = ops.matmul(ops.softmax(ops.matmul(q, k) * self.scale, -1), v)
        x = self.norm1(x + self.out(context.transpose(0, 2, 1, 3).reshape(x.shape)))
        return self.norm2(x + self.ffn(x))


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(spec.LSTM_INPUT, spec.LSTM_HIDDEN, spec.LSTM_LAYERS)

    def construct(self, x):
        return self.lstm(x)[0]


class WideDeep(nn.Cell):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingLookup(spec.VOCAB, spec.EMBED, target="CPU", sparse=True)
        a, b, c, d = spec.MLP
        self.mlp = nn.SequentialCell(
            [nn.Dense(a, b), nn.ReLU(), nn.Dense(b, c), nn.ReLU(), nn.Dense(c, d)]
        )

    def construct(self, ids):
        return self.mlp(self.table(ids).reshape(ids.shape[0], -1))


class RowUpdate(nn.Cell):
    def __init__(self):
        super().__init__()
        shape = (spec.VOCAB, spec.EMBED)
        init = ms.common.initializer.initializer
        self.table = ms.Parameter(init("normal", shape), name="table")
        self.m = ms.Parameter(init("zeros", shape), name="m", requires_grad=False)
        self.v = ms.Parameter(init("zeros", shape), name="v", requires_grad=False)
        self.power1 = ms.Parameter(ms.Tensor(1, ms.float32), name="power1", requires_grad=False)
        self.power2 = ms.Parameter(ms.Tensor(1, ms.float32), name="power2", requires_grad=False)
        self.update, self.lr = ops.FusedSparseLazyAdam(), spec.LR

    def construct(self, ids, grad):
        ops.assign(self.power1, self.power1 * 0.9)
        ops.assign(self.power2, self.power2 * 0.999)
        done = self.update(
            self.table,
            self.m,
            self.v,
            self.power1,
            self.power2,
            self.lr,
            0.9,
            0.999,
            1e-8,
            grad,
            ids,
        )
        return ops.gather(ops.depend(self.table, done), ids[:1], 0)


def lenet():
    return nn.SequentialCell(
        [
            nn.Conv2d(1, 6, 5, pad_mode="valid", has_bias=True),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Conv2d(6, 16, 5, pad_mode="valid", has_bias=True),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Flatten(),
            nn.Dense(400, 120),
            nn.ReLU(),
            nn.Dense(120, 84),
            nn.ReLU(),
            nn.Dense(84, 10),
        ]
    )


def resnet50():
    stem = [conv_bn(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, pad_mode="same")]
    return Classifier(stem + [Bottleneck(*b) for b in spec.resnet_blocks()], 2048)


def mobilenetv2():
    blocks = [InvertedResidual(*b) for b in spec.mobilenet_blocks()]
    return Classifier(
        [conv_bn(3, 32, 3, 2, nn.ReLU6), *blocks, conv_bn(320, 1280, 1, act=nn.ReLU6)], 1280
    )


def bert(layers, *sizes):
    return nn.SequentialCell([EncoderLayer(*sizes) for _ in range(layers)])


MODELS = {
    "lenet_train": lenet,
    "resnet50_infer": resnet50,
    "resnet50_train": resnet50,
    "mobilenetv2_infer": mobilenetv2,
    "bert_infer": lambda: bert(*spec.BERT_BASE),
    "bert_train": lambda: bert(*spec.BERT_SMALL),
    "lstm_train": Recurrent,
    "widedeep_train": WideDeep,
    "sparse_adam": RowUpdate,
}


def stepper(cell, net, batches, *shared):
    """Returns (a step that feeds the next batch to cell, the parameter count of net)."""
    batches = itertools.cycle([[ms.Tensor(a) for a in batch] for batch in batches])
    params = sum(int(np.prod(p.shape)) for p in net.trainable_params())
    return lambda: cell(*next(batches), *shared).asnumpy(), params


def build(row):
    net = MODELS[row]()
    if row == "sparse_adam":
        batches = [(ids.ravel(),) for ids in harness.id_batches()]
        return stepper(net, net, batches, ms.Tensor(harness.features(row)))
    if row.endswith("_infer"):
        net.set_train(False)
        return stepper(net, net, [(harness.features(row),)])

    params = net.trainable_params()
    inputs = harness.id_batches() if row == "widedeep_train" else [harness.features(row)]
    if row == "widedeep_train":
        # LazyAdam is plain Adam for the parameters whose gradients are dense.
        loss, optimizer = nn.BCEWithLogitsLoss(), nn.LazyAdam(params, spec.LR)
        optimizer.target = "CPU"
    elif row == "bert_train":
        loss = nn.MSELoss()
        optimizer = nn.AdamWeightDecay(params, spec.LR, weight_decay=spec.WEIGHT_DECAY)
    elif row == "lstm_train":
        loss, optimizer = nn.MSELoss(), nn.Adam(params, spec.LR)
    else:
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        optimizer = nn.Momentum(params, spec.LR, spec.MOMENTUM)
    cell = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer)
    cell.set_train(True)
    return stepper(cell, net, [(x, harness.target(row)) for x in inputs])


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    ms.set_seed(0)
    harness.measure(*build(sys.argv[1]))
