"""BERT, and its two tasks of pretraining."""

from mindspore import nn, ops
from mindspore.common.initializer import Normal


def dense(inputs, outputs):
    return nn.Dense(inputs, outputs, Normal(0.02), "zeros")


def norm(width):
    return nn.LayerNorm((width,), epsilon=1e-12)


class Layer(nn.Cell):
    def __init__(self, width, heads, hidden, dropout):
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query = dense(width, width)
        self.key = dense(width, width)
        self.value = dense(width, width)
        self.mix, self.mix_norm = dense(width, width), norm(width)
        self.expand = dense(width, hidden)
        self.shrink, self.shrink_norm = dense(hidden, width), norm(width)
        self.dropout = nn.Dropout(p=dropout)

    def split(self, x):
        return x.reshape(x.shape[0], x.shape[1], self.heads, -1).swapaxes(1, 2)

    def construct(self, x, bias):
        query, key = self.split(self.query(x)), self.split(self.key(x))
        weights = ops.softmax(ops.matmul(query, key.swapaxes(2, 3)) * self.scale + bias)
        seen = ops.matmul(self.dropout(weights), self.split(self.value(x)))
        x = self.mix_norm(x + self.dropout(self.mix(seen.swapaxes(1, 2).reshape(x.shape))))
        return self.shrink_norm(x + self.dropout(self.shrink(ops.gelu(self.expand(x)))))


class Bert(nn.Cell):
    """Gives a vector for each token, and one for the whole text. The mask is 0 at padding."""

    def __init__(
        self, vocabulary=30522, width=768, layers=12, heads=12, hidden=3072, length=512, dropout=0.1
    ):
        super().__init__()
        self.words = nn.Embedding(vocabulary, width, embedding_table=Normal(0.02))
        self.positions = nn.Embedding(length, width, embedding_table=Normal(0.02))
        self.types = nn.Embedding(2, width, embedding_table=Normal(0.02))
        self.norm, self.dropout = norm(width), nn.Dropout(p=dropout)
        self.layers = nn.CellList([Layer(width, heads, hidden, dropout) for _ in range(layers)])
        self.pool = dense(width, width)

    def construct(self, ids, types, mask):
        x = self.words(ids) + self.types(types) + self.positions.embedding_table[: ids.shape[1]]
        x = self.dropout(self.norm(x))
        bias = (mask.astype(x.dtype)[:, None, None] - 1) * 10000
        for layer in self.layers:
            x = layer(x, bias)
        return x, ops.tanh(self.pool(x[:, 0]))


class BertWithHeads(nn.Cell):
    """Gives the logits of the words at `positions`, and of whether the sentences are unrelated."""

    def __init__(self, **sizes):
        super().__init__()
        self.bert = Bert(**sizes)
        vocabulary, width = self.bert.words.embedding_table.shape
        self.transform, self.norm = dense(width, width), norm(width)
        self.decode = dense(width, vocabulary)
        self.decode.weight = self.bert.words.embedding_table
        self.relate = dense(width, 2)

    def construct(self, ids, types, mask, positions):
        x, pooled = self.bert(ids, types, mask)
        starts = ops.arange(x.shape[0]).astype(positions.dtype)[:, None] * x.shape[1]
        x = ops.gather(x.reshape(-1, x.shape[2]), starts + positions, 0)
        return self.decode(self.norm(ops.gelu(self.transform(x)))), self.relate(pooled)


class BertPretraining(nn.Cell):
    """The loss. `words` were at `positions`, and count by their `weights`, which are 0 to pad."""

    def __init__(self, **sizes):
        super().__init__()
        self.network = BertWithHeads(**sizes)
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True)

    def construct(self, ids, types, mask, positions, words, weights, is_unrelated):
        logits, relation = self.network(ids, types, mask, positions)
        losses = self.loss(logits.reshape(-1, logits.shape[2]), words.reshape(-1))
        masked = (losses * weights.reshape(-1)).sum() / (weights.sum() + 1e-5)
        return masked + self.loss(relation, is_unrelated).mean()
