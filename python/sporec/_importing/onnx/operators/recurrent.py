"""Recurrent layers. Their gates come in another order than those of our own."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._importing.onnx.rules import choice, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._recurrent import Recurrence, Weights, frames_within, one_direction
from sporec.ops._scan import Tensors

_ACTIVATIONS = {"sigmoid": F.sigmoid, "tanh": F.tanh, "relu": F.relu, "softsign": F.softsign}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}

Activation = Callable[[Tensor], Tensor]
Step = Callable[[int, Weights, Sequence[Activation]], tuple[Recurrence, Weights]]
"""Makes the recurrence of the direction with that number."""


def _activation(name: str, clip: float | None) -> Activation:
    choice(name.lower(), "the activation", _ACTIVATIONS)
    function = _ACTIVATIONS[name.lower()]
    return function if clip is None else lambda x: function(F.clamp(x, -clip, clip))


def _layer(
    step: Step,
    usual: Sequence[str],
    inputs: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None],
    initial: Sequence[Tensor | None],
    *,
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    choice(direction, "direction", _BACKWARD)
    x, w, r, b, lengths = inputs
    if hidden_size not in (None, r.shape[2]):
        raise ValueError(f"its weights {r._type} are not of the hidden size {hidden_size}")

    def turned(each: Tensor) -> Tensor:
        return F.swapaxes(each, 0, 1) if layout else each

    x, count = turned(x), len(usual)
    zeros = F.zeros((len(w), x.shape[1], r.shape[2]), x.dtype)
    states = [zeros if each is None else turned(each) for each in initial]
    live = [] if lengths is None else [F.expand_dims(frames_within(lengths, x), 2)]
    # As in ONNX Runtime, the third, which is that of an LSTM's cell, is not clipped.
    names = enumerate(activations or [*usual, *usual])
    functions = [_activation(name, clip if at % count < 2 else None) for at, name in names]
    ends, outputs = [], []
    for at, is_backward in enumerate(_BACKWARD[direction]):
        weights = Weights(w[at], r[at], *(() if b is None else F.chunk(b[at], 2)))
        kind, weights = step(at, weights, functions[at * count : (at + 1) * count])
        end, (y,) = one_direction(kind, x, [h[at] for h in states], weights, live, is_backward)
        ends.append([F.where(live[0][0], h, 0) for h in end] if live else end)  # zeros if empty
        outputs.append(y)
    y = F.stack([*map(turned, outputs)], 2 if layout else 1)
    return y, *(turned(F.stack(each)) for each in zip(*ends, strict=True))


@rule("RNN", passes_to=_layer)
def _rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    **settings: Any,
) -> tuple[Tensor, ...]:
    def step(at: int, weights: Weights, f: Sequence[Activation]) -> tuple[Recurrence, Weights]:
        return Recurrence(1, 1, lambda new, old, h: [f[0](new + old)]), weights

    return _layer(step, ["tanh"], (x, w, r, b, lengths), [h], **settings)


@rule("GRU", passes_to=_layer)
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **settings: Any,
) -> tuple[Tensor, ...]:
    def step(at: int, weights: Weights, f: Sequence[Activation]) -> tuple[Recurrence, Weights]:
        gates, bias = 2 * r.shape[2], weights.hidden_bias
        last = weights.hidden[gates:], None if bias is None else bias[gates:]

        def update(new: Tensor, old: Tensor, h: Tensor) -> Tensors:
            keep, reset = F.chunk(f[0](new[:, :gates] + old[:, :gates]), 2, 1)
            memory = reset * old[:, gates:] if linear_before_reset else F.dense(reset * h, *last)
            candidate = f[1](new[:, gates:] + memory)
            return [candidate + keep * (h - candidate)]

        if not linear_before_reset:
            first = None if bias is None else bias[:gates]
            weights = weights._replace(hidden=weights.hidden[:gates], hidden_bias=first)
        return Recurrence(3, 1, update), weights

    return _layer(step, ["sigmoid", "tanh"], (x, w, r, b, lengths), [h], **settings)


@rule("LSTM", passes_to=_layer)
def _lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **settings: Any,
) -> tuple[Tensor, ...]:
    def step(at: int, weights: Weights, f: Sequence[Activation]) -> tuple[Recurrence, Weights]:
        def gate(number: int, total: Tensor, c: Tensor) -> Tensor:
            return f[0](
                total if peepholes is None else total + F.chunk(peepholes[at], 3)[number] * c
            )

        def update(new: Tensor, old: Tensor, h: Tensor, c: Tensor) -> Tensors:
            admit, emit, keep, candidate = F.chunk(new + old, 4, -1)
            admit = gate(0, admit, c)
            c = (1 - admit if input_forget else gate(2, keep, c)) * c + admit * f[1](candidate)
            return gate(1, emit, c) * f[2](c), c

        return Recurrence(4, 2, update), weights

    return _layer(step, ["sigmoid", "tanh", "tanh"], (x, w, r, b, lengths), [h, c], **settings)
