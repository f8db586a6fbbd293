"""Graph execution: a function is traced once for each signature, and its Python then skipped."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from sporec import _backends, _devices, _lazy, _trees, context
from sporec._advice import Advice
from sporec._cache import RecentCache
from sporec._capture import converted
from sporec._devices import Device
from sporec._parallel import context as parallel
from sporec._parallel import row_counts
from sporec._parallel.context import Job
from sporec._parallel.replicas import check_launch
from sporec._parallel.sharing import not_whole, whole_inputs
from sporec._scopes import NeedsValues
from sporec._servers import context as servers
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Stored
from sporec._traced import Traced
from sporec._tracing import InputType, is_input, type_of
from sporec.common.tensor import Tensor
from sporec_passes import patterns
from sporec_runtime import Program
from sporec_runtime.plan import Plan

_VARIANTS = 8  # of one signature

_plans: RecentCache[object, Plan] = RecentCache(64)


@functools.cache
def _positional(count: int) -> _trees.Structure:
    """The structure of the commonest call, which is then not taken apart."""
    return _trees.flatten(((...,) * count, {}), lambda x: x is ...)[1]


def _distinct(leaves: list[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """Each input once, so that `is` holds in the trace, and if some repeat, each leaf's number."""
    if len(set(map(id, leaves))) == len(leaves):
        return leaves, ()
    distinct = {id(leaf): leaf for leaf in leaves}
    numbers = {key: at for at, key in enumerate(distinct)}
    return list(distinct.values()), tuple([numbers[id(leaf)] for leaf in leaves])


class Variant:
    def __init__(self, traced: Traced, target: Device) -> None:
        self.traced, self.target = traced, target
        self._program: Program | None = None

    @property
    def program(self) -> Program:
        """Not a `cached_property`, whose lock all instances share, and a fork would copy."""
        if not self._program:
            try:
                self._program = self._loaded()
            except BaseException:
                if self.traced.recording.escaped:  # tensors that will now get no values
                    self.traced.recording.guards.undo()
                raise
        return self._program

    def _loaded(self) -> Program:
        if self.traced.sharing:
            compiled = self.traced.compile(self.target)
            return _backends.load(compiled.plan, compiled.identity)
        # Equal graphs share a plan, but not a program, which holds its weights in packed form.
        key = self.traced.recording.graph, patterns.version(), self.target
        return _backends.load(_plans.get(key, lambda: self.traced.compile(self.target).plan))


def _are_plain(args: Sequence[Any]) -> bool:
    return all(type(x) is Tensor and not x.const_arg for x in args)


def _hides_pulls() -> bool:
    """A graph pulls weights from the servers itself, where an eager `grad` would not see them."""
    return bool(servers.post and state.scope)


class _LastCall:
    """Most calls are like the one before, which takes less time to check than a signature."""

    def __init__(self, variant: Variant, args: Sequence[Tensor]) -> None:
        self.traced, self.program, self._target = variant.traced, variant.program, variant.target
        self._types, self._rules = [x._type for x in args], patterns.version()

    def arrays_if_alike(self, args: Sequence[Any]) -> list[Stored] | None:
        if ((target := self._target) or context._device) and target != _devices.chosen():
            return None
        arrays, types = [], []
        for x in args:
            if type(x) is not Tensor or x._view or x._hooks or x.const_arg:
                return None
            if (array := (term := x._term).array) is None or term.scope:
                return None
            if target or type(array) is not np.ndarray:
                array = term.on(_devices.memory_of(target))
            arrays.append(array)
            types.append(term.type)
        if types != self._types or self._rules != patterns.version():
            return None
        if len(args) > 1 and len(set(map(id, args))) < len(args):
            return None
        return arrays if self.traced.holds() and not self.traced.has_aliases(args) else None


class _Signature:
    def __init__(self) -> None:
        self.target = _devices.chosen()
        self.variants: list[Variant] = []  # the newest first
        self.needs_values = False
        self._single_use = ""  # why the last trace was not kept

    def current(self) -> Variant | None:
        for variant in self.variants:
            if variant.traced.holds():
                return variant
        return None

    def trace(
        self,
        function: Callable[..., Any],
        structure: _trees.Structure,
        types: Sequence[InputType],
        repeats: Sequence[int],
        advice: Advice,
        job: Job | None,
        wholes: Sequence[int],
    ) -> Variant | None:
        if self._single_use:
            advice.retraced(function, self._single_use)
        elif self.variants:
            advice.retraced(function, self.variants[0].traced.changed())
        else:
            advice.new_signature(function, structure, [types[at] for at in repeats] or types)
        try:
            traced = Traced.of(function, structure, types, repeats, job, wholes)
        except NeedsValues as reason:
            self.needs_values = True
            advice.runs_eagerly(function, reason)
            return None
        variant, recording = Variant(traced, self.target), traced.recording
        self._single_use = recording.single_use
        if not recording.single_use:
            for source in recording.guards.volatile:
                advice.frozen(function, source)
            self.variants = [variant, *self.variants[: _VARIANTS - 1]]
        return variant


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
        self._last: _LastCall | None = None
        self.advice = Advice()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()  # a copy of a Cell has other parameters, and so traces anew

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Under `grad`, the graph becomes a step of the tape instead of running."""
        is_outermost = not (state.scope or state.is_eager or state.precision or kwargs)
        is_outermost = is_outermost and not parallel.job
        if is_outermost and (last := self._last) and (arrays := last.arrays_if_alike(args)):
            return last.traced.run(last.program, args, arrays)
        if state.is_tracing:
            return converted(function)(*args, **kwargs)
        if parallel.job and state.scope:
            raise RuntimeError(
                f"{current_site('a Cell or compiled function')} can be partitioned under this "
                "transform only if jit is around both"
            )
        if parallel.job:
            check_launch(parallel.job.settings.devices, parallel.job.rank)
        if not state.is_eager and not _hides_pulls():
            inputs, variant = self._found(function, args, kwargs)
            if variant and (counts := variant.traced.recording.row_counts):
                is_outermost = False  # the ranks must compare before every run
                if (most := row_counts.agreed(counts)) != tuple(count.own for count in counts):
                    with row_counts.assuming(most):
                        inputs, variant = self._found(function, args, kwargs)
            if variant and state.scope:
                return variant.traced.replay(inputs)
            if variant:
                is_plain = is_outermost and _are_plain(args) and len(inputs) == len(args)
                return self._run(variant, inputs, is_plain)
        with eagerly():
            return function(*args, **kwargs)

    def _run(self, variant: Variant, inputs: list[Any], is_plain: bool) -> Any:
        if is_plain:
            self._last = None if variant.traced.recording.single_use else _LastCall(variant, inputs)
        return variant.traced.run(variant.program, inputs)

    def replay(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """An eager call of a function of ours, which takes less time than its Python would."""
        if _hides_pulls():
            return function(*args, **kwargs)
        inputs, variant = self._found(function, args, kwargs, is_asked_for=False)
        return variant.traced.replay(inputs) if variant else function(*args, **kwargs)

    def _found(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_asked_for: bool = True
    ) -> tuple[list[Any], Variant | None]:
        _lazy.flush_if_long()
        if not kwargs and _are_plain(args):
            inputs, structure = list(args), _positional(len(args))
        else:
            inputs, structure = _trees.flatten((args, kwargs), is_input)
        inputs, repeats = _distinct(inputs) if len(inputs) > 1 else (inputs, ())
        types = tuple([type_of(x) for x in inputs])
        job = parallel.job if is_asked_for else None
        wholes = whole_inputs(inputs) if job else ()
        target = context._device and _devices.chosen()
        settings = state.precision, patterns.version(), job, state.most_rows, target
        signature = self._signatures.get((structure, types, repeats, wholes, settings), _Signature)
        variant = signature.current()
        if not variant and not signature.needs_values:
            advice = self.advice if is_asked_for else Advice(is_silent=True)
            if is_asked_for and not state.scope:
                _lazy.flush()  # Python may look at the values of older tensors
            variant = signature.trace(function, structure, types, repeats, advice, job, wholes)
        if variant and variant.traced.has_aliases(inputs):
            reason = NeedsValues("it writes to a tensor that it gets twice")
        elif variant and not state.scope and any(getattr(x, "_hooks", None) for x in inputs):
            reason = NeedsValues("an input has a hook")
        else:
            return inputs, variant
        if job:
            raise not_whole(reason)
        self.advice.runs_eagerly(function, reason)
        return inputs, None


def compiled_if_partitioning(function: Callable[..., Any]) -> Callable[..., Any]:
    """Eager ops see only a rank's own slices, so in the modes that partition this is a graph."""
    graphs = functools.cache(Graphs)

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if parallel.job and not state.scope:
            return graphs().call(function, args, kwargs)
        return function(*args, **kwargs)

    return call
