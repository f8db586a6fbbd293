"""Cells that hold other cells in order."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

from sporec._capture import will_write
from sporec._sites import current_site
from sporec.nn.cell import Cell

__all__ = ["CellList", "SequentialCell"]


class _Sequence(Cell):
    _holds_cells = True

    def _prefix(self) -> str:
        """The path that the cell holding this one has put before its parameters' names."""
        for path, parameter in self.parameters_and_names():
            return parameter.name.removesuffix(path) if parameter.name.endswith(f".{path}") else ""
        return ""

    def _guessed_prefix(self) -> str:
        """The same, as MindSpore finds it for a new cell, whose checkpoints have the outcome.

        It looks for the first cell's key in a parameter's name. If that recurs in the name, and
        the second cell does not settle it, the last place counts.
        """
        firsts = ((key, next(cell.get_parameters(), None)) for key, cell in self._cells.items())
        named = ((key, p.name.split(".")) for key, p in firsts if p is not None)
        (key, parts), (second, others) = (next(named, ("", [])) for _ in range(2))
        places = [at for at, part in enumerate(parts) if part == key]
        settled = [at for at in places if others[at : at + 1] == [second]]
        return "".join(f"{part}." for part in parts[: [0, *places, *settled[:1]][-1]])

    def _check_child(self, cell: object) -> None:
        if not isinstance(cell, Cell):
            site = current_site(type(self).__name__)
            raise TypeError(f"{site} holds only Cells, got {type(cell).__name__}")

    def _add(self, name: str, cell: Cell, prefix: str | None = None) -> None:
        self._check_child(cell)
        if self._auto_prefix:
            cell.update_parameters_name(
                f"{self._guessed_prefix() if prefix is None else prefix}{name}."
            )
        self.insert_child_to_cell(name, cell)

    def _replace_all(self, children: list[tuple[str, Cell]]) -> None:
        """Numbers anew those that have no name of their own."""
        prefix = self._prefix()
        will_write(self, "_cells")
        for name in list(self._cells):
            will_write(self, name)
            delattr(self, name)
        for number, (name, cell) in enumerate(children):
            self._add(str(number) if name.isdigit() else name, cell, prefix)

    def append(self, cell: Cell) -> None:
        self._append(cell, self._guessed_prefix())

    def _append(self, cell: Cell, prefix: str) -> None:
        # A slice keeps its cells' numbers, so the length may be taken.
        names = map(str, itertools.count(len(self)))
        self._add(next(name for name in names if name not in self._cells), cell, prefix)

    def insert(self, index: int, cell: Cell) -> None:
        if not -len(self) <= index <= len(self):
            raise IndexError(f"cannot insert at {index} among {len(self)} cells")
        self._check_child(cell)
        children = list(self._cells.items())
        children.insert(index, ("0", cell))
        self._replace_all(children)

    def set_grad(self, requires_grad: bool = True) -> Self:
        for cell in self:
            cell.set_grad(requires_grad)
        return super().set_grad(requires_grad)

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

    def __delitem__(self, index: int | slice) -> None:
        children = list(self._cells.items())
        del children[index]
        self._replace_all(children)


class SequentialCell(_Sequence):
    """Calls its cells one after another. Takes cells, a list of them, or a dict by name."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | dict) else args
        for name, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            self._add(str(name), cell, "")

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        for name, cell in list(zip(self._cells, cells, strict=True)):
            self.insert_child_to_cell(name, cell)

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
        prefix = self._guessed_prefix()
        for cell in list(cells):
            self._append(cell, prefix)
        return self

    def __iadd__(self, cells: Iterable[Cell]) -> Self:
        return self.extend(cells)
