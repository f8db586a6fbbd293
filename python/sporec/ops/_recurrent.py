"""Recurrent networks: the step of each kind, and stacks of layers that loop over time."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._activations import relu
from sporec.ops._arguments import positive, refuse, within
from sporec.ops._arithmetic import sigmoid, tanh
from sporec.ops._creation import zeros
from sporec.ops._dropout import dropout
from sporec.ops._logic import where
from sporec.ops._matmul import dense
from sporec.ops._operands import convert, dtype_of
from sporec.ops._primitive import Prepared
from sporec.ops._ranges import arange
from sporec.ops._regions import integer_indices
from sporec.ops._scan import Tensors, scan
from sporec.ops._shapes import concat, reshape, stack
from sporec.ops._spellings import primitive
from sporec.ops._splits import chunk, split, unstack
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import FLOATS, Ints


class Weights(NamedTuple):
    """Of one direction of one layer. The gates lie along the first axis."""

    input: Tensor
    hidden: Tensor
    input_bias: Tensor | None = None
    hidden_bias: Tensor | None = None

    def like(self, x: Tensor) -> "Weights":
        """In the dtype of x."""
        dtype = dtype_of(x)
        return Weights._make(None if w is None else convert(w, dtype) for w in self)


class Recurrence(NamedTuple):
    """`update` takes the projections of the input and of the hidden state, and then the states."""

    gates: int
    states: int
    update: Callable[..., Tensors]

    def step(self, projected: Tensor, states: Tensors, weights: Weights) -> Tensors:
        recurrent = dense(states[0], weights.hidden, weights.hidden_bias)
        return self.update(projected, recurrent, *states)

    def check(self, x: Tensor, states: Tensors, weights: Weights, leading: Ints) -> None:
        """`leading` are the sizes that a state must have before its last axis."""
        width, shape = weights.input.shape[1], (*leading, weights.hidden.shape[1])
        if len(states) != self.states:
            raise DTypeError(f"needs {self.states} tensors as its state, got {len(states)}")
        if dtype_of(x) not in FLOATS or any(dtype_of(h) != dtype_of(x) for h in states):
            given = " and ".join(str(t._type) for t in (x, *states))
            raise DTypeError(f"needs an input and a state of one floating-point dtype, got {given}")
        if x.shape[-1] != width:
            raise ShapeError(f"needs {width} features, got {x._type}")
        for state in states:
            if state.shape != shape:
                raise ShapeError(f"needs a state of shape {list(shape)}, got {state._type}")


def _gru(projected: Tensor, recurrent: Tensor, h: Tensor) -> Tensors:
    (reset_x, keep_x, new_x), (reset_h, keep_h, new_h) = (
        chunk(gates, 3, -1) for gates in (projected, recurrent)
    )
    new = tanh(new_x + sigmoid(reset_x + reset_h) * new_h)
    return [new + sigmoid(keep_x + keep_h) * (h - new)]


def _lstm(projected: Tensor, recurrent: Tensor, h: Tensor, c: Tensor) -> Tensors:
    admit, keep, new, emit = chunk(projected + recurrent, 4, -1)
    c = sigmoid(keep) * c + sigmoid(admit) * tanh(new)
    return sigmoid(emit) * tanh(c), c


RECURRENCES = {
    "tanh": Recurrence(1, 1, lambda projected, recurrent, h: [tanh(projected + recurrent)]),
    "relu": Recurrence(1, 1, lambda projected, recurrent, h: [relu(projected + recurrent)]),
    "gru": Recurrence(3, 1, _gru),
    "lstm": Recurrence(4, 2, _lstm),
}


def frames_within(lengths: Tensor, x: Tensor) -> Tensor:
    """For x of shape [time, batch, ...], whether each frame lies within its row's length."""
    if integer_indices(lengths).shape != x.shape[1:2]:
        raise ShapeError(f"needs a length for each of {x.shape[1]} rows, got {lengths._type}")
    return arange(x.shape[0]).reshape(-1, 1) < lengths


def one_direction(
    kind: Recurrence, x: Tensor, states: Tensors, weights: Weights, live: Tensors, backward: bool
) -> tuple[Tensors, Tensors]:
    """Outside its length, which `live` may mark, a row keeps its state and gives zeros."""

    def step(states: Tensors, frame: Tensors) -> tuple[Tensors, Tensors]:
        new = kind.step(frame[0], states, weights)
        if not live:
            return new, new[:1]
        kept = [where(frame[1], *pair) for pair in zip(new, states, strict=True)]
        return kept, [where(frame[1], new[0], 0)]

    projected = dense(x, weights.input, weights.input_bias)
    return scan(step, states, [projected, *live], x.shape[0], backward)


def recur(
    kind: Recurrence,
    x: Tensor,
    states: Tensors,
    weights: Sequence[Weights],
    directions: int,
    drop: float,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensors]:
    """The last layer's outputs, and the final states. x is [time, batch, features].

    The weights, and the states along their first axis, go by layer and then by direction.
    """
    if x.ndim != 3:
        raise ShapeError(f"needs an input with three axes, got {x._type}")
    kind.check(x, states, weights[0], (len(weights), x.shape[1]))
    live = [] if lengths is None else [frames_within(lengths, x).expand_dims(2)]
    starts, ends = list(zip(*map(unstack, states), strict=True)), []
    for first in range(0, len(weights), directions):
        x, outputs = dropout(x, drop) if first and drop else x, []
        for at in range(first, first + directions):
            end, (y,) = one_direction(kind, x, starts[at], weights[at].like(x), live, at > first)
            ends.append(end)
            outputs.append(y)
        x = concat(outputs, 2)
    return x, [stack(each) for each in zip(*ends, strict=True)]


def weight_shapes(
    gates: int, input_size: int, hidden_size: int, layers: int, directions: int
) -> list[list[Ints]]:
    """For each field of `Weights`, its shape in each layer and direction."""
    rows = gates * positive(hidden_size, "hidden_size")
    widths = [positive(input_size, "input_size")] * directions
    widths += [directions * hidden_size] * directions * (positive(layers, "num_layers") - 1)
    biases: list[Ints] = [(rows,)] * len(widths)
    return [[(rows, n) for n in widths], [(rows, hidden_size)] * len(widths), biases, biases]


@primitive("LSTM")
class LSTM(Prepared):
    """`w` holds all input weights, all hidden weights, and then one or both sets of biases.

    The last two results stand for MindSpore's work space, and hold nothing.
    """

    @public("LSTM")
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        has_bias: bool,
        bidirectional: bool,
        dropout: float,
        proj_size: int = 0,
    ) -> None:
        within("[0, 1]", dropout=dropout)
        within(f"[0, {hidden_size})", proj_size=proj_size)
        refuse("LSTM", proj_size=proj_size > 0)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.has_bias, self.bidirectional, self.dropout = has_bias, bidirectional, dropout
        self._shapes = weight_shapes(4, input_size, hidden_size, num_layers, 1 + bidirectional)

    @public("LSTM")
    def __call__(self, input: Tensor, h: Tensor, c: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        weights, directions = self._unpacked(w.reshape(-1)), 1 + self.bidirectional
        y, states = recur(RECURRENCES["lstm"], input, (h, c), weights, directions, self.dropout)
        return y, *states, zeros((1, 1), y.dtype), zeros((1, 1), y.dtype)

    def _unpacked(self, w: Tensor) -> list[Weights]:
        ends = list(accumulate(sum(map(math.prod, field)) for field in self._shapes))
        if w.size not in (allowed := ends[2:] if self.has_bias else ends[1:2]):
            raise ShapeError(f"needs {' or '.join(map(str, allowed))} weights, got {w.size}")
        shapes = [shape for field in self._shapes[: ends.index(w.size) + 1] for shape in field]
        pieces = split(w, [math.prod(shape) for shape in shapes])
        found, count = list(map(reshape, pieces, shapes)), len(self._shapes[0])
        return [Weights(*found[at::count]) for at in range(count)]
