"""Sequences, which are Python lists, and optional values, which may be None."""

from typing import Any

from sporec._importing.onnx.constants import constant
from sporec._importing.onnx.operators import shapes
from sporec._importing.onnx.rules import Int, Known, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec_dialects.tensors import I64

rule("SequenceConstruct")(lambda *inputs: [*inputs])
rule("SequenceEmpty")(lambda *, dtype=None: [])
rule("SequenceLength")(lambda sequence: constant(len(sequence), I64))
rule("Optional")(lambda x=None, *, type=None: x)
rule("OptionalHasElement")(lambda x=None: constant(x is not None))
rule("OptionalGetElement")(lambda x: x)


@rule("SequenceAt")
def _at(sequence: list[Tensor], position: Int) -> Tensor:
    return sequence[position]


@rule("SequenceInsert")
def _insert(sequence: list[Tensor], x: Tensor, position: Int | None = None) -> list[Tensor]:
    at = len(sequence) if position is None else position
    if abs(at) > len(sequence):
        raise IndexError(f"a sequence of {len(sequence)} has no position {at}")
    return [*sequence[:at], x, *sequence[at:]]


@rule("SequenceErase")
def _erase(sequence: list[Tensor], position: Int = -1) -> list[Tensor]:
    sequence = [*sequence]
    del sequence[position]
    return sequence


@rule("SplitToSequence")
def _split(x: Tensor, split: Known | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Any]:
    if split is not None and split.ndim:
        return [*shapes.split(x, tuple(split.tolist()), axis=axis, outputs=split.size)]
    if not x.shape[axis]:
        return []
    if split is None:
        return [*(F.split(x, 1, axis) if keepdims else F.unstack(x, axis))]
    return [*F.split(x, split.item(), axis)]


@rule("ConcatFromSequence")
def _concat(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return (F.stack if new_axis else F.concat)(sequence, axis)
