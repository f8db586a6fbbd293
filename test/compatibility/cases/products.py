from compatibility.library import ms


def gram(x):
    return x @ x.swapaxes(-1, -2)


def positive_definite(x):
    return gram(x) + ms.ops.eye(x.shape[-1])
