"""The meaning of a function, on numpy arrays. Its transforms must have been expanded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sporec_dialects import ops
from sporec_dialects.errors import DTypeError, IRError
from sporec_dialects.graph import Function, Node
from sporec_dialects.op import Op, Transform, listed
from sporec_dialects.tensors import Array, TensorType

Host = Callable[[str, str, list[Array]], Sequence[Array]]
"""Takes a host function's name, its payload and its operands."""
_Meaning = Callable[[list[Array], Host | None], Sequence[Array]]


def interpret(function: Function, arrays: Sequence[Array], host: Host | None = None) -> list[Array]:
    return Interpreter(function).run(arrays, host)


class Interpreter:
    """A function made ready to run many times. It keeps nothing of MLIR, so no context alive."""

    def __init__(self, function: Function) -> None:
        self._types = function.argument_types
        self._body = _Body(function)

    def run(self, arrays: Sequence[Array], host: Host | None = None) -> list[Array]:
        """All results, updates included, as new C-contiguous arrays."""
        if [(x.shape, x.dtype) for x in arrays] != self._types:
            given = [TensorType(x.shape, x.dtype) for x in arrays]
            raise DTypeError(f"the function takes {listed(self._types)}, got {listed(given)}")
        with np.errstate(all="ignore"):
            return [np.array(result, order="C") for result in self._body(arrays, host)]


class _Body:
    """Values live in numbered slots. No array is written to, so they may share memory."""

    def __init__(self, function: Function) -> None:
        nodes = function.nodes()
        slots = function.numbered(nodes)
        self._results = [slots[result] for result in function.results]
        self._initial: list[Any] = [None] * (len(slots) - len(function.arguments))
        self._steps: list[tuple[Any, list[int], Any, Any, list[int]]] = []
        needed = set(self._results)
        for node in reversed(nodes):
            slot = slots[node.results[0]]
            if literal := node.results[0].literal:
                # A splat takes no memory while it waits.
                array = np.asarray(literal.scalar) if literal.is_splat else literal.array()
                constant = np.broadcast_to(array, literal.type.shape)
                self._initial[slot - len(function.arguments)] = constant
                continue
            operands = [slots[operand] for operand in node.operands]
            finished = list(set(operands) - needed)
            needed.update(operands)
            if node.op.has_many_results or isinstance(node.op, ops.Launch):
                span = slice(slot, slot + len(node.results))
                self._steps.append((_meaning(node), operands, span, None, finished))
            else:
                self._steps.append((_evaluator(node), operands, slot, node.result.dtype, finished))
        self._steps.reverse()

    def __call__(self, arguments: Sequence[Array], host: Host | None) -> list[Array]:
        values, as_array = [*arguments, *self._initial], np.asarray
        for run, operands, slot, dtype, finished in self._steps:
            given = [values[operand] for operand in operands]
            if dtype is None:
                values[slot] = run(given, host)
            else:
                result = as_array(run(*given))
                values[slot] = result if result.dtype is dtype else result.astype(dtype, copy=False)
            for operand in finished:
                values[operand] = None
        return [values[result] for result in self._results]


def _evaluator(node: Node) -> Callable[..., Any]:
    """`evaluate`, with half precision widened as in `Op.run`."""
    evaluate = node.op.evaluate
    if isinstance(node.op, Transform):
        raise _unexpanded(node)
    wide = [node.op.working_dtype(operand.dtype) for operand in node.operands]
    if wide == [operand.dtype for operand in node.operands]:
        return evaluate
    return lambda *operands: evaluate(*map(np.asarray, operands, wide))


def _unexpanded(node: Node) -> IRError:
    return IRError(node.location, f"'{node.op.name}' has no meaning of its own to interpret")


def _meaning(node: Node) -> _Meaning:
    op: Op = node.op
    match op:
        case ops.If():
            return partial(_branch, _Body(op.then), _Body(op.otherwise))
        case ops.While():
            return partial(_loop, _Body(op.body), len(node.results))
        case ops.Scan():
            made = op.body.result_types[op.carried :]
            return partial(_scan, _Body(op.body), op.carried, op.sliced, op.backward, made)
        case ops.HostCall():
            return partial(_call, op)
        case ops.PutRows():
            return lambda operands, _: op.evaluate(*operands)
        case ops.Recompute():
            return _Body(op.body)
        case ops.CustomGradient(inputs=first, outputs=count):
            return lambda operands, _: operands[first : first + count]
    raise _unexpanded(node)


def _branch(then: _Body, otherwise: _Body, operands: list[Array], host: Host | None) -> list[Array]:
    return (then if operands[0] else otherwise)(operands[1:], host)


def _loop(body: _Body, count: int, operands: list[Array], host: Host | None) -> list[Array]:
    carried, captured = operands[:count], operands[count:]
    while carried[0]:
        carried = body(carried + captured, host)
    return carried


def _scan(
    body: _Body,
    count: int,
    sliced: int,
    backward: bool,
    made: list[TensorType],
    operands: list[Array],
    host: Host | None,
) -> list[Array]:
    steps, end = max(int(operands[0]), 0), 1 + count + sliced
    carried, sequences, captured = (
        operands[1 : 1 + count],
        operands[1 + count : end],
        operands[end:],
    )
    stacks = [np.empty((steps, *element.shape), element.dtype) for element in made]
    for step in reversed(range(steps)) if backward else range(steps):
        results = body(
            [*carried, *(sequence[step, ...] for sequence in sequences), *captured], host
        )
        carried = results[:count]
        for stack, element in zip(stacks, results[count:], strict=True):
            stack[step] = element
    return carried + stacks


def _call(op: ops.HostCall, operands: list[Array], host: Host | None) -> list[Array]:
    if host is None:
        raise ValueError(f"the function calls the host function {op.function!r}, but has no host")
    # Copies both ways: the host may keep or change what it sees.
    copies = [np.array(operand, order="C") for operand in operands]
    results = [np.array(result) for result in host(op.function, op.payload, copies)]
    given = [TensorType(x.shape, x.dtype) for x in results]
    if given != list(op.types):
        wanted = f"must give {listed(op.types)}, got {listed(given) or 'nothing'}"
        raise DTypeError(f"the host function {op.function!r} {wanted}")
    return results
