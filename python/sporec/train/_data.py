"""Feeding a dataset's batches to a network."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from sporec._public import public
from sporec.common.api import jit
from sporec.common.dtype import Type, pytype_to_dtype
from sporec.common.jit_config import JitConfig
from sporec.nn.cell import Cell
from sporec.ops._arguments import positive
from sporec.train._sinking import Sink, sinks_graphs

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]


class DatasetHelper:
    """Iterates over one epoch or, in sink mode, over the next `sink_size` batches."""

    @public("DatasetHelper")
    def __init__(
        self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        self._dataset, self._sinks = dataset, dataset_sink_mode
        self._sink_size = sink_size_of(dataset, sink_size)
        self._batches = (
            _endless(dataset)
            if self._sinks
            else dataset.create_tuple_iterator(num_epochs=epoch_num)
        )

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self._batches, self._sink_size if self._sinks else None)

    def sink_size(self) -> int:
        return self._sink_size

    def types_shapes(self) -> tuple[list[Type], list[list[int]]]:
        return [*map(pytype_to_dtype, self._dataset.output_types())], self._dataset.output_shapes()


def sink_size_of(dataset: Any, sink_size: int) -> int:
    return dataset.get_dataset_size() if sink_size == -1 else positive(sink_size, "sink_size")


def _endless(dataset: Any) -> Iterator[Any]:
    epochs = dataset.create_tuple_iterator(num_epochs=-1)
    while (first := next(batches := iter(epochs), None)) is not None:
        yield first
        yield from batches
    raise ValueError("the dataset has no batch")


def connect_network_with_dataset(network: Cell, dataset_helper: DatasetHelper) -> Cell:
    """The network itself, as the helper gives it the batches as arguments."""
    if not dataset_helper._sinks:
        raise RuntimeError("connect_network_with_dataset needs a DatasetHelper in sink mode")
    return network


@public("data_sink")
def data_sink(
    fn: Callable[..., Any],
    dataset: Any,
    sink_size: int = 1,
    jit_config: JitConfig | None = None,
    input_signature: Any = None,
) -> Callable[[], Any]:
    """A function that runs `fn` on the next `sink_size` batches, and returns the last result."""
    helper = DatasetHelper(dataset, sink_size=positive(sink_size, "sink_size"))
    if jit_config or input_signature is not None:
        fn = jit(fn, input_signature=input_signature, jit_config=jit_config)

    sink, is_graph = Sink(fn), isinstance(fn, Cell) or hasattr(fn, "_is_compiled")

    def run() -> Any:
        if is_graph and sinks_graphs():
            return sink.run(helper)
        for batch in helper:
            result = fn(*batch)
        return result

    return run
