"""Small models whose sizes 2, 3, 4 and 8 ranks can all divide."""

import numpy as np

import sporec as ms
from sporec import nn, ops

BATCH, CLASSES = 24, 24


class Mlp(nn.Cell):
    def __init__(self, width=192):
        super().__init__()
        self.first, self.relu = nn.Dense(96, width), nn.ReLU()
        self.second, self.last = nn.Dense(width, width), nn.Dense(width, CLASSES)

    def construct(self, x):
        return self.last(ops.tanh(self.second(self.relu(self.first(x)))))

    def split(self, ranks):
        self.first.matmul.shard(((1, 1), (ranks, 1)))
        self.relu.relu.shard(((1, ranks),))
        self.second.matmul.shard(((1, ranks), (1, ranks)))

    @staticmethod
    def example(random):
        return random.standard_normal((BATCH, 96), np.float32)


class Cnn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 24, 3), nn.BatchNorm2d(24)
        self.second = nn.Conv2d(24, 48, 3, stride=2, has_bias=True)
        self.pool, self.last = nn.AvgPool2d(2, 2), nn.Dense(48 * 4, CLASSES)

    def construct(self, x):
        x = ops.gelu(self.second(ops.silu(self.norm(self.first(x)))))
        return self.last(self.pool(x).reshape(x.shape[0], -1))

    def split(self, ranks):
        self.second.conv2d.shard(((1, ranks, 1, 1), (1, ranks, 1, 1)))

    @staticmethod
    def example(random):
        return random.standard_normal((BATCH, 3, 8, 8), np.float32)


class Block(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Dense(width, width) for _ in range(4))
        self.up, self.down = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm((width,)), nn.LayerNorm((width,))

    def construct(self, x):
        batch, length, width = x.shape
        normal = self.first_norm(x)
        q, k, v = (
            layer(normal).reshape(batch, length, self.heads, -1).transpose(0, 2, 1, 3)
            for layer in (self.query, self.key, self.value)
        )
        scores = ops.softmax(q @ k.swapaxes(2, 3) * (width // self.heads) ** -0.5, -1)
        x = x + self.out((scores @ v).transpose(0, 2, 1, 3).reshape(x.shape))
        return x + self.down(ops.gelu(self.up(self.second_norm(x))))


class Transformer(nn.Cell):
    def __init__(self, layers=1, width=96, heads=24, words=48):
        super().__init__()
        self.embedding = nn.Embedding(words, width, embedding_table="xavier_uniform")
        self.blocks = nn.SequentialCell([Block(width, heads) for _ in range(layers)])
        self.last = nn.Dense(width, CLASSES)

    def construct(self, ids):
        return self.last(self.blocks(self.embedding(ids)).mean(1))

    def split(self, ranks):
        self.embedding.gather.shard(((ranks, 1), (1, 1)))
        for block in self.blocks:
            for layer in (block.query, block.key, block.value, block.up):
                layer.matmul.shard(((1, 1), (ranks, 1)))
            for layer in (block.out, block.down):
                layer.matmul.shard(((1, ranks), (1, ranks)))

    @staticmethod
    def example(random):
        return random.integers(0, 48, (BATCH, 6), np.int32)


MODELS = {"mlp": Mlp, "cnn": Cnn, "transformer": Transformer}


def with_loss(net):
    return nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"))


def training_step(net, objective=with_loss):
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)
    return nn.TrainOneStepCell(objective(net), optimizer).set_train()


def batches(kind, count=3):
    random = np.random.default_rng(1)
    return [
        (kind.example(random), random.integers(0, CLASSES, BATCH, np.int32)) for _ in range(count)
    ]


def tensors(arrays, rank=0, ranks=1):
    return [ms.Tensor(np.split(array, ranks)[rank]) for array in arrays]
