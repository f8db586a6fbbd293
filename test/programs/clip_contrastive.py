"""CLIP: picture and caption encoders under a symmetric loss with a learnt temperature."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, mint, nn, ops


class Clip(nn.Cell):
    def __init__(self):
        super().__init__()
        self.patches, self.visual = nn.Conv2d(3, 6, 2, 2), nn.Dense(6, 5, has_bias=False)
        self.words, self.norm = nn.Embedding(12, 6), nn.LayerNorm([6])
        self.attention = nn.MultiheadAttention(6, 2, has_bias=False, batch_first=True)
        self.projection = Parameter(ops.zeros((6, 5)), name="projection")
        self.logit_scale = Parameter(Tensor(np.log(5), ms.float32), name="logit_scale")

    def construct(self, images, text):
        seen = self.patches(images)
        seen = self.visual((seen * mint.sigmoid(1.702 * seen)).mean((2, 3)))
        x = self.words(text)
        x = self.norm(x + self.attention(x, x, x, attn_mask=ops.ones((5, 5)).triu(1).bool())[0])
        read = x[ops.arange(x.shape[0]), text.argmax(-1)] @ self.projection
        seen, read = seen / seen.norm(dim=1, keepdim=True), read / read.norm(dim=1, keepdim=True)
        return self.logit_scale.exp() * mint.matmul(seen, read.t())


def run():
    rng = np.random.RandomState(811)
    net = Clip()
    net.logit_scale.requires_grad = False
    fill(net, rng).set_train()
    net.logit_scale.requires_grad = True
    text = rng.randint(1, 11, (4, 5))
    text[np.arange(4), [4, 2, 3, 4]] = 11
    batch, labels = (
        (Tensor(randn(rng, 4, 3, 4, 4)), Tensor(text, ms.int32)),
        ops.arange(4, dtype=ms.int32),
    )

    def forward(images, text):
        logits = net(images, text)
        return (ops.cross_entropy(logits, labels) + ops.cross_entropy(logits.T, labels)) / 2

    optimizer, losses = nn.AdamWeightDecay(net.trainable_params(), 0.01, eps=1e-5), []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(*batch)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "logits": net(*batch).asnumpy(),
        "scale": net.logit_scale.asnumpy(),
    }
