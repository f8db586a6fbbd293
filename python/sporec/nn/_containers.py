"""Cells that hold other cells in order."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

from sporec.nn.cell import Cell

__all__ = ["CellList", "SequentialCell"]


class _Sequence(Cell):
    _holds_cells = True

    def __init__(self, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix=auto_prefix)
        self._renames = auto_prefix

    def _add(self, name: str, cell: Cell) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"{type(self).__name__} holds only Cells, got {type(cell).__name__}")
        self.insert_child_to_cell(name, cell)
        if self._renames:
            cell.update_parameters_name(f"{name}.")

    def append(self, cell: Cell) -> None:
        # A slice keeps its cells' numbers, so the length may be taken.
        names = map(str, itertools.count(len(self)))
        self._add(next(name for name in names if name not in self._cells), cell)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells.values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        # A slice shares its cells, whose parameters must keep their names.
        part = type(self)()
        for name, cell in list(self._cells.items())[index]:
            part._cells[name] = part.__dict__[name] = cell
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._add(list(self._cells)[index], cell)


class SequentialCell(_Sequence):
    """Calls its cells one after another. Takes cells, a list of them, or a dict by name."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | dict) else args
        for name, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            self._add(str(name), cell)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list whose cells' parameters belong to the cell that holds it."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def extend(self, cells: Iterable[Cell]) -> Self:
        for cell in list(cells):
            self.append(cell)
        return self

    def __iadd__(self, cells: Iterable[Cell]) -> Self:
        return self.extend(cells)
