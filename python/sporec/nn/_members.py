"""What a Cell holds: its children, parameters and buffers, and their names."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, cast

from sporec._capture import depend_on, will_write
from sporec._state import state
from sporec.common.parameter import _UNNAMED, Parameter, ParameterTuple
from sporec.common.tensor import Tensor

if TYPE_CHECKING:
    from sporec.nn.cell import Cell


class Members:
    """Only `Cell` derives from it."""

    _cells: dict[str, Cell]
    _params: dict[str, Parameter]
    _buffers: Mapping[str, bool] = MappingProxyType({})  # whether each is persistent
    param_prefix = ""

    def __init__(self, auto_prefix: bool) -> None:
        self.__dict__.update(_cells={}, _params={})
        self._auto_prefix = auto_prefix

    def __setattr__(self, name: str, value: Any) -> None:
        if "_cells" not in self.__dict__:
            if isinstance(value, Members | Parameter | ParameterTuple):
                raise AttributeError(f"call super().__init__() before setting {name!r} on a Cell")
        elif name in self._params and name in vars(self) and _is_data(value, vars(self)[name]):
            self._params[name].set_data(value)  # as in MindSpore, it stays a Parameter
            return
        elif name != "training" and self.__dict__.get(name, self) is not value:
            self.__register(name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self.__register(name, None)
        if name in self._buffers:
            self._buffers = {key: kept for key, kept in self._buffers.items() if key != name}
        super().__delattr__(name)

    def __register(self, name: str, value: object) -> None:
        """Makes `value` the child or parameters under that name, in place of any others."""
        if isinstance(old := self.__dict__.get(name), ParameterTuple):
            others = [held for key, held in vars(self).items() if key != name]
            gone = set(old).difference(
                (held for held in others if isinstance(held, Parameter)),
                *(held for held in others if isinstance(held, ParameterTuple)),
            )
            for key in [key for key, parameter in self._params.items() if parameter in gone]:
                del self._params[key]
        if isinstance(value, Members):
            self._cells[name] = cast("Cell", value)
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
        else:
            self._cells.pop(name, None)
        if isinstance(value, Parameter):
            self._params[name] = value
            if value.name == _UNNAMED:
                value.name = name
        else:
            self._params.pop(name, None)
        if isinstance(value, ParameterTuple):
            for parameter in value:
                self._register_member(parameter)

    def _register_member(self, parameter: Parameter) -> None:
        if parameter.name == _UNNAMED:
            parameter.name = f"{_UNNAMED}${len(self._params)}"
        key = parameter.name
        while self._params.setdefault(key, parameter) is not parameter:
            key += "$"  # two networks' parameters may share a name

    def _check_member(self, name: str, value: object, kind: type, own: Mapping[str, Any]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a str, got {name!r}")
        if not name or (name not in own and hasattr(self, name)):
            raise KeyError(f"the name {name!r} is empty, or an attribute has it")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} cannot be set to a {type(value).__name__}")
        will_write(self, name)

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        """Adds a child, and leaves its parameters' names as they are."""
        self._check_member(_undotted(child_name), child_cell, Members, self._cells)
        will_write(self, "_cells")
        self.__dict__[child_name] = child_cell
        if child_cell is None:
            self._cells.pop(child_name, None)
        else:
            self._cells[child_name] = child_cell

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        name = _undotted(param_name) if check_name_contain_dot else param_name
        self._check_member(name, param, Parameter, self._params)
        will_write(self, "_params")
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Sets an attribute that `buffers` lists."""
        self._check_member(_undotted(name), tensor, Tensor, self._buffers)
        will_write(self, "_buffers")
        self.__dict__.update({name: tensor, "_buffers": {**self._buffers, name: persistent}})

    def get_sub_cell(self, target: str) -> Cell:
        """The Cell at a dotted path."""
        cell: Any = self
        for name in target.split(".") if target else ():
            depend_on(cell, name)
            if not isinstance(cell := getattr(cell, name), Members):
                raise AttributeError(f"{name!r}, in the path {target!r}, is not a Cell")
        return cast("Cell", cell)

    def get_buffer(self, target: str) -> Tensor:
        buffers = dict(self.named_buffers(remove_duplicate=False))
        if target not in buffers:
            raise AttributeError(f"{type(self).__name__} has no buffer {target!r}")
        return buffers[target]

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        seen: set[Tensor] = set()
        for path, cell in self.__owners(prefix, recurse):
            depend_on(cell, "_buffers")
            for name in cell._buffers:
                depend_on(cell, name)
                buffer = getattr(cell, name)
                if buffer is not None and not (remove_duplicate and buffer in seen):
                    seen.add(buffer)
                    yield _joined(path, name), buffer

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def __owners(self, prefix: str, recurse: bool) -> Iterable[tuple[str, Members]]:
        return self.cells_and_names(name_prefix=prefix) if recurse else [(prefix, self)]

    def name_cells(self) -> dict[str, Cell]:
        """The children by name, each once."""
        depend_on(self, "_cells")
        names: dict[Cell, str] = {}
        for name, cell in self._cells.items():
            names.setdefault(cell, name)
        return {name: cell for cell, name in names.items()}

    def cells(self) -> list[Cell]:
        return list(self.name_cells().values())

    def cells_and_names(
        self, cells: set[Cell] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, Cell]]:
        """This Cell and all below it, each once with its dotted path, leaving out `cells`."""
        seen, own = set() if cells is None else cells, cast("Cell", self)
        if own not in seen:
            seen.add(own)
            depend_on(self, "_cells")
            yield name_prefix, own
            for name, cell in self._cells.items():
                yield from cell.cells_and_names(seen, _joined(name_prefix, name))

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted path. Without `expand`, only this Cell's own."""
        seen: set[Parameter] = set()
        for path, cell in self.__owners(name_prefix, expand):
            depend_on(cell, "_params")
            for name, parameter in cell._params.items():
                if parameter not in seen:
                    seen.add(parameter)
                    yield _joined(path, name), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        found: dict[str, Parameter] = OrderedDict()
        for parameter in self.get_parameters(recurse):
            if found.setdefault(parameter.name, parameter) is not parameter:
                raise ValueError(f"two parameters have the name {parameter.name!r}")
        return found

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if p.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if not p.requires_grad]

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Names each parameter by `prefix` and its path from this Cell."""
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name

    def update_cell_prefix(self) -> None:
        """Sets the `param_prefix` of each Cell to its path from this one."""
        for path, cell in self.cells_and_names():
            cell.param_prefix = path

    def check_names(self) -> None:
        self.parameters_dict()

    def check_names_and_refresh_name(self) -> None:
        """Names the parameters by their paths, if two have one name."""
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Maps each parameter to itself, since its data exists from the start."""
        return {parameter: parameter for parameter in self.get_parameters()}


def _undotted(name: str) -> str:
    if isinstance(name, str) and "." in name:
        raise KeyError(f"a name within a Cell must have no dot, got {name!r}")
    return name


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _is_data(value: object, held: Parameter) -> bool:
    """Outside a graph, another Parameter takes the place of the one that is held."""
    if isinstance(value, Parameter):
        return state.is_in_graph and value is not held and value.shape == held.shape
    return isinstance(value, Tensor | int | float)
