from compatibility.library import ms


def through_data(weight, x):
    weight.data = x
    weight.data[0] = 7
    return ms.grad(lambda: ms.ops.sum(weight.data * weight), None, weight)()


def written(tensor, name, *args, **kwargs):
    """A copy of the tensor, after the method wrote to it and gave it back."""
    copy = tensor.copy()
    assert getattr(copy, name)(*args, **kwargs) is copy
    return copy
