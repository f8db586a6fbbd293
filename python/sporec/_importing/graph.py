"""What a model's file becomes, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sporec._state import state
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array, DType

Parameters = Mapping[str, Parameter]
Layers = Mapping[str, Callable[..., Any]]
"""Cells and primitives, by names that can be attributes."""


class Input(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int | str, ...] | None  # a str stands for any size, and None for any rank

    def fits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(isinstance(a, str) or a == b for a, b in pairs)

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(str(x) or "?" for x in self.shape)
        return f"{self.dtype.name}[{sizes}]"


class Weight(NamedTuple):
    array: Array
    is_trainable: bool


class Graph(ABC):
    """A model that `load` has read, for `nn.GraphCell`. Several Cells may share it."""

    path: Path
    inputs: Sequence[Input]
    outputs: Sequence[str]
    weights: Mapping[str, Weight]
    is_quantized = False  # it rounds to int8 grids, and so can be compiled to integers

    def flattened(self, given: Sequence[Any]) -> Sequence[Any]:
        """A call's arguments, with one for each of `inputs` if they are right."""
        return given

    def layers(self, parameters: Parameters) -> Layers:
        """Its ops that quantization knows as layers, which may then be converted or replaced."""
        return {}

    @abstractmethod
    def run(self, inputs: Sequence[Tensor], parameters: Parameters, layers: Layers) -> Any:
        """Gives a Tensor, or a tuple if there are several outputs."""

    def __deepcopy__(self, memo: object) -> "Graph":
        return self


@contextmanager
def at_node(path: Path, number: int, about: str) -> Iterator[None]:
    """Within, ops and their errors have the file as their source, and the node as their line."""
    outer, state.origin = state.origin, (str(path), number)
    try:
        yield
    except Exception as error:
        error.add_note(f"in {about} of {path}")
        raise
    finally:
        state.origin = outer


def refuse_operators(names: Iterable[str]) -> None:
    if lacking := sorted({name[:300] for name in names}):
        raise ValueError(f"sporec does not support these operators: {', '.join(lacking)}")
