"""Reverse-mode gradients, recorded as one `ms.grad` op for the autodiff pass to expand."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sporec import _lazy, _trees
from sporec._sites import current_site
from sporec._state import state
from sporec._tape import apply, full
from sporec._terms import record
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.tensors import FLOATS

Positions = int | Sequence[int] | None
Weights = Parameter | Iterable[Parameter] | None


def vjp(
    fn: Callable[..., Any],
    args: Sequence[Any],
    grad_position: Positions,
    weights: Weights,
    cotangents: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    has_aux: bool = False,
) -> tuple[Any, Any]:
    """Returns `fn(*args)` and its gradients, nested as `value_and_grad` gives them.

    `cotangents` has a tensor for each output, and defaults to ones.
    """
    if state.assigned and not state.is_transforming:
        _lazy.flush()  # the last training step ends here, so that every step is the same graph
    positions = _positions(grad_position, len(args))
    parameters = _parameters(weights)
    inputs, structure = _trees.flatten([args[at] for at in positions], is_tensor)
    for value in _trees.constants(structure):
        raise TypeError(f"{current_site('grad')} needs tensors at grad_position, got {value!r}")

    with _watching(parameters) as watched:
        inputs = [apply(ops.Watch(), x) for x in inputs]
        replaced = dict(zip(positions, _trees.unflatten(structure, iter(inputs)), strict=True))
        result = fn(*(replaced.get(at, arg) for at, arg in enumerate(args)), **(kwargs or {}))
        if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
            raise ValueError(f"{current_site('grad')} with has_aux needs more than one output")
        outputs, _ = _trees.flatten(result[0] if has_aux else result, is_tensor)
        gradients = iter(_backward(outputs, cotangents, [*inputs, *watched]))
        if has_aux:
            result = (result[0], *_detached(result[1:]))

    groups = []
    if grad_position is not None:
        of_inputs = _trees.unflatten(structure, gradients)
        groups.append(of_inputs[0] if len(of_inputs) == 1 else tuple(of_inputs))
    if weights is not None:
        groups.append(next(gradients) if isinstance(weights, Parameter) else tuple(gradients))
    return result, groups[0] if len(groups) == 1 else tuple(groups)


def _positions(grad_position: Positions, count: int) -> list[int]:
    if grad_position is None:
        return []
    positions = [grad_position] if isinstance(grad_position, int) else list(grad_position)
    if len(set(positions)) < len(positions) or not all(0 <= at < count for at in positions):
        raise ValueError(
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


@contextmanager
def _watching(parameters: Sequence[Parameter]) -> Iterator[list[Tensor]]:
    """Has each parameter read as a variable of its own, and gives those variables."""
    outer = {parameter: state.watched.get(parameter) for parameter in parameters}
    outer_site, state.site = state.site, None  # the function's ops keep their own lines
    state.grad_depth += 1
    try:
        variables = {parameter: apply(ops.Watch(), parameter) for parameter in outer}
        state.watched.update((parameter, x._term) for parameter, x in variables.items())
        yield [variables[parameter] for parameter in parameters]
    finally:
        state.site = outer_site
        state.grad_depth -= 1
        for parameter, term in outer.items():
            # An assignment has ended the watch already, the outer one included.
            if state.watched.pop(parameter, None) and term:
                state.watched[parameter] = term


def _backward(outputs: list[Tensor], cotangents: Any, variables: list[Tensor]) -> list[Tensor]:
    site = current_site("grad")
    if not outputs:
        raise TypeError(f"{site} needs a function that returns a tensor")
    if cotangents is None:
        seeds = [full(1, y._type.dtype, y.shape) for y in outputs]
    else:
        seeds, _ = _trees.flatten(cotangents, is_tensor)
        if len(seeds) != len(outputs):
            raise ValueError(f"{site} needs {len(outputs)} cotangent(s), got {len(seeds)}")
    moving = [at for at, y in enumerate(outputs) if y._type.dtype in FLOATS]
    floats = list(dict.fromkeys(x for x in variables if x._type.dtype in FLOATS))
    found = {}
    if moving and floats:
        operands = [*(outputs[at] for at in moving), *(seeds[at] for at in moving), *floats]
        terms = record(ops.Grad(len(moving)), [x._read() for x in operands])
        found = dict(zip(floats, map(Tensor._of, terms), strict=True))
    return [found[x] if x in found else full(0, x._type.dtype, x.shape) for x in variables]


def _detached(tree: object) -> Any:
    tensors, structure = _trees.flatten(tree, is_tensor)
    return _trees.unflatten(structure, (apply(ops.StopGradient(), x) for x in tensors))
