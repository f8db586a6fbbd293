"""A vision transformer with a label-smoothing loss, trained by Model with decay groups."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, nn, ops, train
from mindspore.common.initializer import TruncatedNormal, initializer
from mindspore.nn import LossBase


class Attention(nn.Cell):
    def __init__(self, dim: int, heads: int):
        super().__init__()
        self.heads = heads
        self.scale = ms.Tensor((dim // heads) ** -0.5)
        self.qkv = nn.Dense(dim, dim * 3, has_bias=False)
        self.out = nn.Dense(dim, dim)
        self.drop = nn.Dropout(p=0.0)
        self.scores = ops.BatchMatMul(transpose_b=True)
        self.mix = ops.BatchMatMul()
        self.softmax = nn.Softmax(axis=-1)

    def construct(self, x):
        b, n, c = x.shape
        qkv = ops.reshape(self.qkv(x), (b, n, 3, self.heads, c // self.heads))
        q, k, v = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), axis=0)
        weights = self.drop(self.softmax(ops.mul(self.scores(q, k), self.scale)))
        return self.out(self.mix(weights, v).transpose(0, 2, 1, 3).reshape(b, n, c))


class Residual(nn.Cell):
    def __init__(self, *cells):
        super().__init__()
        self.cell = nn.SequentialCell(list(cells))

    def construct(self, x):
        return self.cell(x) + x


class ViT(nn.Cell):
    def __init__(self, dim=8, depth=2, classes=6):
        super().__init__()
        self.patches = nn.Conv2d(3, dim, kernel_size=4, stride=4, has_bias=True)
        self.token = Parameter(initializer(TruncatedNormal(0.02), (1, 1, dim), ms.float32), "cls")
        self.position = Parameter(initializer("zeros", (1, 5, dim)), name="position")
        layers = []
        for _ in range(depth):
            mlp = [nn.Dense(dim, 16), nn.GELU(), nn.Dense(16, dim)]
            layers.append(Residual(nn.LayerNorm((dim,)), Attention(dim, 2)))
            layers.append(Residual(nn.LayerNorm((dim,), epsilon=1e-6), *mlp))
        self.encoder = nn.SequentialCell(layers)
        self.norm = nn.LayerNorm((dim,))
        self.head = nn.Dense(dim, classes)

    def construct(self, x):
        x = self.patches(x)
        x = x.view(x.shape[0], x.shape[1], -1).swapaxes(1, 2)
        tokens = ops.tile(self.token.astype(x.dtype), (x.shape[0], 1, 1))
        x = ops.concat((tokens, x), axis=1)
        x += self.position
        return self.head(self.norm(self.encoder(x))[:, 0])


class SmoothedLoss(LossBase):
    def __init__(self, smoothing, classes):
        super().__init__()
        self.onehot = ops.OneHot()
        self.on = ms.Tensor(1.0 - smoothing, ms.float32)
        self.off = ms.Tensor(smoothing / (classes - 1), ms.float32)
        self.entropy = nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, label):
        target = self.onehot(label, ops.shape(logits)[1], self.on, self.off)
        return self.get_loss(self.entropy(logits, target))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(3)
    net = fill(ViT(), rng)
    columns = {"image": randn(rng, 12, 3, 8, 8), "label": rng.randint(0, 6, 12).astype(np.int32)}
    data = ms.dataset.NumpySlicesDataset(columns, shuffle=False).batch(4)
    params = net.trainable_params()
    groups = [
        {"params": [p for p in params if len(p.shape) > 1], "weight_decay": 0.05},
        {"params": [p for p in params if len(p.shape) == 1]},
        {"order_params": params},
    ]
    optimizer = nn.AdamWeightDecay(groups, nn.CosineDecayLR(1e-4, 1e-2, 4), eps=1e-4)
    metrics = {"top1": train.Top1CategoricalAccuracy(), "top5": train.Top5CategoricalAccuracy()}
    model = train.Model(net, SmoothedLoss(0.1, 6), optimizer, metrics=metrics, amp_level="O0")
    losses = []
    record = train.LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs))
    )
    model.train(1, data, callbacks=[record], dataset_sink_mode=False)
    scores = model.eval(data)
    return {
        "losses": np.array(losses),
        "scores": np.array([scores["top1"], scores["top5"]]),
        "logits": model.predict(ms.Tensor(columns["image"])).asnumpy(),
        "position": net.position.asnumpy(),
    }
