"""Wide&Deep, for the chance of a click. Each field has an id, and a value that weighs it."""

from itertools import pairwise

import mindspore as ms
from mindspore import nn


class WideDeep(nn.Cell):
    """Both tables have sparse gradients, so a step costs only the rows that it reads."""

    def __init__(self, ids, fields, width=80, hidden=(1024, 512, 256, 128)):
        super().__init__()
        self.wide = nn.EmbeddingLookup(ids, 1, "zeros", sparse=True)
        self.deep = nn.EmbeddingLookup(ids, width, sparse=True)
        layers = [nn.Dense(*x, activation="relu") for x in pairwise((fields * width, *hidden))]
        self.mlp = nn.SequentialCell(nn.Flatten(), *layers, nn.Dense(hidden[-1], 1))

    def construct(self, ids, values):
        values = values[:, :, None]
        return (self.wide(ids) * values).sum(1) + self.mlp(self.deep(ids) * values)


class JointStep(nn.Cell):
    """One backward pass, then FTRL for the wide table and LazyAdam for the rest."""

    def __init__(self, objective, rate):
        super().__init__(auto_prefix=False)
        self.objective = objective
        (wide,) = objective.network.wide.trainable_params()
        deep = [x for x in objective.trainable_params() if x is not wide]
        self.ftrl = nn.FTRL([wide], initial_accum=1.0, learning_rate=0.05, l1=1e-8, l2=1e-8)
        self.adam = nn.LazyAdam(deep, rate)
        self.ftrl.target = self.adam.target = "CPU"  # where the tables lie, on any device
        self.gradients = ms.value_and_grad(objective, None, ms.ParameterTuple([wide, *deep]))

    def construct(self, *batch):
        loss, gradients = self.gradients(*batch)
        self.ftrl(gradients[:1])
        self.adam(gradients[1:])
        return loss
