"""The formulas of the image measures, whose layers fail in MindSpore 2.10."""

import numpy as np

from compatibility.library import ms

ops = ms.ops


def psnr(a, b, peak):
    error = (a.float() - b.float()).square().mean((1, 2, 3))
    return 10 * ops.log10(peak**2 / error)


def similarities(a, b, size=11, sigma=1.5, k1=0.01, k2=0.03):
    rows, columns = np.indices((size, size)) - size // 2
    bell = np.exp(-(rows**2 + columns**2) / (2 * sigma**2))
    weight = ms.Tensor(np.tile(bell / bell.sum(), (a.shape[1], 1, 1, 1)), ms.float32)

    def local(x):
        return ops.conv2d(x, weight, groups=a.shape[1])

    u, v = local(a), local(b)
    variances = local(a * a) - u * u + local(b * b) - v * v
    contrast = (2 * (local(a * b) - u * v) + k2**2) / (variances + k2**2)
    luminance = (2 * u * v + k1**2) / (u * u + v * v + k1**2)
    return (luminance * contrast).mean((2, 3)), contrast.mean((2, 3))


def two_scales(a, b, *settings):
    fine = similarities(a, b, *settings)[1]
    coarse = similarities(ops.avg_pool2d(a, 2, 2), ops.avg_pool2d(b, 2, 2), *settings)[0]
    return (fine**0.4 * coarse**0.6).mean(1)
