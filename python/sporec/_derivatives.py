"""Products with a function's Jacobian, and the Jacobian itself."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._gradients import Positions, Watched, Weights
from sporec._mapping import Mapped
from sporec._sites import current_site
from sporec._tape import apply, public
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.tensors import I32, Ints


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn`'s result and its derivative along `v`, and with `has_aux` the other outputs."""
    args = inputs if isinstance(inputs, tuple | list) else (inputs,)
    call = Watched(fn, args, {}, range(len(args)), None, has_aux)
    return _around(call, call.push(v), has_aux)


def vjp(
    fn: Callable[..., Any], *inputs: Any, weights: Weights = None, has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn`'s result and a function from its cotangents to the gradients, then any aux outputs.

    The gradients are a tuple for the inputs, or with `weights` a pair of that and the weights'.
    """
    if weights is not None and not isinstance(weights, Tensor):
        weights = tuple(weights)
    call = Watched(fn, inputs, {}, range(len(inputs)), weights, has_aux)
    call.outlive_updates()

    def pullback(*cotangents: Any) -> Any:
        gradients = call.pull(cotangents)
        if len(inputs) != 1:
            return gradients
        return (gradients,) if weights is None else ((gradients[0],), gradients[1])

    return _around(call, pullback, has_aux)


def jacfwd(
    fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `jacrev`, by forward mode, which is the faster for more outputs than inputs."""
    return _jacobian(fn, grad_position, has_aux, _by_columns)


def jacrev(
    fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives Jacobians, each with an output's axes and then an input's.

    They nest as the outputs do, and within each output as the gradients of `grad` do.
    """
    return _jacobian(fn, grad_position, has_aux, _by_rows)


def _around(call: Watched, derivative: Any, has_aux: bool) -> tuple[Any, ...]:
    return (call.result[0], derivative, _aux(call)) if has_aux else (call.result, derivative)


def _aux(call: Watched) -> Any:
    return call.result[1] if len(call.result) == 2 else call.result[1:]


_Blocks = list[list[Tensor]]  # for each output, for each input


def _jacobian(
    fn: Callable[..., Any],
    grad_position: Positions,
    has_aux: bool,
    method: Callable[[Watched, list[Tensor], list[Tensor]], _Blocks],
) -> Callable[..., Any]:
    if grad_position is None:
        raise TypeError(f"{current_site('a Jacobian')} needs an int or ints as grad_position")
    positions = [grad_position] if isinstance(grad_position, int) else list(grad_position)

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = Watched(fn, args, kwargs, positions, None, has_aux)
        call.outlive_updates()
        chosen = tuple([*args, *kwargs.values()][at] for at in positions)
        inputs, nesting = _trees.flatten(chosen[0] if len(chosen) == 1 else chosen, is_tensor)
        for value in _trees.constants(nesting):
            raise TypeError(f"{current_site('a Jacobian')} needs tensors, got {value!r}")
        outputs, _ = _trees.flatten(call.result[0] if has_aux else call.result, is_tensor)
        rows = (_trees.unflatten(nesting, iter(row)) for row in method(call, inputs, outputs))
        result = _trees.unflatten(call.outputs, rows)
        return (result, _aux(call)) if has_aux else result

    return jacobian


def _by_rows(call: Watched, inputs: list[Tensor], outputs: list[Tensor]) -> _Blocks:
    return [
        [
            _shaped(block, (*y.shape, *x.shape))
            for x, block in zip(inputs, _on_basis(call.pull, outputs, at, 0), strict=True)
        ]
        for at, y in enumerate(outputs)
    ]


def _by_columns(call: Watched, inputs: list[Tensor], outputs: list[Tensor]) -> _Blocks:
    columns = [_on_basis(call.push, inputs, at, -1) for at in range(len(inputs))]
    return [
        [
            _shaped(column[at], (*y.shape, *x.shape))
            for x, column in zip(inputs, columns, strict=True)
        ]
        for at, y in enumerate(outputs)
    ]


def _on_basis(
    linear: Callable[[Any], Any], domain: Sequence[Tensor], at: int, axis: int
) -> list[Tensor]:
    """A linear function's results on each unit vector of one tensor, stacked along `axis`."""

    def on_one(unit: Tensor) -> list[Tensor]:
        given = [unit if number == at else 0 for number in range(len(domain))]
        return _trees.flatten(linear(given), is_tensor)[0]

    results: list[Tensor] = Mapped([_basis(domain[at])], 0, axis).at_once(on_one, {})
    return results


@public("Jacobian")
def _basis(like: Tensor) -> Tensor:
    rows, columns = (apply(ops.Iota(axis, (like.size, like.size), I32)) for axis in (0, 1))
    units = apply(ops.Cast(like._type.dtype), apply(ops.Compare("eq"), rows, columns))
    return _shaped(units, (like.size, *like.shape))


@public("Jacobian")
def _shaped(x: Tensor, shape: Ints) -> Tensor:
    return apply(ops.Reshape(shape), x)
