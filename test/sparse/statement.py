"""What the sparse optimizers do, row by row, in plain numpy. Each changes its tables in place."""

import numpy as np


def summed(var, gradient, indices):
    rows = {}
    for index, row in zip(indices.tolist(), gradient.astype(float), strict=True):
        if 0 <= index < len(var):
            rows[index] = rows.get(index, 0) + row
    return rows


def adam(var, m, v, power1, power2, lr, beta1, beta2, epsilon, *listed, nesterov, lazy):
    rows, rate = summed(var, *listed), lr * np.sqrt(1 - power2) / (1 - power1)
    for i in rows if lazy else range(len(var)):
        g = rows.get(i, 0)
        m[i] = beta1 * m[i] + (1 - beta1) * g
        v[i] = beta2 * v[i] + (1 - beta2) * g * g
        u = beta1 * m[i] + (1 - beta1) * g if nesterov and i in rows else m[i]
        var[i] -= rate * u / (np.sqrt(v[i]) + epsilon)


def ftrl(var, accum, linear, *listed, lr, l1, l2, lr_power):
    for i, g in summed(var, *listed).items():
        a, p = accum[i] + g * g, -lr_power
        linear[i] += g - (a**p - accum[i] ** p) / lr * var[i]
        shrunk = (np.sign(linear[i]) * l1 - linear[i]) / (a**p / lr + 2 * l2)
        var[i], accum[i] = np.where(abs(linear[i]) > l1, shrunk, 0), a


def proximal_adagrad(var, accum, lr, l1, l2, *listed):
    for i, g in summed(var, *listed).items():
        accum[i] += g * g
        rate = lr / np.sqrt(accum[i])
        q = var[i] - rate * g
        var[i] = (np.sign(q) * np.maximum(abs(q) - rate * l1, 0) if l1 > 0 else q) / (1 + rate * l2)
