"""The simulator's memory: one flat, poisoned array for the device, and another for the host."""

import numpy as np

from sporec_runtime._arrays import dtype_named
from sporec_runtime.ascend.hardware import BLOCK
from sporec_runtime.ascend.model import HOST_BASE, Model, Task, TaskListError
from sporec_runtime.plan import TensorSpec

POISON = 0xFF  # NaN in each float type
_NOBODY = -1


class Memory:
    """It notes which tensor was last written to each block, and refuses a read of any other."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lent: dict[int, np.ndarray] = {}
        own = [x for x in model.tensors if x.is_on_host and not x.is_lent]
        host_size = max((x.end - HOST_BASE for x in own), default=0)
        sizes = model.weight_size + model.memory_size, host_size
        self._bytes = [np.full(size, POISON, np.uint8) for size in sizes]
        self._owners = [np.full(size // BLOCK, _NOBODY, np.int32) for size in sizes]

    def give(self, number: int, data: np.ndarray) -> None:
        tensor, data = self._model.tensors[number], data.reshape(-1).view(np.uint8)
        if tensor.is_lent:
            self._lent[number] = data
        else:
            self.bytes_of(number)[...] = data
            self.note_written(number)

    def _place(self, number: int) -> tuple[bool, int, int]:
        x = self._model.tensors[number]
        base = HOST_BASE * x.is_on_host
        return x.is_on_host, x.address - base, x.end - base

    def span(self, first: int, last: int) -> np.ndarray:
        """The bytes from one tensor to the end of another's padding."""
        side, start, _ = self._place(first)
        return self._bytes[side][start : self._place(last)[2]]

    def bytes_of(self, number: int) -> np.ndarray:
        if number in self._lent:
            return self._lent[number]
        return self.span(number, number)[: self._model.tensors[number].size]

    def array(self, number: int, spec: TensorSpec | None = None) -> np.ndarray:
        shape, dtype = spec or self._model.tensors[number].spec
        return self.bytes_of(number).view(dtype_named(dtype)).reshape(shape)

    def _blocks(self, number: int) -> np.ndarray:
        side, start, end = self._place(number)
        return self._owners[side][start // BLOCK : end // BLOCK]

    def note_written(self, number: int) -> None:
        if number not in self._lent:
            self._blocks(number)[...] = number

    def check_read(self, number: int, reader: Task | str) -> None:
        owners = self._blocks(number)
        if number not in self._lent and (others := owners[owners != number]).size:
            other = int(others[0])
            found = "poison" if other == _NOBODY else self._model.describe(other)
            raise TaskListError(f"{reader} reads {self._model.describe(number)}, and finds {found}")
