"""Derivatives, recorded as single ops for the autodiff pass to expand."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sporec import _effects, _lazy, _trees, context
from sporec._backward import LINK, settle
from sporec._capture import converted, depend_on
from sporec._detaching import detached
from sporec._graph import data_behind
from sporec._hooks import as_variable
from sporec._interrupts import unwound_if_interrupted
from sporec._lookups import Lookup
from sporec._numbers import MutableFloat, MutableInt, Number, number_dtype, scalar_term
from sporec._parallel import context as parallel
from sporec._parallel.replicas import broadcast_once
from sporec._row_gradients import row_gradient, sparse_variables
from sporec._scopes import NeedsValues, Scope
from sporec._sites import MisuseError, current_site
from sporec._state import state
from sporec._tape import apply, full
from sporec._terms import Term, record
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.errors import BoundsError
from sporec_dialects.tensors import NUMBERS

Positions = int | Sequence[int] | None
Weights = Parameter | Iterable[Parameter] | None

_WATCH = ops.Watch()


class Watched:
    """One call of a function, whose derivatives can then be taken any number of times.

    `result` is what it returned. With `has_aux`, all but its first item carry no gradient.
    """

    result: Any

    @unwound_if_interrupted
    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        grad_position: Positions,
        weights: Weights,
        has_aux: bool = False,
    ) -> None:
        if state.assigned and not state.scope:
            _lazy.flush()  # the last training step ends here, so that every step is the same graph
        self._grad_position, self._weights = grad_position, weights
        values = [*args, *kwargs.values()]
        positions = _positions(grad_position, len(values))
        parameters = _parameters(weights)
        if parallel.broadcasts_parameters and not state.scope:
            broadcast_once(parameters)
        frozen = [] if follows_graph_rules() else [p for p in parameters if not p.requires_grad]
        inputs, self._inputs = _trees.flatten([values[at] for at in positions], is_variable)
        inputs = list(map(_as_tensor, inputs))
        self._are_numbers = [x._is_number for x in inputs]
        for value in _trees.constants(self._inputs):
            raise TypeError(f"{current_site('grad')} needs tensors at grad_position, got {value!r}")

        # A Parameter is passed as itself, and every read of it counts, under any name.
        variables = [*inputs, *parameters]
        parameters = list(dict.fromkeys(x for x in variables if isinstance(x, Parameter)))
        plain = [x for x in inputs if not isinstance(x, Parameter)]
        if state.is_tracing and any(parameter._current_twins() for parameter in parameters):
            raise NeedsValues("a condition on a tensor decides which weight is used")

        scope, site = Scope(), current_site("grad")
        self._since = scope.start
        watched: dict[Any, Term] = {}
        try:
            with scope.entered():
                watched = {p: record(_WATCH, [p._read()], site=site)[0] for p in parameters}
                starts = [record(_WATCH, [x._read()], site=site)[0] for x in plain]
                self._variables = _in_order(variables, watched, starts)
                self._watched = watched
                self._frozen = {watched[p] for p in frozen}
                (self._link,) = record(_WATCH, [scope.read(LINK)], site=site)
                scope.written[LINK] = self._link
                watched = {p: as_variable(p, term) for p, term in watched.items()}
                scope.written.update(watched)
                watched[LINK] = self._link
                starts = list(map(as_variable, plain, starts))
                copies = list(map(_of_kind, plain, starts))
                passed = _in_order(inputs, {p: p for p in parameters}, copies)
                given = dict(
                    zip(positions, _trees.unflatten(self._inputs, iter(passed)), strict=True)
                )
                values = [given.get(at, value) for at, value in enumerate(values)]
                named = dict(zip(kwargs, values[len(args) :], strict=True))
                self._keep(converted(fn)(*values[: len(args)], **named), has_aux)
        finally:
            _effects.pass_on(
                {t: new for t, new in scope.written.items() if new is not watched.get(t)}
            )
        self._calls_back = scope.calls_back
        if any(self._are_numbers):
            self.result = _trees.mapped(_as_python, self.result, is_tensor)
        for original, copy, start in zip(plain, copies, starts, strict=True):
            if copy._term is not start:
                original._assign(copy)

    def _keep(self, result: Any, has_aux: bool) -> None:
        if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
            raise MisuseError(f"{current_site('grad')} with has_aux needs more than one output")
        outputs, self.outputs = _trees.flatten(result[0] if has_aux else result, is_tensor)
        self._outputs = [output._read() for output in outputs]
        self.result = (result[0], *detached(result[1:])) if has_aux else result

    def outlive_updates(self) -> None:
        """Keeps the data behind the outputs for derivatives that are taken much later."""
        if not state.is_tracing:
            for term in data_behind([*self._outputs, *self._variables], self._since):
                term.share()

    def pull(self, cotangents: Any = None) -> Any:
        """The gradients, nested as `value_and_grad` gives them. Cotangents default to ones."""
        outputs = self._outputs
        if cotangents is None:
            seeds = [full(1, y.type.dtype, y.type.shape)._read() for y in outputs]
        else:
            seeds = _like(self._of_tensors(cotangents), outputs, "cotangent")
        moving = [at for at, y in enumerate(outputs) if y.type.dtype in NUMBERS]
        variables = [x for x in dict.fromkeys(self._variables) if x not in self._frozen]
        variables = [x for x in variables if x.type.dtype in NUMBERS]
        found, sparse = {}, dict[Term, list[Lookup]]()
        if moving and variables:
            if state.has_looked_up:
                own = {term: p.name for p, term in self._watched.items()}
                names = {x: own.get(x, "an input") for x in variables}
                sparse = sparse_variables([outputs[at] for at in moving], names, self._since)
            variables = [x for x in variables if x not in sparse]
            variables += [lookup.rows for lookups in sparse.values() for lookup in lookups]
            variables += [self._link] * self._calls_back
            operands = [*(outputs[at] for at in moving), *(seeds[at] for at in moving), *variables]
            terms = record(ops.Grad(len(moving)), operands, self._since)
            found = dict(zip(variables, terms, strict=True))
        made: list[Any] = [
            row_gradient(x.type, sparse[x], found) if x in sparse else _or_zeros(found.get(x), x)
            for x in self._variables
        ]
        _lazy.run_collectives([x.values if isinstance(x, RowTensor) else x for x in made])
        gradients = iter(made)
        if self._link in found:
            settle(found[self._link])

        groups = []
        if self._grad_position is not None:
            pairs = zip(self._are_numbers, gradients, strict=False)
            leaves = (_as_python(Number._of(dx._term)) if flag else dx for flag, dx in pairs)
            of_inputs = _trees.unflatten(self._inputs, leaves)
            groups.append(of_inputs[0] if len(of_inputs) == 1 else tuple(of_inputs))
        if self._weights is not None:
            is_single = isinstance(self._weights, Parameter)
            groups.append(next(gradients) if is_single else tuple(gradients))
        return groups[0] if len(groups) == 1 else tuple(groups)

    def _of_tensors(self, cotangents: Any) -> Any:
        """Leaves out the cotangents that were given for the outputs that are Python values."""
        outputs = _trees.unflatten(self.outputs, iter(self._outputs))
        own, given = (_trees.flatten(x, _is_item)[0] for x in (outputs, cotangents))
        if len(own) != len(given):
            return cotangents
        return [seed for y, seed in zip(own, given, strict=True) if isinstance(y, Term)]

    def push(self, tangents: Any) -> Any:
        """The outputs' tangents, nested as the outputs are, from one for each variable."""
        pairs = zip(self._variables, _like(tangents, self._variables, "tangent"), strict=True)
        moved: dict[Term, Term] = {}
        for x, tangent in pairs:
            if x in moved:  # a Parameter that is given twice
                (moved[x],) = record(ops.Add(), [moved[x], tangent])
            elif x.type.dtype in NUMBERS:
                moved[x] = tangent
        outputs = list(dict.fromkeys(y for y in self._outputs if y.type.dtype in NUMBERS))
        found = {}
        if moved and outputs:
            terms = record(ops.Jvp(len(outputs)), [*outputs, *moved, *moved.values()], self._since)
            found = dict(zip(outputs, terms, strict=True))
        made = [_or_zeros(found.get(y), y) for y in self._outputs]
        _lazy.run_collectives(made)
        return _trees.unflatten(self.outputs, iter(made))


def follows_graph_rules() -> bool:
    """MindSpore's modes differ in what they differentiate, and `GRAPH_MODE` compiles any `grad`."""
    return state.is_in_graph or context.get_context("mode") == context.GRAPH_MODE


def is_variable(value: object) -> bool:
    """Whether a gradient can be taken for it."""
    if type(value) in (int, float):
        depend_on(context, "_grad_for_scalar")
        return context._grad_for_scalar
    if isinstance(value, Tensor) and value.const_arg:
        return not follows_graph_rules()
    return isinstance(value, Tensor | MutableInt | MutableFloat)


def variable_positions(grad_position: Positions, args: Sequence[Any]) -> list[int]:
    """As in MindSpore, an argument that is a constant is passed over."""
    positions = _positions(grad_position, len(args)) if args or follows_graph_rules() else []
    return [at for at in positions if _trees.flatten(args[at], is_variable)[0]]


def _as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Number._of(scalar_term(x, number_dtype(x)))


def _of_kind(x: Tensor, term: Term) -> Tensor:
    return (Number if x._is_number else Tensor)._of(term)


def _as_python(x: Tensor) -> Any:
    """An outer transform still needs a number's place on the tape."""
    return x._item() if x._is_number and not state.scope else x


def _is_item(value: object) -> bool:
    return not _trees.parts(value)


def split_sens(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
    """Takes the output's cotangent out of a call: it is named `sens`, or comes last."""
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise TypeError(f"{current_site('grad')} with sens_param needs a cotangent as last input")
    return args[:-1], args[-1]


def _in_order(
    tensors: Sequence[Tensor], of_parameters: Mapping[Any, Any], of_others: Sequence[Any]
) -> list[Any]:
    others = iter(of_others)
    return [of_parameters[x] if isinstance(x, Parameter) else next(others) for x in tensors]


def _or_zeros(term: Term | None, like: Term) -> Tensor:
    return Tensor._of(term) if term else full(0, like.type.dtype, like.type.shape)


def _like(given: Any, expected: Sequence[Term], noun: str) -> list[Term]:
    """One term of each expected type. A number or a scalar is repeated, and dtypes are cast."""
    site = current_site("a derivative")
    values, _ = _trees.flatten(given, lambda x: isinstance(x, Tensor | int | float))
    if len(values) != len(expected):
        kind = ValueError if noun == "tangent" else TypeError
        raise kind(f"{site} needs {len(expected)} {noun}(s), got {len(values)}")
    terms = []
    for value, (shape, dtype) in zip(values, (term.type for term in expected), strict=True):
        if not isinstance(value, Tensor):
            value = full(value, dtype)
        if value.shape != shape and value.size != 1:
            raise ValueError(f"{site} needs a {noun} of the shape {list(shape)}, got {value._type}")
        if value._type.dtype != dtype:
            value = apply(ops.Cast(dtype), value)
        if value.shape != shape:
            value = apply(ops.Broadcast((), shape), apply(ops.Reshape(()), value))
        terms.append(value._read())
    return terms


def _positions(grad_position: Positions, count: int) -> list[int]:
    if grad_position is None:
        return []
    positions = [grad_position] if isinstance(grad_position, int) else list(grad_position)
    is_malformed = len(set(positions)) < len(positions) or any(at < 0 for at in positions)
    if is_malformed or any(at >= count for at in positions):
        raise (ValueError if is_malformed else BoundsError)(
            f"{current_site('grad')} needs distinct positions among the {count} argument(s), "
            f"got the grad_position {grad_position}"
        )
    return positions


def _parameters(weights: Weights) -> list[Parameter]:
    if weights is None:
        return []
    parameters = [weights] if isinstance(weights, Tensor) else list(weights)
    for parameter in parameters:
        if not isinstance(parameter, Parameter):
            raise TypeError(
                f"{current_site('grad')} needs Parameters as weights, "
                f"got a {type(parameter).__name__}"
            )
    return parameters
