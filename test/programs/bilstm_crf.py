"""A BiLSTM tagger under a conditional random field, with padded sentences and Viterbi decoding."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.common.initializer import Uniform, initializer


def length_mask(lengths, width):
    return (mnp.arange(0, width, 1, lengths.dtype) < lengths.view((*lengths.shape, 1))).T


class CRF(nn.Cell):
    def __init__(self, tags):
        super().__init__()
        self.first = ms.Parameter(initializer(Uniform(0.1), (tags,)), name="first")
        self.last = ms.Parameter(initializer(Uniform(0.1), (tags,)), name="last")
        self.moves = ms.Parameter(initializer(Uniform(0.1), (tags, tags)), name="moves")

    def construct(self, emissions, lengths, tags=None):
        mask = length_mask(lengths, emissions.shape[1])
        emissions = emissions.swapaxes(0, 1)
        if tags is None:
            return self.viterbi(emissions, mask)
        gold = self.path_score(emissions, tags.swapaxes(0, 1), lengths, mask)
        return (self.partition(emissions, mask) - gold).mean()

    def path_score(self, emissions, tags, lengths, mask):
        rows = mnp.arange(tags.shape[1])
        mask = mask.astype(emissions.dtype)
        score = self.first[tags[0]]
        score += emissions[0, rows, tags[0]]
        for i in range(1, tags.shape[0]):
            score += (self.moves[tags[i - 1], tags[i]] + emissions[i, rows, tags[i]]) * mask[i]
        return score + self.last[tags[lengths - 1, rows]]

    def partition(self, emissions, mask):
        score = self.first + emissions[0]
        for i in range(1, emissions.shape[0]):
            paths = score.expand_dims(2) + self.moves + emissions[i].expand_dims(1)
            score = mnp.where(mask[i].expand_dims(1), ops.logsumexp(paths, 1), score)
        return ops.logsumexp(score + self.last, 1)

    def viterbi(self, emissions, mask):
        score, history = self.first + emissions[0], ()
        for i in range(1, emissions.shape[0]):
            paths = score[:, :, None] + self.moves + emissions[i][:, None]
            history += (paths.argmax(axis=1),)
            score = mnp.where(mask[i].expand_dims(1), paths.max(axis=1), score)
        return score + self.last, history


class Tagger(nn.Cell):
    def __init__(self, words, tags):
        super().__init__()
        self.embedding = nn.Embedding(words, 6, padding_idx=0)
        self.lstm = nn.LSTM(6, 4, bidirectional=True, batch_first=True)
        self.project = nn.Dense(8, tags, "he_uniform")
        self.crf = CRF(tags)

    def construct(self, words, lengths, tags=None):
        states, _ = self.lstm(self.embedding(words), seq_length=lengths)
        return self.crf(self.project(states), lengths, tags)


def run():
    rng = np.random.RandomState(5)
    model = fill(Tagger(12, 4), rng)
    words = ms.Tensor(rng.randint(1, 12, (3, 5)).tolist(), ms.int64)
    tags = ms.Tensor(rng.randint(0, 4, (3, 5)).tolist(), ms.int64)
    lengths = ms.Tensor([5, 3, 4], ms.int64)
    optimizer = nn.SGD(model.trainable_params(), learning_rate=0.1, weight_decay=1e-4)
    grad_fn = ms.value_and_grad(model, None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(words, lengths, tags)
        optimizer(grads)
        losses.append(loss.asnumpy())
    score, history = model(words, lengths)
    decoded = []
    for row in range(score.shape[0]):
        path = [int(score[row].argmax(axis=0).asnumpy())]
        for back in reversed(history[: lengths[row] - 1]):
            path.append(int(back[row][path[-1]].asnumpy()))
        decoded += path[::-1]
    return {
        "losses": np.stack(losses),
        "score": score.asnumpy(),
        "decoded": np.array(decoded),
        "moves": model.crf.moves.asnumpy(),
    }
