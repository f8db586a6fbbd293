from compatibility.library import ms


def boxes(x):
    """Takes the third and fourth columns as sizes, so that each box has an area."""
    return ms.ops.concat([x[:, :2], x[:, :2] + x[:, 2:4], x[:, 4:]], 1)
