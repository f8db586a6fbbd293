"""A two-layer bidirectional GRU tagger on padded sentences, with a masked loss and scores."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class Tagger(nn.Cell):
    def __init__(self, vocab, tags, width=6, hidden=5):
        super().__init__()
        self.words = nn.Embedding(vocab, width)
        self.letters = nn.Embedding(8, 3)
        self.spelling = nn.Conv1d(3, 4, 2, pad_mode="valid", has_bias=True)
        self.gru = nn.GRU(width + 4, hidden, num_layers=2, batch_first=True, bidirectional=True)
        self.out = nn.Dense(2 * hidden, tags)

    def construct(self, words, letters, lengths):
        batch, steps, size = letters.shape
        spelled = self.spelling(self.letters(letters.view(-1, size)).transpose(0, 2, 1))
        spelled = ops.tanh(spelled).mean(-1).view(batch, steps, -1)
        x = mnp.concatenate([self.words(words), spelled], axis=-1)
        states, last = self.gru(x, seq_length=lengths)
        return self.out(states), last


def sequence_mask(lengths, steps):
    return mnp.arange(steps)[None, :] < lengths[:, None]


def run():
    rng = np.random.RandomState(109)
    net = fill(Tagger(15, 4), rng)
    lengths = Tensor([6, 3, 5, 2], ms.int32)
    mask = sequence_mask(lengths, 6)
    words = Tensor(rng.randint(1, 15, (4, 6))) * mask
    letters = Tensor(rng.randint(0, 8, (4, 6, 4)), ms.int32)
    tags = ops.where(mask, words % 4, -100).astype(ms.int32)
    criterion = nn.NLLLoss(ignore_index=-100)

    def forward(words, letters, lengths, tags):
        logits, _ = net(words, letters, lengths)
        log_probs = ops.log_softmax(logits, axis=-1)
        entropy = -(log_probs.exp() * log_probs).sum(-1)
        loss = criterion(log_probs.reshape(-1, 4), tags.flatten())
        return loss - 0.05 * ops.masked_select(entropy, tags >= 0).mean()

    optimizer = nn.Adadelta(net.trainable_params(), learning_rate=1.0, rho=0.9, epsilon=1e-3)
    grad_fn = ms.value_and_grad(forward, None, net.trainable_params())
    net.set_train(True)
    losses = []
    for _ in range(4):
        loss, grads = grad_fn(words, letters, lengths, tags)
        optimizer(tuple(ops.clip_by_norm(grads, max_norm=0.3)))
        losses.append(float(loss.asnumpy()))
    net.set_train(False)
    logits, last = net(words, letters, lengths)
    guesses = logits.argmax(-1)
    hits = ops.logical_and(guesses == tags, mask)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "last": last.asnumpy(),
        "guesses": guesses[mask].asnumpy(),
        "hits": ops.count_nonzero(hits.int(), axis=1).asnumpy(),
        "accuracy": (hits.float().sum() / lengths.sum()).asnumpy(),
    }
