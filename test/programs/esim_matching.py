"""ESIM: two padded sentences are encoded, softly aligned, composed and compared."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class Esim(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(15, 6, padding_idx=0)
        self.encode = nn.LSTM(6, 4, batch_first=True, bidirectional=True)
        self.project = nn.Dense(32, 6, activation="relu")
        self.compose = nn.LSTM(6, 6, batch_first=True)
        self.classify = nn.SequentialCell(nn.Dense(24, 8), nn.Tanh(), nn.Dense(8, 3))

    def read(self, x, other, mask, other_mask):
        scores = ops.bmm(x, other.swapaxes(1, 2)).masked_fill(~other_mask.unsqueeze(1), -1e7)
        aligned = ops.softmax(scores, -1) @ other
        y, _ = self.compose(self.project(ops.cat((x, aligned, x - aligned, x * aligned), -1)))
        keep = mask.unsqueeze(-1)
        mean = (y * keep.float()).sum(1) / keep.float().sum(1)
        return ops.cat((mean, ops.masked_fill(y, ~keep, -1e7).max(axis=1)), 1)

    def construct(self, a, b):
        mask_a, mask_b = a != 0, b.ne(0)
        x, _ = self.encode(self.embed(a), seq_length=mask_a.int().sum(1))
        y, _ = self.encode(self.embed(b), seq_length=mask_b.int().sum(1))
        return self.classify(
            ops.cat((self.read(x, y, mask_a, mask_b), self.read(y, x, mask_b, mask_a)), 1)
        )


def run():
    rng = np.random.RandomState(12)
    net = fill(Esim(), rng).set_train()
    a = Tensor(rng.randint(1, 15, (3, 5)) * (np.arange(5) < [[5], [3], [4]]), ms.int32)
    b = Tensor(rng.randint(1, 15, (3, 4)) * (np.arange(4) < [[2], [4], [3]]), ms.int32)
    label = Tensor([0, 2, 1], ms.int32)
    optimizer = nn.Adagrad(net.trainable_params(), learning_rate=0.1)
    grad_fn = ms.value_and_grad(
        lambda a, b: ops.cross_entropy(net(a, b), label), None, optimizer.parameters
    )
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(a, b)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "logits": net(a, b).asnumpy(),
        "table": net.embed.embedding_table.asnumpy(),
    }
