"""Transforms that combine others, and those that suit any array."""

import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from sporec.common.dtype import Type, _to_numpy, bool_
from sporec.dataset._checks import at_least, within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import is_pil
from sporec.dataset._rows import as_tuple
from sporec.dataset._streams import padded_to, spelled_as
from sporec_dialects.tensors import Array

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
]

Transform = Callable[..., Any]


def in_turn(transforms: Sequence[Transform], values: tuple[Any, ...]) -> Any:
    for transform in transforms:
        values = as_tuple(transform(*values))
    return values[0] if len(values) == 1 else values


class Joining:
    def _then(self, following: Transform) -> Transform | None:
        """One transform with the results of both, if there is a quicker one."""
        raise NotImplementedError


def _joined(transforms: Sequence[Transform]) -> list[Transform]:
    steps = list(transforms[:1])
    for transform in transforms[1:]:
        both = steps[-1]._then(transform) if isinstance(steps[-1], Joining) else None
        steps[-1:] = [both] if both else [steps[-1], transform]
    return steps


class Compose:
    def __init__(self, transforms: Sequence[Transform]) -> None:
        if not transforms or not all(map(callable, transforms)):
            raise ValueError(f"needs one or more callable transforms, got {transforms}")
        self.transforms = list(transforms)

    def __call__(self, *values: Any) -> Any:
        """As in MindSpore, one result comes in a tuple if Pillow's images were involved."""
        has_met_pil = is_pil(values[0])
        for transform in _joined(self.transforms):
            values = as_tuple(transform(*values))
            has_met_pil = has_met_pil or is_pil(values[0])
        return values if has_met_pil or len(values) > 1 else values[0]


class RandomApply(Compose, Random):
    def __init__(self, transforms: Sequence[Transform], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = within(0, 1, prob, "prob")

    def __call__(self, *values: Any) -> Any:
        return in_turn(self.transforms if self._random.random() < self.prob else [], values)


class RandomChoice(Compose, Random):
    def __call__(self, *values: Any) -> Any:
        return self.transforms[self._random.integers(len(self.transforms))](*values)


class RandomOrder(Compose, Random):
    def __call__(self, *values: Any) -> Any:
        order = self._random.permutation(len(self.transforms))
        return in_turn([self.transforms[place] for place in order], values)


class TypeCast:
    def __init__(self, data_type: Any) -> None:
        if data_type is None:
            raise TypeError("TypeCast needs a dtype, got None")
        self.data_type = (
            _to_numpy(data_type) if isinstance(data_type, Type) else np.dtype(data_type)
        )

    def __call__(self, value: Any) -> Array:
        return np.asarray(value).astype(self.data_type)


class OneHot:
    """Of the labels' dtype, or float64 if smoothed. Axes of length 1 are dropped."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = at_least(1, num_classes, "num_classes")
        self.smoothing_rate = within(0, 1, smoothing_rate, "smoothing_rate")

    def __call__(self, value: Any) -> Array:
        labels, count, rate = np.squeeze(value), self.num_classes, self.smoothing_rate
        if labels.dtype.kind not in "iu" or labels.ndim > 1:
            raise RuntimeError(f"OneHot needs one int or a vector of them, got {value!r}")
        if ((labels < 0) | (labels >= count)).any():
            raise RuntimeError(f"OneHot needs labels in [0, {count}), got {labels}")
        is_hot = labels[..., None] == np.arange(count)
        return is_hot * (1 - rate) + rate / count if rate else is_hot.astype(labels.dtype)


class PadEnd:
    """Fills up or cuts off the end of each axis. None keeps an axis as it is."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        self.pad_shape = [n if n is None else at_least(1, n, "pad_shape") for n in pad_shape]
        self.pad_value = pad_value

    def __call__(self, value: Any) -> Array:
        return padded_to(np.asarray(value), self.pad_shape, self.pad_value)


class Fill:
    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value

    def __call__(self, value: Any) -> Array:
        array = np.asarray(value)
        if isinstance(self.fill_value, str | bytes):
            return np.full(array.shape, self.fill_value)
        if array.dtype.kind in "SU":  # whose length would cut the number short
            return np.full(array.shape, self.fill_value).astype(array.dtype.kind)
        return np.full(array.shape, self.fill_value, array.dtype)


class Slice:
    """Takes an int, a list or a slice of each axis, or all of it for None. No axis is dropped."""

    def __init__(self, *slices: Any) -> None:
        self.slices = slices

    def __call__(self, value: Any) -> Array:
        array = np.asarray(value)
        for axis, part in enumerate(self.slices):
            if part is not None and part is not ...:
                chosen: Any = [part] if isinstance(part, int | np.integer) else part
                array = array[(*[slice(None)] * axis, chosen)]
        return array


class Concatenate:
    """Joins its columns, between `prepend` and `append`."""

    def __init__(self, axis: int = 0, prepend: Any = None, append: Any = None) -> None:
        self.axis, self.prepend, self.append = axis, prepend, append

    def __call__(self, *values: Any) -> Array:
        parts = [part for part in (self.prepend, *values, self.append) if part is not None]
        return np.concatenate(parts, self.axis)


class Duplicate:
    def __call__(self, value: Any) -> tuple[Array, Array]:
        return np.array(value), np.array(value)


class Unique:
    """The distinct values as they first appear, each element's place in them, and their counts."""

    def __call__(self, value: Any) -> tuple[Array, Array, Array]:
        values, firsts, places, counts = np.unique(np.ravel(value), True, True, True)
        order = firsts.argsort()
        places, counts = order.argsort()[places], counts[order]
        return values[order], places.astype(np.int32), counts.astype(np.int32)


class Relational(Enum):
    EQ, NE, GT, GE, LT, LE = "eq", "ne", "gt", "ge", "lt", "le"


class Mask:
    def __init__(self, operator: Relational, constant: Any, dtype: Type = bool_) -> None:
        self.operator, self.constant, self._cast = operator, constant, TypeCast(dtype)

    def __call__(self, value: Any) -> Array:
        array, compare = np.asarray(value), getattr(operator, self.operator.value)
        return self._cast(compare(array, spelled_as(array, self.constant)))
