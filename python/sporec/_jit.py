"""Graph execution: a function is traced once for each signature, and its Python then skipped."""

import functools
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sporec import _backends, _lazy, _trees
from sporec._cache import RecentCache
from sporec._capture import converted
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec._tracing import InputType, Traced, is_input, type_of
from sporec_passes import patterns
from sporec_runtime import Program
from sporec_runtime.plan import Plan

_VARIANTS = 8  # of one signature
_TOLERATED = 3  # new traces for one reason, before a warning

_plans: RecentCache[object, Plan] = RecentCache(64)


class _Variant:
    def __init__(self, traced: Traced) -> None:
        self.traced = traced

    @functools.cached_property
    def program(self) -> Program:
        # Equal graphs share a plan, but not a program, which holds its weights in packed form.
        graph = self.traced.graph
        key = graph, patterns.version()
        return _backends.load(_plans.get(key, lambda: _backends.compile_graph(graph).plan))


class _Signature:
    def __init__(self) -> None:
        self.variants: list[_Variant] = []  # the newest first
        self.needs_values = False


@contextmanager
def eagerly() -> Iterator[None]:
    """Within, no function is compiled on its own."""
    outer, state.is_eager = state.is_eager, True
    try:
        yield
    finally:
        state.is_eager = outer


class Graphs:
    """The compiled forms of one function."""

    def __init__(self) -> None:
        self._signatures: RecentCache[object, _Signature] = RecentCache(64)
        self._last: tuple[_trees.Structure, Sequence[InputType]] | None = None
        self._reasons: Counter[str] = Counter()
        self._warned: set[str] = set()
        self.expects_new_shapes = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()  # a copy of a Cell has other parameters, and so traces anew

    def call(
        self, function: Callable[..., Any], args: Any, kwargs: Any, lazily: bool = False
    ) -> Any:
        """`lazily`, or under `grad`, the graph becomes a step of the tape instead of running."""
        if state.is_tracing:
            return converted(function)(*args, **kwargs)
        if not state.is_eager or lazily:
            _lazy.flush_if_long()
            inputs, structure = _trees.flatten((args, kwargs), is_input)
            variant = self._variant(function, structure, tuple([type_of(x) for x in inputs]))
            if variant and not variant.traced.has_aliases(inputs):
                if lazily or state.scope:
                    return variant.traced.replay(inputs)
                return variant.traced.run(variant.program, inputs)
            if variant:
                self._warn_eager(function, f"{_here()}: it writes to a tensor that it gets twice")
        with eagerly():
            return function(*args, **kwargs)

    def _variant(
        self, function: Callable[..., Any], structure: _trees.Structure, types: Sequence[InputType]
    ) -> _Variant | None:
        signature = self._signatures.get((structure, types, patterns.version()), _Signature)
        for variant in signature.variants:
            if variant.traced.holds():
                return variant
        if signature.needs_values:
            return None
        if signature.variants:
            self._note_retrace(function, signature.variants[0].traced.changed())
        elif self._last:
            self._note_retrace(function, self._difference(function, self._last, (structure, types)))
        self._last = structure, types
        try:
            variant = _Variant(Traced(function, structure, types))
        except NeedsValues as reason:
            signature.needs_values = True
            self._warn_eager(function, str(reason))
            return None
        for source in variant.traced.guards.volatile[:1]:
            self._warn(
                "volatile",
                f"{_name(function)} calls {source}, which runs only when the function is traced. "
                "Pass the value in as an argument",
            )
        if variant.traced.escaped:
            self._last = None
            self._note_retrace(function, "it stores a tensor in a Python object (use a Parameter)")
        else:
            signature.variants = [variant, *signature.variants[: _VARIANTS - 1]]
        return variant

    def _difference(self, function: Callable[..., Any], old: Any, new: Any) -> str:
        """Names the first argument that differs between two signatures."""
        before, after = (_arguments(function, *signature) for signature in (old, new))
        for name, value in after.items():
            if name in before and _trees.flatten(value, _is_never) != _trees.flatten(
                before[name], _is_never
            ):
                if self.expects_new_shapes and isinstance(value, _Type):
                    return ""
                return (
                    f"the argument {name!r} changed from {_short(before[name])} to {_short(value)}"
                )
        return "" if old == new else "the number of arguments changed"

    def _note_retrace(self, function: Callable[..., Any], change: str) -> None:
        subject = change.partition(" changed")[0]
        self._reasons[subject] += 1
        if change and self._reasons[subject] > _TOLERATED:
            self._warn("retraced", f"{_name(function)} is recompiled again and again: {change}")

    def _warn_eager(self, function: Callable[..., Any], reason: str) -> None:
        self._warn("eager", f"{_name(function)} runs eagerly, not as one graph: {reason}")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)


def warn(message: str) -> None:
    site = current_site("")
    warnings.warn_explicit(message, UserWarning, site.file, site.line)


def _here() -> str:
    return str(current_site("")).removesuffix(": ")


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


class _Type(str):
    """An input, in a message."""

    __repr__ = str.__str__


def _is_never(value: object) -> bool:
    return False


def _short(value: object) -> str:
    text = repr(value).partition("\n")[0]
    return text if len(text) <= 60 else f"{text[:57]}..."


def _arguments(
    function: Callable[..., Any], structure: _trees.Structure, types: Sequence[InputType]
) -> dict[str, Any]:
    args, kwargs = _trees.unflatten(structure, map(_Type, types))
    try:
        return dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {"args": args, **kwargs}
