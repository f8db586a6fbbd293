import numpy as np

from compatibility.library import ms


def hidden(*shape):
    """A mask that hides some of each row, but never its first element."""
    mask = np.random.RandomState(sum(shape)).rand(*shape) < 0.4
    mask[..., 0], mask[..., -1] = False, True
    return ms.Tensor(mask)


def scaled_gradient(x, scales):
    fixed = ms.ops.stop_gradient(x)
    return fixed + (x - fixed) * ms.Tensor(scales, x.dtype)
