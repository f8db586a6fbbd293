"""What MindSpore's CPU build has no kernel for, by its formula."""

from compatibility.library import ms


def rms_norm(x, gamma, axes, epsilon):
    scale = ms.ops.rsqrt((x * x).mean(axes, True) + epsilon)
    return x * scale * gamma, ms.ops.stop_gradient(scale)
