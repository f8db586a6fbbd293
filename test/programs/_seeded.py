"""Numbers from seeded numpy, so that every library starts from the same ones."""

import numpy as np
from mindspore import Tensor


def randn(rng, *shape):
    return rng.randn(*shape).astype(np.float32)


def fill(net, rng):
    """Overwrites the trainable parameters, in name order, at a scale that keeps signals alive."""
    for param in sorted(net.trainable_params(), key=lambda param: param.name):
        scale = np.prod(param.shape[1:]) ** -0.5 if param.ndim > 1 else 0.1
        centre = 1.0 if param.name.endswith("gamma") else 0.0
        param.set_data(Tensor((centre + scale * rng.randn(*param.shape)).astype(np.float32)))
    return net
