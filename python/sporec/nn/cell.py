"""The base of every layer and network."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Self

from sporec import _declared, context
from sporec._bprop import Bprop
from sporec._capture import converted, depend_on, will_write
from sporec._jit import Graphs
from sporec._precision import FLAGS, Precision, flagged
from sporec._recomputing import HINTS, recomputed, refuse_context
from sporec._sites import current_site
from sporec._state import state
from sporec.common.dtype import Type, _from_numpy
from sporec.common.jit_config import JitConfig
from sporec.common.parameter import _UNNAMED, Parameter, ParameterTuple
from sporec.common.tensor import Tensor
from sporec.nn._hooks import CellHook, Entry, call_with_hooks
from sporec.nn._state_dict import load_state_dict, state_dict

__all__ = ["Cell"]


class Cell:
    """Subclasses set Parameters and Cells as attributes, and compute in `construct`.

    With `auto_prefix`, a child's parameters are renamed to their dotted path from this Cell.
    """

    _guards_itself = True
    _unguarded = frozenset({"_graphs", "_method_graphs"})

    _cells: dict[str, Cell]
    _params: dict[str, Parameter]
    _graphs: Graphs
    _method_graphs: dict[Graphs, Graphs] | None = None  # of the methods under `jit`
    _training: bool
    # These are replaced, never changed.
    _hooks: tuple[Entry, ...] = ()
    _declared: Mapping[str, Any] | None = None
    _recomputes = False
    _precision: Precision | None = None
    _flags: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self.__dict__.update(_cells={}, _params={}, _graphs=Graphs(), _training=False)
        self._method_graphs = {}
        self._auto_prefix = auto_prefix
        self.requires_grad = False
        if flags:
            self.add_flags(**flags)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope = state.scope
        if scope and scope.is_tracing:
            for name in ("construct", "bprop", "_hooks", "_declared", "_recomputes", "_precision"):
                depend_on(self, name)
        elif not (
            self._hooks
            or self._declared
            or self._recomputes
            or self._precision
            or hasattr(self, "bprop")
        ):
            if context.get_context("mode") == context.GRAPH_MODE:
                return self._graphs.call(self.construct, args, kwargs)
            return self.construct(*args, **kwargs)
        if self._hooks:
            return call_with_hooks(self, self._forward, args, kwargs)
        return self._forward(args, kwargs)

    def _forward(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], compiles: bool = False
    ) -> Any:
        if self._declared:
            _declared.check_call(self.construct, self._declared, args, kwargs)
        if self._precision:
            return self._precision.call(lambda *a, **k: self._run(a, k, compiles), args, kwargs)
        return self._run(args, kwargs, compiles)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], compiles: bool) -> Any:
        rule = self._own_gradient(args, kwargs) if state.scope else None
        run = self.construct
        if compiles or state.is_tracing or context.get_context("mode") == context.GRAPH_MODE:
            run, args, kwargs = self._graphs.call, (self.construct, args, kwargs), {}
        result = recomputed(run, args, kwargs) if self._recomputes else run(*args, **kwargs)
        return rule.attached(result) if rule else result

    def _own_gradient(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bprop | None:
        if not (bprop := getattr(self, "bprop", None)):
            return None
        if kwargs:
            bound = inspect.signature(self.construct).bind(*args, **kwargs)
            args = (*bound.args, *bound.kwargs.values())
        site = current_site(f"the bprop of {type(self).__name__}")
        if code := getattr(bprop, "__code__", None):
            site = site._replace(file=code.co_filename, line=code.co_firstlineno)
        return Bprop(bprop, args, site, list(self.get_parameters()), [self])

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compiles `construct` for such inputs, without running it."""
        if state.scope:
            raise RuntimeError(f"{current_site('compile')} cannot be called under grad or jit")
        if self._declared:
            _declared.check_call(self.construct, self._declared, args, kwargs)
        if variant := self._graphs._found(self.construct, args, kwargs)[1]:
            _ = variant.program  # made on first use

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """A call as in graph mode."""
        if state.is_tracing:
            return self(*args, **kwargs)
        forward = partial(self._forward, compiles=True)
        if self._hooks:
            return call_with_hooks(self, forward, args, kwargs)
        return forward(args, kwargs)

    def set_jit_config(self, jit_config: JitConfig) -> None:
        if not isinstance(jit_config, JitConfig):
            raise TypeError(f"set_jit_config needs a JitConfig, got {jit_config!r}")
        will_write(self, "jit_config_dict")
        self.jit_config_dict = jit_config.jit_config_dict

    def add_flags(self, **flags: Any) -> Self:
        """Sets each flag as an attribute, which `construct` may read."""
        settings = {**flags, "_flags": {**self._flags, **flags}}
        if FLAGS.keys() & flags:
            settings["_precision"] = flagged(flags) or flagged(settings["_flags"])
        for name, value in settings.items():
            will_write(self, name)
            setattr(self, name, value)
        return self

    def get_flags(self) -> dict[str, Any]:
        depend_on(self, "_flags")
        return dict(self._flags)

    def to_float(self, dst_type: Type) -> Self:
        """Casts the float inputs and parameters of every Cell from here down, as they are read."""
        flags = {name: dst_type == _from_numpy(dtype) for name, dtype in FLAGS.items()}
        if not any(flags.values()):
            raise ValueError(
                f"{current_site('to_float')} needs float16, bfloat16 or float32, got {dst_type}"
            )
        return self.add_flags_recursive(**flags)

    def add_flags_recursive(self, **flags: Any) -> Self:
        return self.apply(lambda cell: cell.add_flags(**flags))

    def apply(self, fn: Callable[[Cell], object]) -> Self:
        """Calls `fn` on every Cell below, children first, and then on this one."""
        for cell in self.cells():
            cell.apply(fn)
        converted(fn)(self)
        return self

    def set_inputs(self, *inputs: Any, **kwargs: Any) -> None:
        """Declares the inputs' dtypes and shapes, in which None stands for any size.

        Each shape is still compiled on its own, but brings no warning. Keywords change only the
        inputs that they name.
        """
        declared = _declared.by_name(self.construct, inputs, kwargs, "set_inputs")
        will_write(self, "_declared")
        self._declared = (
            declared if inputs or not kwargs else {**(self._declared or {}), **declared}
        )
        self._graphs.advice.expects_new_shapes = bool(self._declared)

    def get_inputs(self) -> tuple[Any, ...] | None:
        bound = inspect.signature(self.construct).bind_partial()
        bound.arguments.update(self._declared or {})
        return (*bound.args, *bound.kwargs.values()) or None

    def recompute(self, *, mode: bool = True, context_fn: None = None, **hints: bool) -> None:
        """Has the backward pass compute this Cell's intermediates again, and not keep them."""
        refuse_context(context_fn)
        for name in hints.keys() - {
            *HINTS,
            "mp_comm_recompute",
            "parallel_optimizer_comm_recompute",
        }:
            raise ValueError(f"{current_site('recompute')} has no option {name!r}")
        will_write(self, "_recomputes")
        self._recomputes = mode

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> CellHook:
        """`hook_fn(cell, args)` may return new arguments. `with_kwargs`, it has both kinds."""
        return CellHook(self, "forward_pre", hook_fn, (prepend, with_kwargs, False))

    def register_forward_hook(
        self,
        hook_fn: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> CellHook:
        """`hook_fn(cell, args, [kwargs,] result)` may return a new result."""
        return CellHook(self, "forward", hook_fn, (prepend, with_kwargs, always_call))

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> CellHook:
        """`hook_fn(cell, grad_output)` may return new gradients for the outputs."""
        return CellHook(self, "backward_pre", hook_fn)

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> CellHook:
        """`hook_fn(cell, grad_input, grad_output)` may return new gradients for the inputs."""
        return CellHook(self, "backward", hook_fn)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_cells" not in self.__dict__:
            if isinstance(value, Cell | Parameter | ParameterTuple):
                raise AttributeError(f"call super().__init__() before setting {name!r} on a Cell")
        elif name in self._params and name in vars(self) and type(value) is Tensor:
            self._params[name].set_data(value)  # as in MindSpore, it stays a Parameter
            return
        elif name != "training" and self.__dict__.get(name, self) is not value:
            self._register(name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._register(name, None)
        super().__delattr__(name)

    def _register(self, name: str, value: object) -> None:
        """Makes `value` the child or parameters under that name, in place of any others."""
        if isinstance(old := self.__dict__.get(name), ParameterTuple):
            gone = set(old).difference(v for v in vars(self).values() if isinstance(v, Parameter))
            for key in [key for key, parameter in self._params.items() if parameter in gone]:
                del self._params[key]
        if isinstance(value, Cell):
            self._cells[name] = value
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

    @property
    def training(self) -> bool:
        depend_on(self, "_training")
        return self._training

    @training.setter
    def training(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"the training mode must be a bool, got {mode!r}")
        if mode is not self.training:
            will_write(self, "_training")
            self.__dict__["_training"] = mode

    def set_train(self, mode: bool = True) -> Self:
        """Sets `training`, here and in every Cell below."""
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Sets `requires_grad`. Any Cell can be differentiated, whatever its value."""
        will_write(self, "requires_grad")
        self.requires_grad = requires_grad
        return self

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        """Adds a child, and leaves its parameters' names as they are."""
        if not child_name or "." in child_name:
            raise KeyError(f"a child's name must be non-empty and have no dot, got {child_name!r}")
        if not isinstance(child_cell, Cell):
            raise TypeError(f"a child must be a Cell, got a {type(child_cell).__name__}")
        will_write(self, "_cells")
        will_write(self, child_name)
        self._cells[child_name] = self.__dict__[child_name] = child_cell

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        if not isinstance(param, Parameter):
            raise TypeError(f"expected a Parameter, got a {type(param).__name__}")
        will_write(self, "_params")
        will_write(self, param_name)
        setattr(self, param_name, param)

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
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            depend_on(self, "_cells")
            yield name_prefix, self
            for name, cell in self._cells.items():
                yield from cell.cells_and_names(seen, _joined(name_prefix, name))

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted path. Without `expand`, only this Cell's own."""
        seen: set[Parameter] = set()
        owners = self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]
        for path, cell in owners:
            depend_on(cell, "_params")
            for name, parameter in cell._params.items():
                if parameter not in seen:
                    seen.add(parameter)
                    yield _joined(path, name), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for parameter in self.get_parameters(recurse):
            if found.setdefault(parameter.name, parameter) is not parameter:
                raise ValueError(f"two parameters have the name {parameter.name!r}")
        return found

    state_dict = state_dict
    load_state_dict = load_state_dict

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if p.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if not p.requires_grad]

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Names each parameter by `prefix` and its path from this Cell."""
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name

    def extend_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {cell!r}" for name, cell in self._cells.items())
        body = children.replace("\n", "\n  ") + "\n" if children else ""
        return f"{type(self).__name__}({self.extend_repr()}{body})"

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved, _graphs=Graphs(), _method_graphs={})
        self._graphs.advice.expects_new_shapes = bool(self._declared)


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
