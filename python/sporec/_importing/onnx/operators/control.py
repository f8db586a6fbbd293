"""Branches and loops. They become those of the graph where their shapes allow."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._flow.branches import choose
from sporec._flow.merging import OPERATOR
from sporec._importing.onnx.constants import constant, literal_of
from sporec._importing.onnx.rules import rule
from sporec._scopes import NeedsValues
from sporec._state import state
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._control import while_loop
from sporec.ops._regions import moved
from sporec.ops._scan import Tensors, scan
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64

SubGraph = Callable[..., list[Any]]
Axes = tuple[int, ...]

_MOST_UNROLLED = 8  # steps of a loop that could be one of the graph


@rule("If")
def _if(condition: Tensor, *, then_branch: SubGraph, else_branch: SubGraph) -> tuple[Any, ...]:
    arms = (lambda: tuple(then_branch())), (lambda: tuple(else_branch()))
    return tuple(choose(F.reshape(condition, ()), *arms, OPERATOR))


@rule("Loop")
def _loop(
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Any,
    body: SubGraph,
    outputs: int,
) -> tuple[Any, ...]:
    """The body takes the step's number, the condition and what it carries."""
    count, is_conditional = len(initial), condition is not None
    condition = constant(True) if condition is None else condition

    def goes_on(number: Any, condition: Tensor) -> Any:
        within = True if trips is None else number < F.reshape(trips, ())
        return F.reshape(condition, ()) & within if is_conditional else within

    limit, first = literal_of(trips), literal_of(condition)
    if state.is_tracing and all(isinstance(x, Tensor) for x in initial):
        if limit is not None and limit.item() > _MOST_UNROLLED and first is not None and first:
            try:
                return _counted(body, initial, limit.item(), is_conditional)
            except NeedsValues:  # the steps differ, or may end early
                pass
        if outputs == count:
            state_ = while_loop(
                lambda x: goes_on(*x[:2]),
                lambda x: (x[0] + 1, *body(*x)[: count + 1]),
                (constant(0, I64), condition, *initial),
            )
            return tuple(state_[2:])
    carried, steps = initial, list[Sequence[Tensor]]()
    while goes_on(len(steps), condition):
        condition, *results = body(constant(len(steps), I64), condition, *carried)
        carried = tuple(results[:count])
        steps.append(results[count:])
    if not steps:
        return *carried, *_no_steps(body, condition, initial)
    return *carried, *map(F.stack, zip(*steps, strict=True))


def _no_steps(body: SubGraph, condition: Tensor, initial: Sequence[Any]) -> list[Tensor]:
    """Empty stacks of what the body would give. Nothing reads that, so it is never computed."""
    results = body(constant(0, I64), condition, *initial)[1 + len(initial) :]
    return [F.zeros((0, *y.shape), y.dtype) for y in results]


def _counted(body: SubGraph, initial: Tensors, trips: int, is_conditional: bool) -> tuple[Any, ...]:
    def step(carried: Tensors, numbers: Tensors) -> tuple[Tensors, Tensors]:
        condition, *results = body(*numbers, constant(True), *carried)
        stays_true = (literal := literal_of(condition)) is not None and literal.all()
        are_alike = all(x._type == y._type for x, y in zip(carried, results, strict=False))
        if not (are_alike and (stays_true or not is_conditional)):
            raise NeedsValues("the steps of a loop differ")
        return results[: len(carried)], results[len(carried) :]

    last, stacked = scan(step, initial, [apply(core.Iota(0, (trips,), I64))], trips)
    return *last, *stacked


@rule("Scan")
def _scan(
    *inputs: Tensor,
    body: SubGraph,
    num_scan_inputs: int,
    scan_input_axes: Axes = (),
    scan_input_directions: Axes = (),
    scan_output_axes: Axes = (),
    scan_output_directions: Axes = (),
) -> tuple[Tensor, ...]:
    count = len(inputs) - num_scan_inputs

    def step(carried: Tensors, elements: Tensors) -> tuple[Tensors, Tensors]:
        results = body(*carried, *elements)
        return results[:count], results[count:]

    sequences = [
        _directed(moved(x, _axis(scan_input_axes, at, x), 0), scan_input_directions, at)
        for at, x in enumerate(inputs[count:])
    ]
    last, stacked = scan(step, inputs[:count], sequences, len(sequences[0]))
    return *last, *(
        moved(_directed(y, scan_output_directions, at), 0, _axis(scan_output_axes, at, y))
        for at, y in enumerate(stacked)
    )


def _axis(axes: Axes, at: int, x: Tensor) -> int:
    return axis_of(axes[at], x.ndim) if axes else 0


def _directed(x: Tensor, directions: Axes, at: int) -> Tensor:
    return F.flip(x, (0,)) if directions and directions[at] else x
