"""DeepFM, for the chance of a click. Each field has an id, and a value that weighs it."""

from itertools import pairwise

from mindspore import nn


class DeepFm(nn.Cell):
    """A factorization machine and a perceptron, which share their vectors."""

    def __init__(self, ids, fields, width=10, hidden=(400, 400, 400)):
        super().__init__()
        self.linear, self.vectors = nn.Embedding(ids, 1), nn.Embedding(ids, width)
        layers = [nn.Flatten()]
        for sizes in pairwise((fields * width, *hidden)):
            layers += [nn.Dense(*sizes, activation="relu"), nn.Dropout(p=0.5)]
        self.mlp = nn.SequentialCell(*layers, nn.Dense(hidden[-1], 1))

    def construct(self, ids, values):
        values = values[:, :, None]
        vectors = self.vectors(ids) * values
        # The products of all pairs of fields, in time that is linear in the fields.
        pairs = (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1, keepdims=True) / 2
        return (self.linear(ids) * values).sum(1) + pairs + self.mlp(vectors)
