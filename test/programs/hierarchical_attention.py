"""A document classifier that attends to words, then to sentences."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


class Level(nn.Cell):
    def __init__(self, cin):
        super().__init__()
        self.gru = nn.GRU(cin, 3, batch_first=True, bidirectional=True)
        self.project = nn.Dense(6, 6, activation="tanh")
        self.context = Parameter(ops.ones((1, 6)), name="context")

    def construct(self, x, mask):
        states, _ = self.gru(x)
        weights = ops.exp((self.project(states) * self.context).sum(-1)) * mask
        weights = weights / (weights.sum(1, keepdims=True) + 1e-6)
        return ops.bmm(weights.expand_dims(1), states).squeeze(1), weights


class Han(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(16, 5)
        self.words, self.sentences = Level(5), Level(6)
        self.out = nn.Dense(6, 3)

    def construct(self, documents):
        batch, count, length = documents.shape
        flat = documents.view(batch * count, length)
        vectors, by_word = self.words(self.embed(flat), (flat > 0).astype(ms.float32))
        summary, by_sentence = self.sentences(
            vectors.view(batch, count, -1), (documents > 0).any(axis=2).astype(ms.float32)
        )
        return self.out(summary), by_word, by_sentence


def run():
    rng = np.random.RandomState(31)
    net = fill(Han(), rng).set_train()
    lengths = np.array([[4, 2, 3], [3, 4, 0], [1, 4, 2]])
    documents = Tensor(
        rng.randint(1, 16, (3, 3, 4)) * (np.arange(4) < lengths[..., None]), ms.int32
    )
    label = Tensor([1, 0, 2], ms.int32)
    optimizer = nn.Momentum(net.trainable_params(), 0.2, 0.9)
    grad_fn = ms.value_and_grad(
        lambda x: ops.cross_entropy(net(x)[0], label), None, optimizer.parameters
    )
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(documents)
        optimizer(grads)
        losses.append(loss.asnumpy())
    logits, by_word, by_sentence = net(documents)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "words": by_word.asnumpy(),
        "sentences": by_sentence.asnumpy(),
    }
