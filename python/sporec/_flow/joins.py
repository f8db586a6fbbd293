"""One value that stands for two, which different paths through the program made.

A join is a template: whatever both paths agree on as it is, and a `Slot` where they differ.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sporec import _trees
from sporec._flow.places import Missing
from sporec._numbers import Number, is_number, number_dtype, scalar_term
from sporec._sites import Site
from sporec._tape import apply, full
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import BOOL, FLOATS, DType


@dataclass(eq=False)
class Slot:
    type: TensorType
    is_number: bool
    sources: list[Tensor]  # the tensors that it may be
    site: Site | None


class Box(NamedTuple):
    """A container that has to be made anew."""

    kind: type
    keys: tuple[Any, ...]
    items: list[Any]


class Disagreement(Exception):
    """No value can stand for both. `kind` is the error if they are tensors, else None."""

    def __init__(self, first: str, second: str, kind: type[Exception] | None = None) -> None:
        self.first, self.second, self.kind = first, second, kind


def _rank(dtype: DType) -> int:
    return 2 if dtype in FLOATS else int(dtype != BOOL)


def _slot(value: Any) -> Slot | None:
    if isinstance(value, Slot):
        return value
    if is_number(value):
        return Slot(TensorType((), number_dtype(value)), True, [], None)
    if isinstance(value, Tensor):
        step = value._term.step
        return Slot(value._type, False, [value], value._origin or (step.site if step else None))
    return None


def _parts(value: Any) -> Any:
    return value if isinstance(value, Box) else _trees.parts(value)


def _described(value: Any) -> str:
    if value is Missing.UNBOUND:
        return "not set"
    if slot := _slot(value):
        what = f"a Python {type(slot.type.dtype.type().item()).__name__}"
        what = what if slot.is_number else str(slot.type)
        return f"{what} from {slot.site.file}:{slot.site.line}" if slot.site else what
    if found := _parts(value):
        return f"a {found[0].__name__} of {len(found[2])} item(s)"
    return repr(value) if isinstance(value, str | None) else f"a {type(value).__name__}"


class Joiner:
    """Joins the values of one branch or loop, whose bodies began at the serial `start`."""

    def __init__(self, start: int, is_held: Callable[[object], bool]) -> None:
        self._start = start
        self._is_held = is_held  # whether a container is older, and still in use by its own name
        self._joined: dict[tuple[int, int], Any] = {}  # two names for one object stay so

    def join(self, a: Any, b: Any) -> Any:
        if a is b:
            return a
        if (id(a), id(b)) not in self._joined:
            self._joined[id(a), id(b)] = self._join(a, b)
        return self._joined[id(a), id(b)]

    def _join(self, a: Any, b: Any) -> Any:
        if a is Missing.UNUSED or b is Missing.UNUSED:
            return self._lifted(b if a is Missing.UNUSED else a)
        if _are_equal(a, b):
            return a
        if (first := _slot(a)) and (second := _slot(b)):
            return _wider(first, second)
        left, right = _parts(a), _parts(b)
        if left and right and not (self._is_held(a) or self._is_held(b)):
            kind, keys, items = left
            if kind is right[0] and keys == right[1] and len(items) == len(right[2]):
                return Box(kind, keys, list(map(self.join, items, right[2])))
        raise Disagreement(_described(a), _described(b))

    def _lifted(self, value: Any) -> Any:
        """The value of the only path that has one, with a slot for each tensor made there."""
        if isinstance(value, Tensor):
            return _slot(value) if value._born >= self._start else value
        if isinstance(value, Slot | Box) or self._is_held(value) or not (found := _parts(value)):
            return value
        kind, keys, items = found
        lifted = [self.join(Missing.UNUSED, item) for item in items]
        return Box(kind, keys, lifted) if any(isinstance(x, Slot | Box) for x in lifted) else value


def _are_equal(a: Any, b: Any) -> bool:
    plain = isinstance(a, str | bytes | frozenset | range) or (
        is_number(a) and type(a) is not Number
    )
    return plain and type(a) is type(b) and _trees.Constant(a) == _trees.Constant(b)


def _wider(a: Slot, b: Slot) -> Slot:
    """A Python number takes the type of a tensor that can hold it."""
    wide, narrow = sorted((a, b), key=lambda s: (s.is_number, -_rank(s.type.dtype)))
    fits = narrow.is_number and _rank(narrow.type.dtype) <= _rank(wide.type.dtype)
    if not fits and wide.type != narrow.type:
        kind = TypeError if narrow.is_number or a.type.shape == b.type.shape else ValueError
        raise Disagreement(_described(a), _described(b), kind)
    return Slot(wide.type, wide.is_number, a.sources + b.sources, a.site or b.site)


def slots_in(template: Any) -> Iterator[Slot]:
    if isinstance(template, Slot):
        yield template
    elif isinstance(template, Box):
        for item in template.items:
            yield from slots_in(item)


def fill(template: Any, value: Any, terms: dict[Slot, Term]) -> None:
    """Notes what each slot holds on the path where the value was made."""
    if isinstance(template, Box):
        items = [value] * len(template.items) if value is Missing.UNUSED else _parts(value)[2]
        for inner, item in zip(template.items, items, strict=True):
            fill(inner, item, terms)
    elif isinstance(template, Slot) and template not in terms:
        shape, dtype = template.type
        if value is Missing.UNUSED:
            terms[template] = full(0, dtype, shape)._read()
        elif is_number(value):
            scalar = Tensor._of(scalar_term(value, dtype))
            terms[template] = (apply(ops.Broadcast((), shape), scalar) if shape else scalar)._read()
        else:
            terms[template] = value._read()


class Builder:
    """Makes the values of templates, from a term for each slot."""

    def __init__(self, terms: Mapping[Slot, Term]) -> None:
        self._terms = terms
        self._built: dict[int, Any] = {}

    def build(self, template: Any) -> Any:
        if not isinstance(template, Slot | Box):
            return template
        if id(template) not in self._built:
            self._built[id(template)] = self._new(template)
        return self._built[id(template)]

    def _new(self, template: Slot | Box) -> Any:
        if isinstance(template, Box):
            items = list(map(self.build, template.items))
            return _trees.assemble(template.kind, template.keys, items)
        tensor = (Number if template.is_number else Tensor)._of(self._terms[template])
        tensor._origin = template.site
        for root in [source._root() for source in template.sources]:
            for twin in [root, *(root._twins or {}).values()]:
                _pair(tensor, twin)
                _pair(twin, tensor)
        return tensor


def _pair(tensor: Tensor, twin: Tensor) -> None:
    if tensor._twins is None:
        tensor._twins = WeakValueDictionary()
    if twin is not tensor:
        tensor._twins[id(twin)] = twin
