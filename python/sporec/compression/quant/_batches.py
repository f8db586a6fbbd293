"""Running a network on sample batches."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from sporec import _trees
from sporec._sites import current_site
from sporec.common.tensor import Tensor
from sporec.nn import Cell, GraphCell
from sporec_dialects.tensors import FLOATS

Batches = Iterable[Any] | Tensor
"""One Tensor or array, or several batches, as from a Dataset. A tuple or dict holds columns."""


def inputs_of(
    network: Cell, batches: Batches, num_inputs: int | None, caller: str
) -> Iterator[tuple[Any, ...]]:
    """The arguments of each call: the first columns of each batch, and so not its labels."""
    site, count = current_site(caller), 0
    if not isinstance(batches, Iterable) or isinstance(batches, str | dict):
        raise TypeError(f"{site} needs batches to iterate over, got {type(batches).__name__}")
    if num_inputs is not None and (not isinstance(num_inputs, int) or num_inputs < 1):
        raise ValueError(f"{site} needs a positive int as 'num_inputs', got {num_inputs!r}")
    needed, takes_more = (num_inputs, False) if num_inputs else _arity(network)
    for count, batch in enumerate([batches] if _is_array(batches) else batches, 1):
        columns = tuple(batch.values()) if isinstance(batch, dict) else batch
        columns = tuple(columns) if isinstance(columns, tuple | list) else (columns,)
        if len(columns) < needed:
            raise TypeError(f"{site} needs {needed} inputs, but batch {count} has {len(columns)}")
        if takes_more and len(columns) > max(needed, 1):
            raise TypeError(
                f"{site} cannot tell which of {len(columns)} columns are inputs; give 'num_inputs'"
            )
        inputs = _trees.mapped(Tensor, columns[: max(needed, 1)], _is_array)
        tensors = _trees.flatten(inputs, _is_array)[0]
        if not tensors or not all(x.size for x in tensors):
            raise ValueError(
                f"{site} needs Tensors or arrays with data, but batch {count} has none"
            )
        if not all(np.isfinite(x.asnumpy()).all() for x in tensors if x._type.dtype in FLOATS):
            raise ValueError(f"{site} found NaN or an infinity in batch {count}")
        yield inputs
    if not count:
        raise ValueError(f"{site} needs at least one batch")


def _arity(network: Cell) -> tuple[int, bool]:
    """How many inputs it needs, and whether it takes more."""
    if isinstance(network, GraphCell):
        return len(network.graph.inputs), False
    parameters = inspect.signature(network.construct).parameters.values()
    positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
    needed = sum(p.default is p.empty and p.kind != p.VAR_POSITIONAL for p in positional)
    return needed, needed < len(positional)


def _is_array(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray)


@contextmanager
def hooked(hooks: dict[Any, Callable[..., Any]]) -> Iterator[None]:
    """Gives each of the Cells its forward hook for a while."""
    with ExitStack() as stack:
        for cell, hook in hooks.items():
            stack.callback(cell.register_forward_hook(hook).remove)
        yield


@contextmanager
def evaluating(network: Cell) -> Iterator[None]:
    """Afterwards each Cell has its own mode again."""
    modes, phase = [(cell, cell.training) for _, cell in network.cells_and_names()], network.phase
    network.set_train(False)
    try:
        yield
    finally:
        for cell, mode in modes:
            cell.training = mode
        network.phase = phase
