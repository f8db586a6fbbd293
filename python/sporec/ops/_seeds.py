"""What the `seed` of a random op means: which key it draws with."""

from collections.abc import Callable
from typing import Any

from sporec._tape import public
from sporec.common.generator import Generator, default_generator, key_of
from sporec.common.seed import _stream, get_seed
from sporec.common.tensor import Tensor
from sporec.ops import operations
from sporec.ops._arguments import integer
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError

Seed = Generator | int | None


def _checked(seed: object) -> int:
    if (number := integer(seed, "seed")) < 0:
        raise ShapeError(f"needs a seed of at least 0, got {seed}")
    return number


def next_key(seed: Seed = None) -> Tensor:
    """Advances the default stream, or the one that all functions with this seed share."""
    if not isinstance(seed, Generator):
        seed = default_generator if seed is None or not _checked(seed) else _stream(int(seed))
    return seed._next_key()


def fixed_key(seed: int | None, offset: int = 0) -> Tensor:
    """For the ops that give the same values whenever they get a seed other than -1."""
    if seed is None or integer(seed, "seed") == -1:
        return next_key()
    return Tensor(key_of(_checked(seed), _checked(offset)))


class Seeded(Primitive):
    """Given a seed, it has a stream of its own, which depends on the global seed too."""

    def __init__(self, seed: int = 0, seed2: int = 0) -> None:
        self.seed, self.seed2 = _checked(seed), _checked(seed2)
        self._stream = Generator(get_seed() or 0, seed, seed2) if seed or seed2 else None


def seeded(name: str, function: Callable[..., Tensor]) -> None:
    """Exports the function as a primitive that takes `seed` and `seed2`."""
    named = public(name)(function)

    def call(self: Seeded, *args: Any, **kwargs: Any) -> Tensor:
        return named(*args, **kwargs, seed=self._stream)

    primitive(name)(type(name, (Seeded,), {"__call__": call, "__module__": operations.__name__}))
