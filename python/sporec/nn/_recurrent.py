"""Recurrent layers, and the cells that take one of their steps."""

import math
from typing import Any, Literal

from sporec._capture import converted
from sporec._sites import current_site
from sporec._tape import public
from sporec.common.dtype import Type, float32
from sporec.common.initializer import Uniform, initializer
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of, within
from sporec.ops._primitive import Primitive
from sporec.ops._recurrent import RECURRENCES, Weights, recur, weight_shapes
from sporec.ops._regions import merged, moved
from sporec.ops._scan import Tensors
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import Ints

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell", "TimeDistributed"]

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_State = Tensor | Tensors
_Nonlinearity = Literal["tanh", "relu"]


class _Recurrent(Cell):
    _kind: str
    hidden_size: int

    def _parameter(self, name: str, shape: Ints, dtype: Type) -> Parameter:
        init = Uniform(1 / math.sqrt(self.hidden_size))
        return Parameter(initializer(init, shape, dtype), name=name)

    def _states(self, hx: _State) -> Tensors:
        """An LSTM's state is a pair, and the others' one tensor."""
        if isinstance(hx, Tensor) == (self._kind == "lstm"):
            wanted = "a tuple (h, c)" if self._kind == "lstm" else "a Tensor"
            raise DTypeError(f"needs {wanted} for 'hx', got {type(hx).__name__}")
        return [hx] if isinstance(hx, Tensor) else hx

    def _packed(self, states: Tensors) -> _State:
        return tuple(states) if self._kind == "lstm" else states[0]


class _Step(_Recurrent):
    @public("a recurrent cell")
    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Type = float32
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.has_bias = input_size, hidden_size, has_bias
        shapes = weight_shapes(RECURRENCES[self._kind].gates, input_size, hidden_size, 1, 1)
        for name, (shape,) in zip(_NAMES, shapes, strict=True):
            is_used = has_bias or name.startswith("weight")
            setattr(self, name, self._parameter(name, shape, dtype) if is_used else None)

    @replayed
    @public("a recurrent cell")
    def construct(self, x: Tensor, hx: _State) -> Any:
        if x.ndim != 2:
            raise ShapeError(f"needs an input of shape [batch, features], got {x._type}")
        kind, states = RECURRENCES[self._kind], self._states(hx)
        weights = Weights._make(getattr(self, name) for name in _NAMES).like(x)
        kind.check(x, states, weights, x.shape[:1])
        projected = F.dense(x, weights.input, weights.input_bias)
        return self._packed(kind.step(projected, states, weights))


class RNNCell(_Step):
    @public("RNNCell")
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: _Nonlinearity = "tanh",
        dtype: Type = float32,
    ) -> None:
        self._kind = self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, has_bias, dtype)


class GRUCell(_Step):
    _kind = "gru"


class LSTMCell(_Step):
    _kind = "lstm"


class _Layers(_Recurrent):
    """Gives the last layer's outputs at all times, and the final state of each layer."""

    @public("a recurrent layer")
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Type = float32,
    ) -> None:
        super().__init__()
        within("[0, 1]", dropout=dropout)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.has_bias, self.batch_first = has_bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        sides = ["", "_reverse"][: 1 + bidirectional]
        gates = RECURRENCES[self._kind].gates
        shapes = weight_shapes(gates, input_size, hidden_size, num_layers, len(sides))
        suffixes = [f"_l{layer}{side}" for layer in range(num_layers) for side in sides]
        self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list = (
            ParameterTuple(
                self._parameter(name + suffix, shape, dtype)
                for suffix, shape in zip(suffixes, field, strict=True)
                if has_bias or name.startswith("weight")
            )
            for name, field in zip(_NAMES, shapes, strict=True)
        )

    def __getattr__(self, name: str) -> Any:
        """Each weight in the lists also goes by its own name."""
        if name in vars(self).get("_params", ()):
            return self._params[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @replayed
    @public("a recurrent layer")
    def construct(
        self, x: Tensor, hx: _State | None = None, seq_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        if x.ndim != 3:
            raise ShapeError(f"needs an input with three axes, got {x._type}")
        x = x.swapaxes(0, 1) if self.batch_first else x
        fields = filter(None, [self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list])
        kind, weights = RECURRENCES[self._kind], list(map(Weights, *fields))
        shape = (len(weights), x.shape[1], self.hidden_size)
        states = [F.zeros(shape, x.dtype)] * kind.states if hx is None else self._states(hx)
        drop = self.dropout if self.training else 0
        y, states = recur(kind, x, states, weights, 1 + self.bidirectional, drop, seq_length)
        return y.swapaxes(0, 1) if self.batch_first else y, self._packed(states)


class RNN(_Layers):
    @public("RNN")
    def __init__(self, *args: Any, nonlinearity: _Nonlinearity = "tanh", **kwargs: Any) -> None:
        self._kind = nonlinearity
        super().__init__(*args, **kwargs)


class GRU(_Layers):
    _kind = "gru"


class LSTM(_Layers):
    _kind = "lstm"


class TimeDistributed(Cell):
    """Applies a layer to each step, or to all at once with time merged into another axis."""

    @public("TimeDistributed")
    def __init__(self, layer: Any, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        if not isinstance(layer, Cell | Primitive):
            raise DTypeError(f"needs a Cell or a Primitive, got {type(layer).__name__}")
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Tensor:
        layer, time = converted(self.layer), axis_of(self.time_axis, inputs.ndim)
        if self.reshape_with_axis is None:
            # The layer may be the user's and may keep statistics, so each step calls it.
            return F.stack([layer(frame) for frame in F.unstack(inputs, time)], time)
        other = axis_of(self.reshape_with_axis, inputs.ndim)
        if other == time:
            raise ShapeError(
                f"{current_site('TimeDistributed')} cannot merge axis {time} with itself"
            )
        at = other - (time < other)
        x = moved(inputs, time, at + 1)
        y = layer(merged(x, at, 2))
        return moved(
            y.reshape(*y.shape[:at], *x.shape[at : at + 2], *y.shape[at + 1 :]), at + 1, time
        )
