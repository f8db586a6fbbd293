"""Runs under real MindSpore: exports networks, each with its inputs and outputs in an `.npz`.

python -m interchange.mindir.networks FOLDER PATTERN
"""

import re
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, mint, nn, ops
from mindspore.amp import auto_mixed_precision
from mindspore.train import serialization

RANDOM = np.random.default_rng(0)


def f(*shape, dtype=ms.float32):
    return Tensor(RANDOM.standard_normal(shape).astype(np.float32), dtype)


def ids(bound, *shape):
    return Tensor(RANDOM.integers(0, bound, shape).astype(np.int32))


def conv_bn(before, after, size, stride=1, group=1, activation=nn.ReLU):
    conv = nn.Conv2d(before, after, size, stride, "pad", size // 2, group=group)
    return [conv, nn.BatchNorm2d(after), *([activation()] if activation else [])]


class Residual(nn.Cell):
    def __init__(self, layers, shortcut=(), activation=nn.ReLU):
        super().__init__()
        self.body, self.shortcut = nn.SequentialCell(layers), nn.SequentialCell(list(shortcut))
        self.activation = activation()

    def construct(self, x):
        return self.activation(self.body(x) + self.shortcut(x))


class Mean(nn.Cell):
    def construct(self, x):
        return ops.mean(x, (2, 3), True)


def lenet(first=6, second=16, hidden=120, last=84):
    layers = [nn.Conv2d(1, first, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Conv2d(first, second, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Flatten(), nn.Dense(second * 25, hidden), nn.ReLU(), nn.Dense(hidden, last)]
    return nn.SequentialCell([*layers, nn.ReLU(), nn.Dense(last, 10)])


def resnet(width, counts, classes=10, pooling=("same",)):
    layers, before = [*conv_bn(3, width, 7, 2), nn.MaxPool2d(3, 2, *pooling)], width
    for stage, count in enumerate(counts):
        inner = width << stage
        for block in range(count):
            stride = 2 if stage and not block else 1
            body = [*conv_bn(before, inner, 1), *conv_bn(inner, inner, 3, stride)]
            body += conv_bn(inner, inner * 4, 1, activation=None)
            shortcut = () if block else conv_bn(before, inner * 4, 1, stride, activation=None)
            layers.append(Residual(body, shortcut))
            before = inner * 4
    return nn.SequentialCell([*layers, Mean(), nn.Flatten(), nn.Dense(before, classes)])


def mobilenet():
    layers, before = conv_bn(3, 32, 3, 2, activation=nn.ReLU6), 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for after, count, stride in stages:
        for block in range(count):
            wide = before * 6
            body = conv_bn(before, wide, 1, activation=nn.ReLU6)
            body += conv_bn(wide, wide, 3, 1 if block else stride, wide, nn.ReLU6)
            body += conv_bn(wide, after, 1, activation=None)
            layers += [Residual(body, activation=nn.Identity)] if block else body
            before = after
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(p=0.2), nn.Dense(before, 10)]
    return nn.SequentialCell(layers + head)


def decoder():
    layers = [nn.Conv2d(2, 4, 3, 2, has_bias=True), nn.GroupNorm(2, 4), nn.SiLU(), nn.AvgPool2d(2)]
    layers += [nn.Conv2dTranspose(4, 3, 3, 2, has_bias=True), nn.PReLU(3), nn.ReflectionPad2d(1)]
    layers += [nn.Upsample((9, 9), mode="bilinear"), nn.Conv2d(3, 4, 3, dilation=2), nn.HSwish()]
    return nn.SequentialCell([*layers, nn.PixelShuffle(2), nn.LeakyReLU(), nn.Tanh()])


def audio():
    layers = [nn.Conv1d(2, 4, 3, has_bias=True), nn.BatchNorm1d(4), nn.ELU(), nn.MaxPool1d(2, 2)]
    return nn.SequentialCell([*layers, nn.AvgPool1d(2), nn.Flatten(), nn.LogSoftmax()])


class Bert(nn.Cell):
    def __init__(self, width=8, count=2, words=11, length=8):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), Parameter(f(1, length, width))
        self.qkv, self.out = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.norm, self.dropout = nn.LayerNorm((width,), epsilon=1e-12), nn.Dropout(p=0.1)
        layers = [nn.Dense(width, 4 * width), nn.GELU(approximate=False)]
        self.feed = nn.SequentialCell([*layers, nn.Dense(4 * width, width)])
        self.last = nn.LayerNorm((width,), epsilon=1e-12)
        self.scores = ops.BatchMatMul(transpose_b=True)
        self.count, self.root = count, (width / count) ** 0.5

    def heads(self, x):
        return x.reshape(x.shape[0], x.shape[1], self.count, -1).transpose(0, 2, 1, 3)

    def construct(self, tokens, mask):
        x = self.dropout(self.words(tokens) + self.positions[:, : tokens.shape[1]])
        q, k, v = ops.split(self.qkv(x), x.shape[-1], -1)
        scores = self.scores(self.heads(q), self.heads(k)) / self.root
        scores += (1.0 - mask[:, None, None, :].astype(ms.float32)) * -10000.0
        mixed = ops.matmul(ops.softmax(scores, -1), self.heads(v))
        x = self.norm(x + self.out(mixed.swapaxes(1, 2).reshape(x.shape)))
        x = self.last(x + self.feed(x))
        return x, ops.tanh(x[:, 0])


class Mint(nn.Cell):
    def __init__(self):
        super().__init__()
        self.linear = mint.nn.Linear(4, 6)

    def construct(self, x):
        y = mint.nn.functional.relu(self.linear(x))
        y = mint.cat([mint.add(y, y, alpha=2), mint.sigmoid(y)], 1)
        return mint.sum(mint.permute(y, (1, 0, 2)), 1), mint.mean(y, -1, True), mint.softmax(y, 1)


class Indexing(nn.Cell):
    def construct(self, x, at):
        y = x * 1
        y[0, 1:3] = 5.0
        y[:, at] += 1
        return x[1], x[..., ::-2], x[:, None, 1:, -1], x[:, at], x[at % 2, at], y


class AnyRank(nn.Cell):
    def construct(self, x):
        return (
            x[..., 1:],
            x[0, ..., ::-1],
            x[..., -1],
            x[:1, ..., None, :2],
            x[None, ..., None, 1, None],
        )


class Mutable(nn.Cell):
    def construct(self, pair, count):
        return pair[0] * count + pair[1][0], ops.concat([pair[0], pair[1][1]])


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = Parameter(f(3), requires_grad=False)
        self.calls = Parameter(Tensor(0, ms.int32), requires_grad=False)

    def construct(self, x):
        before = self.total * 1
        self.total = self.total + x
        ops.assign_add(self.calls, 1)
        return before, self.total * 2, self.calls + 0


class Branches(nn.Cell):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Dense(3, 3), nn.Dense(3, 3)

    def construct(self, x):
        if x.sum() > 0:
            y = self.left(x)
            if y.max() > 100:
                return y
        else:
            y = self.right(x) - x
        return ops.tanh(y) + x


class Loop(nn.Cell):
    def __init__(self):
        super().__init__()
        self.step = nn.Dense(3, 3)

    def construct(self, x, count):
        i = Tensor(0, ms.int32)
        while i < count:
            x = ops.tanh(self.step(x)) + x
            i += 1
        return x * 2, i


class Jumps(nn.Cell):
    def construct(self, x, count):
        i = count * 0
        while i < count:
            i += 1
            if i == 2:
                continue
            j = i * 0
            while j < i:
                x = x * 1.1 + 0.2
                j += 1
            if x.abs().max() > 9:
                break
        return x


class Unrolled(nn.Cell):
    """Its paths double at each step."""

    def construct(self, x):
        for i in range(16):
            if x.sum() > i:
                if x.max() > 50:
                    break
                if x.min() > 2:
                    continue
                x = x * 0.5
            x = x + 1
        return x


class Skips(nn.Cell):
    def construct(self, x):
        for i in range(16):
            x = x + 0.5
            if x.sum() > i:
                continue
            x = x + 1
        return x


class Ranges(nn.Cell):
    def construct(self, x):
        total = x[0] * 0
        for i in range(x.shape[0]):
            total = total * 0.5 + x[i]
        return total


class Llama(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.gain = nn.Embedding(11, 8), Parameter(f(8))
        self.mix, self.gate = Parameter(f(8, 8)), nn.Dense(8, 16, has_bias=False)
        self.angles = f(8, 8)

    def construct(self, tokens, mask):
        n, x = tokens.shape[1], self.words(tokens)
        x = x * ops.rsqrt(x.pow(2).mean(-1, keep_dims=True) + 1e-6) * self.gain
        q, angles = x @ self.mix, self.angles[:n]
        q = q * angles.cos() + ops.cat((-q[..., 4:], q[..., :4]), -1) * angles.sin()
        is_hidden = ops.logical_or(ops.triu(ops.ones((n, n)), 1) > 0, mask[:, None] > 1)
        x = ops.softmax(ops.bmm(q, x.swapaxes(1, 2)).masked_fill(is_hidden, -1e9)) @ x
        gate, up = self.gate(x).chunk(2, -1)
        logits = ops.matmul(ops.silu(gate) * up, self.words.embedding_table.T)
        return logits[ops.arange(x.shape[0]), mask.sum(1) % n], ops.topk(logits[:, -1], 3)[1]


class UNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.SequentialCell(conv_bn(2, 4, 3)), nn.Conv2d(8, 2, 1, has_bias=True)
        self.shared = nn.Conv2d(4, 4, 3)

    def construct(self, x):
        x = self.down(x)
        y = self.shared(self.shared(ops.max_pool2d(x, 2)))
        y = ops.ResizeNearestNeighborV2()(y, x.shape[2:])
        y = self.up(ops.cat([x, y], 1))
        return ops.pad(ops.sigmoid(y), (1, 1, 0, 2)), y.argmax(1)


class WideAndDeep(nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide = nn.EmbeddingLookup(11, 1)
        self.deep = nn.EmbeddingLookup(11, 4, target="DEVICE", sparse=False)
        self.dense = nn.Dense(20, 1, activation="relu")

    def construct(self, ids, weights):
        weights = weights.float().unsqueeze(2)
        deep = self.dense((self.deep(ids) * weights).view(-1, 20))
        return (self.wide(ids) * weights).sum(1) + deep


class Sentiment(nn.Cell):
    def __init__(self, kind):
        super().__init__()
        self.words, self.rnn = nn.Embedding(11, 3), kind(3, 4, batch_first=True, bidirectional=True)
        self.head = nn.Dense(8, 2)

    def construct(self, tokens, mask):
        y, _ = self.rnn(self.words(tokens), seq_length=mask.sum(1).int() % 4 + 1)
        return self.head(y.amax(1))


class Views(nn.Cell):
    def construct(self, x):
        y = x + 1
        before = y.reshape(-1)[:3] * 1
        y += x
        y[1] *= 3
        y[:, 0] = x[:, 1]
        y[y > 4] = 0
        return before, y, x.clamp(-1, 1) ** 2 // 0.3


class Checked(nn.Cell):
    def construct(self, x):
        if x.isnan().any():
            raise ValueError("it has a NaN")
        rows = [row * 2 if row.sum() > 0 else -row for row in x]
        return ops.stack(rows), ops.stop_gradient(x), ops.depend(x + 1, rows)


class Decoding(nn.Cell):
    def __init__(self):
        super().__init__()
        self.cell, self.steps = nn.GRUCell(3, 3), Parameter(count(0), requires_grad=False)

    def construct(self, x, count):
        state, states, i = x[0] * 0, ops.zeros_like(x), count * 0
        while i < count:
            state = self.cell(x[i], state)
            states[i] = state
            self.steps += 1
            i += 1
        return states, self.steps + 0


class Filter(nn.Cell):
    def construct(self, x):
        return x[x[:, 0] > 0], ops.nonzero(x > 0), ops.masked_select(x, x < 0).sum()


class Gradient(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.gradient = ms.grad(net, None, net.trainable_params())
        self.net = net

    def construct(self, *inputs):
        return self.gradient(*inputs)


class Sizes(nn.Cell):
    def construct(self, x):
        n, m = x.shape
        y = ops.concat([x, ops.ones((n, 1)), ops.zeros_like(x)], 1).reshape(n * (2 * m + 1))
        return (
            y[: n // 2 + 1] / m,
            ops.arange(n),
            ops.tile(x, (1, n)),
            x.mean(0).broadcast_to((n, m)),
        )


class Halves(nn.Cell):
    def __init__(self):
        super().__init__()
        self.half_ = Parameter(f(3, dtype=ms.float16))
        self.brain = Parameter(f(3, dtype=ms.bfloat16))
        self.steps = Parameter(Tensor([1, -2, 3], ms.int8), requires_grad=False)

    def construct(self, x):
        return x * self.half_.float() + self.brain.float() * self.steps.float()


class Nested(nn.Cell):
    def construct(self, x, y):
        return x + y, (x * 2, [y - 1], None)


def training(optimizer, *settings):
    layers = [*conv_bn(1, 2, 3), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(8, 3)]
    net = nn.SequentialCell(layers)
    loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"))
    return nn.TrainOneStepCell(loss, optimizer(net.trainable_params(), *settings)).set_train()


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


def count(n):
    return Tensor(n, ms.int32)


STEPS = [(f(4, 1, 4, 4), ids(3, 4))] * 3
SENTENCES = [(ids(11, *shape), ids(2, *shape)) for shape in [(2, 5), (3, 4)]]


# How to make each, and the inputs of some calls. A size that differs between calls is None.
class Corners(nn.Cell):
    """MindSpore has no CPU kernels for these, so `expected` says the same with other ops."""

    def __init__(self):
        super().__init__()
        self.weight, self.bias = Parameter(f(3, 2, 2, 2)), Parameter(f(3))

    def construct(self, x):
        image = mint.nn.functional.conv2d(x[0], self.weight, self.bias)
        volume = mint.nn.functional.adaptive_avg_pool3d(x, (None, 1, None))
        plane = mint.nn.functional.adaptive_avg_pool2d(x, (None, 1))
        return image, volume, plane, mint.argmax(x, None, True), mint.argmin(x, 1, True)

    def expected(self, x):
        image, array = ops.conv2d(x, self.weight, self.bias)[0], x.asnumpy()
        means = array.mean(2, keepdims=True), array.mean(3, keepdims=True)
        return image, *means, array.argmax(), array.argmin(1)[:, None]


NETWORKS = {
    "lenet": (lenet, [(f(32, 1, 32, 32),)]),
    "lenet_small": (lambda: lenet(2, 2, 6, 4), [(f(2, 1, 32, 32),)]),
    "lenet_dynamic": (lenet, [(f(2, 1, 32, 32),), (f(3, 1, 32, 32),)]),
    "resnet": (lambda: resnet(2, [2], 10, ("pad", 1)), [(f(2, 3, 16, 16),)]),
    "resnet_dynamic": (
        lambda: resnet(2, [1], 10, ("pad", 1)),
        [(f(2, 3, 16, 16),), (f(1, 3, 21, 18),)],
    ),
    "resnet_half": (lambda: auto_mixed_precision(resnet(2, [1]), "O2"), [(f(2, 3, 16, 16),)]),
    "resnet50": (lambda: resnet(64, [3, 4, 6, 3], 1000), [(f(1, 3, 224, 224),)]),
    "mobilenet": (mobilenet, [(f(1, 3, 224, 224),)]),
    "decoder": (decoder, [(f(2, 2, 8, 8),)]),
    "decoder_dynamic": (decoder, [(f(2, 2, 8, 8),), (f(1, 2, 10, 12),)]),
    "audio": (audio, [(f(2, 2, 8),)]),
    "audio_dynamic": (audio, [(f(2, 2, 8),), (f(3, 2, 12),)]),
    "bert": (Bert, SENTENCES[:1]),
    "bert_dynamic": (Bert, SENTENCES),
    "bert_base": (lambda: Bert(768, 12, 30522, 512), [(ids(30522, 2, 128), ids(2, 2, 128))]),
    "llama": (Llama, SENTENCES[:1]),
    "llama_dynamic": (Llama, SENTENCES),
    "unet": (UNet, [(f(2, 2, 6, 6),)]),
    "unet_dynamic": (UNet, [(f(2, 2, 6, 6),), (f(1, 2, 4, 8),)]),
    "wide_and_deep": (WideAndDeep, SENTENCES[:1]),
    "sentiment_lstm": (lambda: Sentiment(nn.LSTM), SENTENCES[:1]),
    "sentiment_gru": (lambda: Sentiment(nn.GRU), SENTENCES[:1]),
    "encoder": (encoder, [(f(2, 3, 8),)]),
    "encoder_dynamic": (encoder, [(f(2, 3, 8),), (f(1, 4, 8),)]),
    "transformer": (lambda: nn.Transformer(8, 2, 1, 1, 16), [(f(3, 2, 8), f(4, 2, 8), f(3, 3))]),
    "lstm": (lambda: nn.LSTM(3, 4, 2, bidirectional=True), [(f(5, 2, 3),)]),
    "lstm_dynamic": (lambda: nn.LSTM(3, 4, batch_first=True), [(f(2, 5, 3),), (f(3, 4, 3),)]),
    "gru": (lambda: nn.GRU(3, 4, bidirectional=True), [(f(3, 2, 3),)]),
    "rnn": (lambda: nn.RNN(3, 4), [(f(3, 2, 3),)]),
    "rnn_dynamic": (lambda: nn.RNN(3, 4), [(f(3, 2, 3),), (f(3, 1, 3),)]),
    "mint": (Mint, [(f(2, 3, 4),)]),
    "indexing": (Indexing, [(f(2, 4, 5), Tensor([3, 0], ms.int32))]),
    "indexing_dynamic": (Indexing, [(f(n, 4, 5), Tensor([3, 0], ms.int32)) for n in (2, 3)]),
    "any_rank": (AnyRank, [(f(2, 3),), (f(2, 2, 3, 4),)]),
    "mutable": (Mutable, [((f(2), (f(2), f(3))), count) for count in (2, 3)]),
    "counter": (Counter, [(f(3),), (f(3),)]),
    "branches": (Branches, [(f(2, 3) + offset,) for offset in (3, -3, 900)]),
    "loop": (Loop, [(f(2, 3), count(n)) for n in (0, 1, 4)]),
    "jumps": (Jumps, [(f(3), count(n)) for n in (0, 3, 50)]),
    "unrolled": (Unrolled, [(f(3) + offset,) for offset in (0, 3, 70)]),
    "skips": (Skips, [(f(3) + offset,) for offset in (-9, 3)]),
    "ranges": (Ranges, [(f(3, 2),), (f(5, 2),)]),
    "views": (Views, [(f(2, 3),)]),
    "views_dynamic": (Views, [(f(2, 3),), (f(3, 2),)]),
    "checked": (Checked, [(f(3, 2),), (f(3, 2),)]),
    "decoding": (Decoding, [(f(4, 2, 3), count(n)) for n in (4, 2)]),
    "filter": (Filter, [(f(6, 2),), (f(6, 2),)]),
    "sizes": (Sizes, [(f(2, 3),), (f(5, 2),)]),
    "halves": (Halves, [(f(2, 3),)]),
    "nested": (Nested, [(f(2), f(2))]),
    "momentum": (lambda: training(nn.Momentum, 0.1, 0.9), STEPS),
    "adam": (lambda: training(nn.Adam, 0.01), STEPS),
    "sgd": (lambda: training(nn.SGD, 0.1), STEPS),
    "adamw": (lambda: training(nn.AdamWeightDecay, 0.01), STEPS),
    "rmsprop": (lambda: training(nn.RMSProp, 0.01), STEPS),
    "adagrad": (lambda: training(nn.Adagrad), STEPS),
    "bert_gradient": (lambda: Gradient(Bert()), SENTENCES[:1]),
    "llama_gradient": (lambda: Gradient(Llama()), SENTENCES[:1]),
    "unet_gradient": (lambda: Gradient(UNet()), [(f(2, 2, 6, 6),)]),
    "audio_gradient": (lambda: Gradient(audio()), [(f(2, 2, 8),)]),
    "encoder_gradient": (lambda: Gradient(encoder()), [(f(2, 3, 8),)]),
    "gru_gradient": (lambda: Gradient(nn.GRU(3, 4)), [(f(3, 2, 3),)]),
    "decoder_gradient": (lambda: Gradient(decoder()), [(f(2, 2, 8, 8),)]),
    "resnet_gradient": (lambda: Gradient(resnet(2, [1])), [(f(2, 3, 16, 16),)]),
    "split": (lambda: nn.Dense(3, 2), [(f(2, 3),)]),
    "corners": (Corners, [(f(2, 2, 3, 4),)]),
}


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value if item is not None for leaf in leaves(item)]
    return [value.asnumpy().copy() if isinstance(value, Tensor) else np.array(value)]


def declared(given):
    if not isinstance(given[0], Tensor):
        return ms.mutable(given[0])
    if len({x.ndim for x in given}) > 1:
        return Tensor(shape=None, dtype=given[0].dtype)
    shapes = zip(*(x.shape for x in given), strict=True)
    shape = [sizes[0] if len({*sizes}) == 1 else None for sizes in shapes]
    return Tensor(shape=shape, dtype=given[0].dtype) if None in shape else given[0]


def export(name, folder):
    ms.set_seed(1)
    # Its weights must not depend on which networks were exported before it.
    RANDOM.bit_generator.state = np.random.PCG64(1).state
    make, calls = NETWORKS[name]
    net = make()
    for parameter in net.get_parameters():
        if re.fullmatch(r"(?!mom|adam|mean|accum).*(gamma|beta|mean|variance)", parameter.name):
            middle = parameter.name.endswith(("gamma", "variance"))
            parameter.set_data(ops.tanh(f(*parameter.shape)) * 0.3 + float(middle))
    serialization.TOTAL_SAVE = 0 if name == "split" else 2**20  # kB, above which weights go apart
    inputs = map(declared, zip(*calls, strict=True))
    ms.export(net, *inputs, file_name=str(folder / name), file_format="MINDIR")
    arrays, compute = {}, getattr(net, "expected", net)
    for call, given in enumerate(calls):
        arrays |= {f"input_{call}_{at}": x for at, x in enumerate(leaves(given))}
        arrays |= {f"output_{call}_{at}": y for at, y in enumerate(leaves(compute(*given)))}
    np.savez_compressed(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    for name in NETWORKS:
        if re.search(sys.argv[2], name) and not Path(sys.argv[1], f"{name}.npz").exists():
            export(name, Path(sys.argv[1]))
