"""Einstein summation, as a chain of matrix products."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from sporec.common.tensor import Tensor
from sporec.ops._diagonals import diagonal
from sporec.ops._operands import convert, promoted, tensor
from sporec.ops._products import contracted
from sporec.ops._reductions import reduce
from sporec.ops._shapes import reshape, transpose
from sporec.ops._spellings import op, primitive
from sporec_dialects import DTypeError, ShapeError

_LETTERS = ascii_uppercase + ascii_lowercase
_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_Labels = list[str]  # letters; an ellipsis stands for the labels "-n" to "-1"


class _Factor(NamedTuple):
    x: Tensor
    labels: _Labels

    def axes(self, labels: Iterable[str]) -> list[int]:
        return [self.labels.index(label) for label in labels]


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    """Reads (x, [0, 1], y, [1, ...], ..., [output])."""

    def spelled(sublist: Any) -> str:
        if not isinstance(sublist, tuple | list):
            raise DTypeError("needs an equation, or a list of subscripts after each tensor")
        if any(n is not ... and n not in range(len(_LETTERS)) for n in sublist):
            raise ShapeError(f"needs subscripts in [0, {len(_LETTERS)}), got {sublist}")
        return "".join("..." if n is ... else _LETTERS[n] for n in sublist)

    inputs = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{spelled(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _labels(subscripts: str, unnamed: int) -> _Labels:
    if not (found := _SUBSCRIPTS.fullmatch(subscripts)):
        raise ShapeError(f"needs letters and at most one ellipsis, got {subscripts!r}")
    return [*found[1], *map(str, range(-unnamed if found[2] else 0, 0)), *found[3]]


def _parsed(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Factor], _Labels]:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if len(parts := inputs.split(",")) != len(operands):
        raise ShapeError(f"needs {len(parts)} tensors for {equation!r}, got {len(operands)}")
    factors, unnamed, dtype = [], 0, promoted(*map(tensor, operands))
    for x, part in zip(operands, parts, strict=True):
        rest = x.ndim - len(part.replace("...", ""))
        if len(labels := _labels(part, rest)) != x.ndim:
            raise ShapeError(f"cannot label the axes of {x._type} with {part!r}")
        factors.append(_Factor(convert(x, dtype), labels))
        unnamed = max(unnamed, rest)
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    result = _labels(output, unnamed)
    if len(set(result) & _used(factors)) != len(result):
        raise ShapeError(f"needs distinct letters of the inputs in the output of {equation!r}")
    return factors, result


def _used(factors: Iterable[_Factor]) -> set[str]:
    return {label for factor in factors for label in factor.labels}


def _sizes(factors: Iterable[_Factor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(f"needs one size for axis {label}, got {sizes[label]} and {size}")
    return sizes


def _plain(factor: _Factor, sizes: dict[str, int]) -> _Factor:
    """Without the axes that broadcast, and with a diagonal for each repeated label."""
    kept = [a for a, label in enumerate(factor.labels) if factor.x.shape[a] == sizes[label]]
    x, labels = (
        reshape(factor.x, [factor.x.shape[a] for a in kept]),
        [factor.labels[a] for a in kept],
    )
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second, *_ = (a for a, label in enumerate(labels) if label == repeated[0])
        x = diagonal(x, 0, first, second)
        labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], repeated[0]]
    return _Factor(x, labels)


def _summed(factor: _Factor, needed: set[str]) -> _Factor:
    axes = factor.axes(set(factor.labels) - needed)
    x = reduce("sum", factor.x, axes) if axes else factor.x
    return _Factor(x, [label for label in factor.labels if label in needed])


def _product(a: _Factor, b: _Factor, needed: set[str]) -> _Factor:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    paired = batch + [label for label in shared if label not in needed]
    x = contracted(a.x, b.x, a.axes(paired), b.axes(paired), len(batch))
    return _Factor(x, batch + [label for label in a.labels + b.labels if label not in shared])


@op()
def einsum(equation: str | Tensor, *operands: Any) -> Tensor:
    """Each step multiplies the two factors whose product is the smallest."""
    spelled, tensors = (
        (equation, operands) if isinstance(equation, str) else _from_sublists([equation, *operands])
    )
    factors, output = _parsed(spelled, tensors)
    sizes = _sizes(factors)
    factors = [_plain(factor, sizes) for factor in factors]

    def needed_after(pair: Sequence[int]) -> set[str]:
        return {*output} | _used(factor for n, factor in enumerate(factors) if n not in pair)

    def size_of(pair: Sequence[int]) -> int:
        return math.prod(
            sizes[label] for label in _used(factors[n] for n in pair) & needed_after(pair)
        )

    while len(factors) > 1:
        first, second = pair = min(itertools.combinations(range(len(factors)), 2), key=size_of)
        factors[first] = _product(factors[first], factors[second], needed_after(pair))
        del factors[second]
    result = _summed(factors[0], set(output))
    return transpose(result.x, result.axes(output))


@primitive("Einsum")
def _einsum(x: Sequence[Tensor], *, equation: str) -> Tensor:
    return einsum(equation, *x)
