"""The Transformer for translation, and beam search."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import Normal

PAD, START, END, MASK, FIRST_WORD = range(5)
NEVER = -1e9  # a logarithm of a chance


def sinusoids(length, width):
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    waves = np.stack((np.sin(angles), np.cos(angles)), -1)
    return ms.Tensor(waves.reshape(length, width), ms.float32)


class Attention(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Dense(width, width) for _ in range(4))
        self.heads, self.scale = heads, (width // heads) ** -0.5

    def by_head(self, x):
        return x.reshape(x.shape[0], x.shape[1], self.heads, -1).swapaxes(1, 2)

    def construct(self, x, memory, bias):
        query, key = self.by_head(self.query(x)), self.by_head(self.key(memory))
        weights = ops.softmax(ops.matmul(query, key.swapaxes(2, 3)) * self.scale + bias)
        mixed = ops.matmul(weights, self.by_head(self.value(memory)))
        return self.out(mixed.swapaxes(1, 2).reshape(x.shape))


class Residual(nn.Cell):
    def __init__(self, body, width):
        super().__init__()
        self.body, self.drop = body, nn.Dropout(p=0.1)
        self.norm = nn.LayerNorm((width,), epsilon=1e-5)

    def construct(self, x, *others):
        return self.norm(x + self.drop(self.body(x, *others)))


class Layer(nn.Cell):
    """A decoder's layer also attends to the encoder's result, its `memory`."""

    def __init__(self, width, heads, activation, is_decoder):
        super().__init__()
        self.own = Residual(Attention(width, heads), width)
        self.cross = Residual(Attention(width, heads), width) if is_decoder else None
        dense = [nn.Dense(width, 4 * width, activation=activation), nn.Dense(4 * width, width)]
        self.feed = Residual(nn.SequentialCell(dense), width)

    def construct(self, x, bias, memory=None, memory_bias=None):
        x = self.own(x, x, bias)
        if self.cross is not None:
            x = self.cross(x, memory, memory_bias)
        return self.feed(x)


class Transformer(nn.Cell):
    """Both languages and the output share one table of words."""

    def __init__(self, words, length, width=512, heads=8, layers=6, activation="relu"):
        super().__init__()
        self.words = nn.Embedding(words, width, embedding_table=Normal(width**-0.5))
        self.places, self.scale = sinusoids(length, width), width**0.5
        self.future = ms.Tensor(np.triu(np.full((length, length), NEVER, np.float32), 1))
        self.drop = nn.Dropout(p=0.1)
        self.encoder = nn.CellList([Layer(width, heads, activation, False) for _ in range(layers)])
        self.decoder = nn.CellList([Layer(width, heads, activation, True) for _ in range(layers)])

    def embed(self, ids, places=None):
        where = self.places[: ids.shape[1]] if places is None else self.places[places]
        return self.drop(self.words(ids) * self.scale + where)

    def encode(self, source):
        """The memory, and the bias that hides its padding."""
        x, bias = self.embed(source), (source == PAD).astype(ms.float32)[:, None, None] * NEVER
        for layer in self.encoder:
            x = layer(x, bias)
        return x, bias

    def decode(self, memory, memory_bias, target, places=None):
        x, length = self.embed(target, places), target.shape[1]
        for layer in self.decoder:
            x = layer(x, self.future[:length, :length], memory, memory_bias)
        return x

    def logits(self, x):
        return ops.matmul(x, self.words.embedding_table.T)

    def construct(self, source, target):
        """The logits of the word that follows each of `target`, which begins with START."""
        memory, bias = self.encode(source)
        return self.logits(self.decode(memory, bias, target))


class BeamSearch(nn.Cell):
    """Gives `width` translations of each source, the best first, and their scores.

    A score is the log of the chance, over ((5 + words) / 6) ** penalty. PAD follows END.
    The search is one loop of fixed shapes. It keeps no cache, so each step decodes all the words.
    """

    def __init__(self, model, length, width=4, penalty=0.6):
        super().__init__(auto_prefix=False)
        self.model, self.length, self.width, self.penalty = model, length, width, penalty
        words = np.arange(model.words.vocab_size)
        self.only_pad = ms.Tensor(np.where(words == PAD, 0, NEVER), ms.float32)
        self.no_marks = ms.Tensor(np.isin(words, (PAD, START, MASK)) * NEVER, ms.float32)
        # The beams start out alike, so only one may go on.
        self.only_first = ms.Tensor([0] + [NEVER] * (width - 1), ms.float32)

    def construct(self, source):
        batch, count = source.shape[0], self.only_pad.shape[0]
        memory, bias = self.model.encode(source)
        origin = ops.arange(batch * self.width, dtype=ms.int32) // self.width
        memory, bias, first_beam = memory[origin], bias[origin], origin * self.width
        places = ops.arange(self.length + 1, dtype=ms.int32)

        words = ops.tile((places == 0).astype(ms.int32) * START, (batch * self.width, 1))
        totals = scores = ops.tile(self.only_first, (batch,))
        is_done = ops.zeros(totals.shape, ms.bool_)
        step = ms.Tensor(0, ms.int32)
        while ops.logical_and(step < self.length, ops.logical_not(is_done.all())):
            states = self.model.decode(memory, bias, words[:, :-1])
            gains = ops.log_softmax(self.model.logits(ops.gather(states, step, 1))) + self.no_marks
            longer = totals[:, None] + ops.where(is_done[:, None], self.only_pad, gains)
            sizes = (words > START).astype(ms.float32).sum(1) + 1 - is_done.astype(ms.float32)
            ranked = longer / ((5 + sizes[:, None]) / 6) ** self.penalty
            scores, best = ops.topk(ranked.reshape(batch, -1), self.width)
            scores, best = scores.reshape(-1), best.reshape(-1).astype(ms.int32)
            beam, word = first_beam + best // count, best % count
            step = step + 1
            words = ops.where(places == step, word[:, None], words[beam])
            totals = longer.reshape(-1)[beam * count + word]
            is_done = ops.logical_or(word == END, word == PAD)
        return words[:, 1:].reshape(batch, self.width, -1), scores.reshape(batch, self.width)
