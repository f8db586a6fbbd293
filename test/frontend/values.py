from sporec import Tensor


def plain(tree):
    """Nested tensors as nested lists, in tuples."""
    if isinstance(tree, tuple | list):
        return tuple(map(plain, tree))
    return tree.tolist() if isinstance(tree, Tensor) else tree
