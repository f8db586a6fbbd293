"""A Cell that holds other cells by name."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from sporec._capture import depend_on, will_write
from sporec.nn.cell import Cell

__all__ = ["CellDict"]


class CellDict(Cell):
    """A dict whose cells' parameters belong to the cell that holds it."""

    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix=auto_prefix)
        self.update(cells)

    def _held(self) -> dict[str, Cell]:
        depend_on(self, "_cells")
        return self._cells

    def __getitem__(self, key: str) -> Cell:
        return self._held()[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        if not isinstance(key, str):
            raise TypeError(f"CellDict needs strings as keys, got {key!r}")
        if hasattr(self, key) and key not in self._cells:
            raise KeyError(f"the key {key!r} would hide an attribute of CellDict")
        self.insert_child_to_cell(key, cell)
        if self._auto_prefix:
            cell.update_parameters_name(f"{key}.")

    def __delitem__(self, key: str) -> None:
        will_write(self, "_cells")
        will_write(self, key)
        del self._cells[key], self.__dict__[key]

    def __len__(self) -> int:
        return len(self._held())

    def __iter__(self) -> Iterator[str]:
        return iter(self._held())

    def __contains__(self, key: object) -> bool:
        return key in self._held()

    def keys(self) -> KeysView[str]:
        return self._held().keys()

    def values(self) -> ValuesView[Cell]:
        return self._held().values()

    def items(self) -> ItemsView[str, Cell]:
        return self._held().items()

    def update(self, cells: "Mapping[str, Cell] | CellDict | Iterable[tuple[str, Cell]]") -> None:
        pairs = cells.items() if isinstance(cells, Mapping | CellDict) else cells
        for key, cell in list(pairs):
            self[key] = cell

    def pop(self, key: str) -> Cell:
        cell = self[key]
        del self[key]
        return cell

    def clear(self) -> None:
        for key in list(self):
            del self[key]
