import importlib

from compatibility.library import ms

optim = importlib.import_module(f"{ms.__name__}.experimental.optim")


def positioned(values, positions):
    return values, positions.astype(ms.int64)


def repeats(draw, *args):
    """Whether a generator's seed gives the same draw again, and whether its next draw is that."""
    first, second = (ms.Generator().manual_seed(1) for _ in range(2))
    drawn = draw(*args, generator=first).tolist()
    return tuple(draw(*args, generator=each).tolist() == drawn for each in (second, first))


def stepped(kind, parameter, gradient, **settings):
    optimizer = kind([parameter], lr=0.1, **settings)
    for scale in (1.0, -0.5, 0.1):
        optimizer((gradient * scale,))
