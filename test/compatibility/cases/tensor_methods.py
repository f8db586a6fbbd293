def written(tensor, name, *args, **kwargs):
    """A copy of the tensor, after the method wrote to it and gave it back."""
    copy = tensor.copy()
    assert getattr(copy, name)(*args, **kwargs) is copy
    return copy
