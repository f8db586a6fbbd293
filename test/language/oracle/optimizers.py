"""What the optimizers of `nn` do to one table, given its dense gradient."""

import numpy as np

from language.oracle.tensors import world


class _Optimizer:
    def __init__(self, parameters, learning_rate, **settings):
        (self.table,), self.rate, self.steps = parameters, learning_rate, 0
        self.first, self.second = np.zeros((2, *self.table.data.shape), self.table.data.dtype)
        vars(self).update(settings)

    def __call__(self, gradients):
        (gradient,) = gradients
        change = 0
        if world.replay is None:  # a shifted run takes the table's new value from the real one
            self.steps += 1
            change = self.rate * self.direction(gradient.data)
        self.table[...] = self.table.data - change


class SGD(_Optimizer):
    def direction(self, gradient):
        return gradient


class Momentum(_Optimizer):
    def direction(self, gradient):
        self.first = self.momentum * self.first + gradient
        return self.first


class Adagrad(_Optimizer):
    def direction(self, gradient):
        self.second += gradient**2
        return gradient / np.sqrt(self.accum + self.second)


ProximalAdagrad = Adagrad  # with no `l1` or `l2`


class Adam(_Optimizer):
    def moves(self, gradient):
        return True

    def direction(self, gradient):
        moves = self.moves(gradient)
        self.first += moves * (1 - self.beta1) * (gradient - self.first)
        self.second += moves * (1 - self.beta2) * (gradient**2 - self.second)
        correction = np.sqrt(1 - self.beta2**self.steps) / (1 - self.beta1**self.steps)
        return moves * correction * self.first / (np.sqrt(self.second) + self.eps)


class LazyAdam(Adam):
    def moves(self, gradient):
        """After the first step, programs list no row whose gradient is zero."""
        return gradient.any(1, keepdims=True)
