"""A model's inputs. One that was `mutable` may be a number or a tuple, and is tensors here."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sporec._importing.graph import Input
from sporec._importing.mindir.model import short_name
from sporec._importing.mindir.values import ANY_RANK, dtype_of, leaves_of
from sporec._mindir_schema import Kind
from sporec._numbers import Number, number_of
from sporec.common.tensor import Tensor
from sporec.ops._operands import convert


class Leaf(NamedTuple):
    input: Input
    is_number: bool = False


def form_of(proto: Any) -> Any:
    """A Leaf, or a tuple of forms."""
    name = short_name(str(proto.name))
    return _leaf(name, proto.tensor[0]) if len(proto.tensor) == 1 else _form(name, proto.attr_info)


def _form(name: str, attribute: Any) -> Any:
    if attribute.type in (Kind.TUPLE, Kind.LIST) and not attribute.seq_info.is_dyn_len:
        return tuple(_form(f"{name}.{at}", x) for at, x in enumerate(attribute.values))
    if attribute.type == Kind.TENSORS and attribute.tensors:
        return _leaf(name, attribute.tensors[0])
    if attribute.type == Kind.SCALAR and attribute.tensors:
        return Leaf(_leaf(name, attribute.tensors[0]).input._replace(shape=()), is_number=True)
    raise ValueError(f"its input {name!r:.200} is no tensor, number or tuple of a fixed length")


def _leaf(name: str, tensor: Any) -> Leaf:
    shape = (
        None if tuple(tensor.dims) == ANY_RANK else tuple("" if n < 0 else n for n in tensor.dims)
    )
    return Leaf(Input(name, dtype_of(tensor, f"its input {name!r:.200}"), shape))


def flattened(form: Any, given: Any) -> list[Any]:
    """The caller checks them against the inputs."""
    items, leaves = _items(given), leaves_of(form)
    return [*map(_tensor, items, leaves), *items[len(leaves) :]]


def _items(value: Any) -> list[Any]:
    return [y for x in value for y in _items(x)] if isinstance(value, tuple | list) else [value]


def _tensor(x: Any, leaf: Leaf) -> Any:
    """A number takes the file's dtype, unless that would drop its fraction."""
    if not (leaf.is_number and isinstance(x, int | float | Number)):
        return x
    tensor, dtype = Tensor(x), leaf.input.dtype
    return convert(tensor, dtype) if np.can_cast(tensor._type.dtype, dtype, "same_kind") else tensor


def filled(form: Any, tensors: Iterator[Tensor]) -> Any:
    if not isinstance(form, Leaf):
        return tuple(filled(item, tensors) for item in form)
    return number_of(next(tensors)) if form.is_number else next(tensors)
