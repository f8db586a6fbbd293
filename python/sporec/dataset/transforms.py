"""Transforms of any column. Each is a function of arrays, for `map` or to call directly."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec.common.dtype import Type, _to_numpy
from sporec.dataset import config
from sporec.dataset._checks import at_least, function, within
from sporec.dataset._epochs import Epoch
from sporec.dataset._rows import as_tuple
from sporec.dataset._streams import padded_to
from sporec_dialects.tensors import Array

Transform = Callable[..., Any]


class _Random:
    """A transform with random numbers of its own.

    Under one seed, two of a class draw the same, so that an image and its mask can be kept in step.
    """

    _seeding: config._Seeding | None = None

    @property
    def _random(self) -> np.random.Generator:
        if self._seeding is not (seeding := config._seeding()):
            self._seeding = seeding
            self._generator = Epoch.start(seeding.seed).generator(type(self).__name__)
        return self._generator


def _in_turn(transforms: Sequence[Transform], values: tuple[Any, ...]) -> Any:
    for transform in transforms:
        values = as_tuple(transform(*values))
    return values[0] if len(values) == 1 else values


class Compose:
    def __init__(self, transforms: Sequence[Transform]) -> None:
        if not transforms:
            raise ValueError("the list of transforms is empty")
        self.transforms = [function(transform, "transforms") for transform in transforms]

    def __call__(self, *values: Any) -> Any:
        return _in_turn(self.transforms, values)


class RandomApply(Compose, _Random):
    def __init__(self, transforms: Sequence[Transform], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = within(0, 1, prob, "prob")

    def __call__(self, *values: Any) -> Any:
        return _in_turn(self.transforms if self._random.random() < self.prob else [], values)


class RandomChoice(Compose, _Random):
    def __call__(self, *values: Any) -> Any:
        return self.transforms[self._random.integers(len(self.transforms))](*values)


class RandomOrder(Compose, _Random):
    def __call__(self, *values: Any) -> Any:
        order = self._random.permutation(len(self.transforms))
        return _in_turn([self.transforms[place] for place in order], values)


class TypeCast:
    def __init__(self, data_type: Any) -> None:
        if data_type is None:
            raise TypeError("TypeCast needs a dtype, got None")
        self.data_type = (
            _to_numpy(data_type) if isinstance(data_type, Type) else np.dtype(data_type)
        )

    def __call__(self, value: Any) -> Array:
        return np.asarray(value).astype(self.data_type)
