"""One value that stands for two, which different paths through the program made.

A join is a template: whatever both paths agree on as it is, and a `Slot` where they differ.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sporec import _trees
from sporec._capture import Guards
from sporec._flow.aliases import merged_tensor
from sporec._flow.places import Missing
from sporec._flow.switches import Switch, index_among, options_of
from sporec._numbers import Number, is_number, kind_of, number_dtype, scalar_term
from sporec._sites import Site
from sporec._tape import apply, full
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import Literal, TensorType, ops


@dataclass(eq=False)
class Slot:
    type: TensorType
    is_number: bool
    sources: list[Tensor]  # the tensors that it may be
    site: Site | None


class Box(NamedTuple):
    """A container that has to be made anew; or a `Switch`, with its options as keys."""

    kind: type
    keys: tuple[Any, ...]
    items: list[Any]
    sources: tuple[Any, ...] = ()  # the older containers that it may be


class Disagreement(Exception):
    """No value can stand for both. `kind` is the error if they are tensors, else None."""

    def __init__(self, first: Any, second: Any, kind: type[Exception] | None = None) -> None:
        self.values, self.kind = (first, second), kind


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
    if isinstance(value, Box):
        return value[:3] if value.kind is not Switch else None
    return None if isinstance(value, Slot | Switch) else _trees.parts(value)


def _options(value: Any) -> Sequence[Any]:
    if isinstance(value, Box):
        return value.keys if value.kind is Switch else ()
    return options_of(value) if callable(value) and not isinstance(value, type) else ()


def site_of(value: Any) -> Site | None:
    slot = _slot(value)
    return slot.site if slot else None


def described(value: Any) -> str:
    if value is Missing.UNBOUND:
        return "not set"
    if slot := _slot(value):
        python = type(slot.type.dtype.type(0).item()).__name__
        return f"a Python {python}" if slot.is_number else str(slot.type)
    if found := _parts(value):
        return f"a {found[0].__name__} of {len(found[2])} item(s)"
    return repr(value) if isinstance(value, str | None) else f"a {type(value).__name__}"


class Joiner:
    """Joins the values of one branch or loop, whose bodies began at the serial `start`.

    `older` says, by id, of each container from before whether the bodies have changed it.
    """

    def __init__(self, start: int, older: Mapping[int, bool], is_loop: bool) -> None:
        self._start, self._older, self._is_loop = start, older, is_loop
        self._joined: dict[tuple[int, int], Any] = {}  # two names for one object stay so

    def join(self, a: Any, b: Any) -> Any:
        if a is b:
            return a
        if (id(a), id(b)) not in self._joined:
            self._joined[id(a), id(b)] = self._join(a, b)
        return self._joined[id(a), id(b)]

    def _is_older(self, container: object) -> bool:
        guards = Guards.current()
        is_outside = guards is not None and guards.is_outside(container)
        return not isinstance(container, tuple) and (id(container) in self._older or is_outside)

    def _join(self, a: Any, b: Any) -> Any:
        if a is Missing.UNUSED or b is Missing.UNUSED:
            return self._lifted(b if a is Missing.UNUSED else a)
        if _are_equal(a, b):
            return a
        if (first := _slot(a)) and (second := _slot(b)):
            joined = _wider(first, second)
            if self._fits(a, joined, self._is_loop) and self._fits(b, joined, False):
                return joined
        elif _options(a) and _options(b):
            options = {id(option): option for option in (*_options(a), *_options(b))}
            return Box(Switch, tuple(options.values()), [_slot(0)])
        left, right = _parts(a), _parts(b)
        if left and right and not any(self._older.get(id(x)) for x in (a, b)):
            kind, keys, items = left
            if kind is right[0] and keys == right[1] and len(items) == len(right[2]):
                sources = a.sources if isinstance(a, Box) else ()
                sources += tuple(filter(self._is_older, (a, b)))
                return Box(kind, keys, list(map(self.join, items, right[2])), sources)
        raise Disagreement(a, b)

    @staticmethod
    def _fits(value: Any, slot: Slot, starts_loop: bool) -> bool:
        """A number is repeated to fill a tensor only as zero, or as what a loop starts from."""
        if slot.is_number or not (
            (isinstance(value, Slot) and value.is_number) or is_number(value)
        ):
            return True
        if isinstance(value, Slot | Tensor):
            return starts_loop or not slot.type.shape
        rounded = Literal.splat(value, slot.type.dtype).scalar.item()
        is_held = math.isclose(rounded, value, rel_tol=0.01) or value != value
        return is_held and (starts_loop or not slot.type.shape or value == 0)

    def _lifted(self, value: Any) -> Any:
        """The value of the only path that has one, with a slot for each tensor made there."""
        if isinstance(value, Tensor):
            return _slot(value) if value._born >= self._start else value
        if isinstance(value, Switch):
            return Box(Switch, tuple(value.options), [_slot(0)])
        if isinstance(value, Box) or self._is_older(value) or not (found := _parts(value)):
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
    wide, narrow = sorted((a, b), key=lambda s: (s.is_number, -kind_of(s.type.dtype)))
    fits = narrow.is_number and kind_of(narrow.type.dtype) <= kind_of(wide.type.dtype)
    if not fits and wide.type != narrow.type:
        # MindSpore takes two shapes for one that is dynamic, so those run eagerly.
        is_of_dtypes = narrow.is_number or a.type.shape == b.type.shape
        raise Disagreement(a, b, TypeError if is_of_dtypes else None)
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
        if value is Missing.UNUSED:
            items = [value] * len(template.items)
        elif template.kind is Switch:
            items = [index_among(value, template.keys)]
        else:
            items = _parts(value)[2]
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
        self.containers: list[Any] = []  # new ones, and the older ones that they may stand for

    def build(self, template: Any) -> Any:
        if not isinstance(template, Slot | Box):
            return template
        if id(template) not in self._built:
            self._built[id(template)] = self._new(template)
        return self._built[id(template)]

    def _new(self, template: Slot | Box) -> Any:
        if isinstance(template, Slot):
            term = self._terms[template]
            tensor = (
                Number._of(term) if template.is_number else merged_tensor(term, template.sources)
            )
            tensor._origin = template.site
            return tensor
        items = list(map(self.build, template.items))
        if template.kind is Switch:
            return Switch(template.keys, *items)
        container = _trees.assemble(template.kind, template.keys, items)
        if template.sources:
            self.containers += [container, *template.sources]
        return container
