"""What the transforms offer to the ops' rules, so that a rule can transform the bodies it holds."""

from collections.abc import Collection, Sequence
from typing import Protocol

from sporec_dialects.graph import Function, Node, Value

Sources = Sequence[Collection[int]]
"""For each result, the positions of the operands (or a body's arguments) that it depends on."""
Changes = Sequence[Value | None]
"""Tangents or cotangents. None is a zero that was never built, and so makes no NaN."""


class Derivatives(Protocol):
    def sources(self, node: Node) -> Sources:
        """Counts only what has a derivative."""

    def tangents(
        self, outputs: Sequence[Value], variables: Sequence[Value], seeds: Sequence[Value]
    ) -> list[Value]:
        """The outputs' tangents, given the variables'."""

    def cotangents(
        self, outputs: Sequence[Value], seeds: Sequence[Value], variables: Sequence[Value]
    ) -> list[Value]:
        """The variables' cotangents, given the outputs'."""

    def supersede(self, node: Node, results: Sequence[Value]) -> None:
        """Notes that an op which gives the node's tangents gives its results too."""

    def without_superseded(self, function: Function) -> Function:
        """The function, running the ops so noted in place of the nodes."""

    def transposed(self, node: Node, position: int, cotangent: Value) -> Value | None:
        """The transpose of the op's `jvp` for one operand."""


class Batching(Protocol):
    @property
    def size(self) -> int: ...

    def body(self, body: Function, takes: Sequence[bool], gives: Sequence[bool]) -> Function:
        """The body with a leading axis of examples on the marked arguments and results."""
