"""An EfficientNet stage followed by a ConvNeXt block, with mixup and decoupled weight decay."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


class ChannelsFirstNorm(nn.LayerNorm):
    def construct(self, x):
        x = super().construct(ops.transpose(x, (0, 2, 3, 1)))
        return ops.transpose(x, (0, 3, 1, 2))


class MBConv(nn.Cell):
    def __init__(self, inputs, outputs, stride, expand=2):
        super().__init__()
        hidden = inputs * expand
        self.body = nn.SequentialCell(
            nn.Conv2d(inputs, hidden, 1),
            nn.BatchNorm2d(hidden, eps=1e-3, momentum=0.99),
            nn.SiLU(),
            nn.Conv2d(hidden, hidden, 5, stride, pad_mode="same", group=hidden),
            nn.BatchNorm2d(hidden, eps=1e-3, momentum=0.99),
            nn.SiLU(),
        )
        self.gate = nn.SequentialCell(
            nn.Conv2d(hidden, 2, 1, has_bias=True),
            nn.HSwish(),
            nn.Conv2d(2, hidden, 1, has_bias=True),
            nn.HSigmoid(),
        )
        self.project = nn.Conv2d(hidden, outputs, 1)

    def construct(self, x):
        x = self.body(x)
        return self.project(x * self.gate(ops.mean(x, (2, 3), keep_dims=True)))


class ConvNeXtBlock(nn.Cell):
    def __init__(self, dim):
        super().__init__()
        self.dwconv = nn.Conv2d(dim, dim, 7, group=dim, has_bias=True)
        self.norm = nn.LayerNorm((dim,), epsilon=1e-6)
        self.pwconv1, self.pwconv2 = nn.Dense(dim, 2 * dim), nn.Dense(2 * dim, dim)
        self.act = nn.GELU(approximate=False)
        self.response = Parameter(ops.zeros((2 * dim,), ms.float32))
        self.gamma = Parameter(1e-6 * ops.ones(dim), requires_grad=True)
        self.drop_path = nn.Identity()

    def construct(self, x):
        y = self.act(self.pwconv1(self.norm(self.dwconv(x).permute(0, 2, 3, 1))))
        energy = y.square().sum(axis=(1, 2), keepdims=True).sqrt()
        y = y + self.response * y * energy / (energy.mean(-1, True) + 1e-6)
        return x + self.drop_path((self.gamma * self.pwconv2(y)).permute(0, 3, 1, 2))


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(102)
    net = nn.SequentialCell(
        [MBConv(3, 8, 2), ChannelsFirstNorm((8,), epsilon=1e-6), ConvNeXtBlock(8)]
    )
    for layer in (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(8, 4)):
        net.append(layer)
    fill(net, rng).set_train()
    images, labels = Tensor(randn(rng, 4, 3, 10, 10)), Tensor([0, 3, 1, 2], ms.int32)
    onehot = ops.one_hot(labels, 4, Tensor(1.0, ms.float32), Tensor(0.0, ms.float32))
    rates = nn.cosine_decay_lr(1e-3, 1e-2, total_step=4, step_per_epoch=1, decay_epoch=4)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), rates, eps=1e-4, weight_decay=0.05)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)

    def forward_fn(x, target):
        logits = net(x)
        return criterion(logits, target), logits

    grad_fn = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True)
    losses = []
    for lam in rng.beta(2, 2, 4).tolist():
        mixed = lam * images + (1 - lam) * ops.flip(images, (0,))
        (loss, logits), grads = grad_fn(mixed, lam * onehot + (1 - lam) * onehot[::-1])
        optimizer(ops.clip_by_global_norm(grads, 1.0))
        losses.append(loss.asnumpy())
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "evaluated": net(images).asnumpy(),
        "layer_scale": net[2].gamma.asnumpy(),
        "size": np.array(sum(p.size for p in net.get_parameters())),
    }
