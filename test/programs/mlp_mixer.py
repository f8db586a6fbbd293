"""MLP-Mixer on augmented images, with mixup, AdamW and a cosine schedule in a compiled step."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.dataset import GeneratorDataset, transforms, vision


class Pictures:
    def __init__(self, rng):
        self.images = rng.randint(0, 256, (9, 10, 10, 3), dtype=np.uint8)
        self.labels = rng.randint(0, 3, 9)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]

    def __len__(self):
        return len(self.labels)


class Transpose(nn.Cell):
    def __init__(self, order):
        super().__init__()
        self.order = order

    def construct(self, x):
        return ops.transpose(x, self.order)


def feed_forward(width, hidden):
    return [nn.Dense(width, hidden), nn.GELU(), nn.Dense(hidden, width, has_bias=False)]


class MixerBlock(nn.Cell):
    def __init__(self, patches, width):
        super().__init__()
        swap = (0, 2, 1)
        self.tokens = nn.SequentialCell(
            nn.LayerNorm((width,)), Transpose(swap), *feed_forward(patches, 6), Transpose(swap)
        )
        self.channels = nn.SequentialCell(nn.LayerNorm([width]), *feed_forward(width, 12))

    def construct(self, x):
        x = x + self.tokens(x)
        return x + self.channels(x)


class Mixer(nn.Cell):
    def __init__(self, width=8):
        super().__init__()
        self.embed = nn.Conv2d(3, width, kernel_size=4, stride=4, pad_mode="valid", has_bias=True)
        self.blocks = nn.SequentialCell(*[MixerBlock(4, width) for _ in range(2)])
        self.norm = nn.LayerNorm((width,), epsilon=1e-6)
        self.head = nn.Dense(width, 3)

    def construct(self, x):
        x = self.embed(x)
        n, c, h, w = x.shape
        x = self.blocks(x.reshape(n, c, h * w).swapaxes(1, 2))
        return self.head(ops.mean(self.norm(x), axis=1))


def run():
    rng = np.random.RandomState(105)
    net = fill(Mixer(), rng)
    steps = [vision.CenterCrop(8), vision.HorizontalFlip(), vision.Rescale(1 / 255, 0)]
    steps += [vision.Normalize([0.5, 0.45, 0.4], [0.25, 0.3, 0.2]), vision.HWC2CHW()]
    data = GeneratorDataset(Pictures(rng), ["image", "label"], shuffle=False).map(steps, "image")
    data = data.map([transforms.OneHot(3), transforms.TypeCast(ms.float32)], "label")
    data = data.batch(4, drop_remainder=True)
    rates = nn.cosine_decay_lr(1e-3, 1e-2, 4, data.get_dataset_size(), 2)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), rates, eps=1e-4, weight_decay=0.05)

    def forward(images, labels, share):
        logits = net(share * images + (1 - share) * ops.flip(images, (0,)))
        return ops.cross_entropy(logits, share * labels + (1 - share) * labels[::-1]), logits

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)

    @ms.jit
    def train_step(images, labels, share):
        (loss, logits), grads = grad_fn(images, labels, share)
        optimizer(grads)
        return loss, logits

    losses, batches = [], data.create_tuple_iterator(num_epochs=2)
    for _ in range(2):
        for images, labels in batches:
            loss, logits = train_step(images, labels, ms.Tensor(rng.beta(2, 2), ms.float32))
            losses.append(loss.asnumpy())
    head = net.head.weight.asnumpy()
    return {"losses": np.array(losses), "logits": logits.asnumpy(), "head": head}
