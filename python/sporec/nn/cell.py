"""The base of every layer and network."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import MappingProxyType
from typing import Any, Self

from sporec import _declared, context
from sporec._bprop import Bprop
from sporec._capture import converted, depend_on, will_write
from sporec._jit import Graphs
from sporec._parallel import context as parallel
from sporec._parallel.replicas import broadcast_once
from sporec._precision import FLAGS, Precision, cast_floats, flagged
from sporec._recomputing import HINTS, recomputed, refuse_context
from sporec._repeating import note_eager_call, noting_traced_call
from sporec._sites import current_site
from sporec._state import state
from sporec.common.dtype import Type, _from_numpy, _to_numpy
from sporec.common.jit_config import JitConfig
from sporec.nn._hooks import CellHook, Entry, call_with_hooks
from sporec.nn._members import Members
from sporec.nn._sharding import Part, Plan, with_strategies
from sporec.nn._state_dict import load_state_dict, state_dict
from sporec.ops._arguments import non_negative

__all__ = ["Cell", "no_init_parameters"]


class Cell(Members):
    """Subclasses set Parameters and Cells as attributes, and compute in `construct`.

    With `auto_prefix`, a child's parameters are renamed to their dotted path from this Cell.
    """

    _guards_itself = True
    _unguarded = frozenset({"_cell_graphs", "_method_graphs"})

    # `_cell` keeps these apart from a subclass's own `_hooks`, `_training` and so on.
    _cell_graphs: Graphs
    _method_graphs: dict[Graphs, Graphs] | None = None  # of the methods under `jit`
    _cell_training: bool
    # These are replaced, never changed.
    _cell_hooks: tuple[Entry, ...] = ()
    _declared: Mapping[str, Any] | None = None
    _recomputes = False
    _cell_precision: Precision | None = None
    _cell_flags: Mapping[str, Any] = MappingProxyType({})
    jit_config_dict: Mapping[str, Any] = MappingProxyType({})
    _shard_plan: Plan | None = None
    _shard_parts: tuple[Part, ...] = ()

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        super().__init__(auto_prefix)
        self._cell_graphs, self._method_graphs, self._cell_training = Graphs(), {}, False
        self.requires_grad, self.phase = False, "train"
        if flags:
            self.add_flags(**flags)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise AttributeError(f"{type(self).__name__} must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope = state.scope
        if scope and scope.is_tracing:
            for name in (
                "construct",
                "bprop",
                "_cell_hooks",
                "_declared",
                "_recomputes",
                "_cell_precision",
                "_shard_plan",
            ):
                depend_on(self, name)
            with noting_traced_call(self, (args, kwargs)):
                return self.__hooked(self.__forward, args, kwargs)
        is_compiled = context.get_context("mode") == context.GRAPH_MODE
        if parallel.job and (
            is_compiled or self._shard_plan or next(iter(self.get_parameters()), None) is not None
        ):
            return self.__shared(args, kwargs)
        if parallel.broadcasts_parameters and not scope:
            broadcast_once(self.get_parameters())
        if self.requires_grad and self._cell_training and not (scope or is_compiled):
            note_eager_call(self, (args, kwargs))
        is_steered = self._cell_hooks or self._declared or self._recomputes or self._cell_precision
        if is_steered or hasattr(self, "bprop"):
            return self.__hooked(self.__forward, args, kwargs)
        if is_compiled:
            return self._cell_graphs.call(self.construct, args, kwargs)
        return self.construct(*args, **kwargs)

    def __shared(self, args: Any, kwargs: Any) -> Any:
        """One graph, with the hooks and the strategy, since eager ops would see only slices."""
        return self._cell_graphs.call(self._partitioned_call, args, kwargs)

    def _partitioned_call(self, /, *args: Any, **kwargs: Any) -> Any:
        return Cell.__call__(self, *args, **kwargs)

    def __hooked(self, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self._cell_hooks:
            return call_with_hooks(self, forward, args, kwargs)
        return forward(args, kwargs)

    # Programs define a `_forward` or a `_run` of their own.
    def __forward(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], compiles: bool = False
    ) -> Any:
        if self._declared:
            _declared.check_call(self.construct, self._declared, args, kwargs)
        if self._cell_precision:
            return self._cell_precision.call(
                lambda *a, **k: self.__run(a, k, compiles), args, kwargs
            )
        return self.__run(args, kwargs, compiles)

    def __run(self, args: tuple[Any, ...], kwargs: dict[str, Any], compiles: bool) -> Any:
        rule = self._own_gradient(args, kwargs) if state.scope else None
        run = self.construct
        if compiles or state.is_tracing or context.get_context("mode") == context.GRAPH_MODE:
            run, args, kwargs = self._cell_graphs.call, (self.construct, args, kwargs), {}
        if state.partitioning and (self._shard_plan or self._shard_parts):
            run, args, kwargs = with_strategies(self, converted(self.construct)), *args[1:]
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
        """Compiles `construct` for such inputs, without running it.

        Inputs with None in their shapes leave that to the first call with each real shape.
        """
        if state.scope:
            raise RuntimeError(f"{current_site('compile')} cannot be called under grad or jit")
        if self._declared:
            _declared.check_call(self.construct, self._declared, args, kwargs)
        if _declared.has_open((args, kwargs)):
            self._cell_graphs.advice.expects_new_shapes = True
        elif variant := self._cell_graphs._found(
            self._partitioned_call if parallel.job else self.construct, args, kwargs
        )[1]:
            _ = variant.program  # made on first use

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """A call as in graph mode."""
        if state.is_tracing:
            return self(*args, **kwargs)
        if parallel.job:
            return self.__shared(args, kwargs)
        return self.__hooked(partial(self.__forward, compiles=True), args, kwargs)

    def set_jit_config(self, jit_config: JitConfig) -> None:
        if not isinstance(jit_config, JitConfig):
            raise TypeError(f"set_jit_config needs a JitConfig, got {jit_config!r}")
        will_write(self, "jit_config_dict")
        self.jit_config_dict = jit_config.jit_config_dict

    def add_flags(self, **flags: Any) -> Self:
        """Sets each flag as an attribute, which `construct` may read."""
        settings = {**flags, "_cell_flags": {**self._cell_flags, **flags}}
        if FLAGS.keys() & flags:
            settings["_cell_precision"] = flagged(flags) or flagged(settings["_cell_flags"])
        for name, value in settings.items():
            will_write(self, name)
            setattr(self, name, value)
        return self

    def get_flags(self) -> dict[str, Any]:
        depend_on(self, "_cell_flags")
        return dict(self._cell_flags)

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

    def cast_inputs(self, inputs: Any, dst_type: Type) -> Any:
        return cast_floats(tuple(inputs), _to_numpy(dst_type))

    def shard(
        self,
        in_strategy: Any,
        out_strategy: Any = None,
        parameter_plan: Mapping[Any, Any] | None = None,
        device: str = "CPU",
        level: int = 0,
    ) -> Self:
        """Layouts for its inputs, outputs and parameters, which the ops within follow."""
        will_write(self, "_shard_plan")
        self._shard_plan = Plan(in_strategy, out_strategy, parameter_plan)
        return self

    @property
    def parameter_layout_dict(self) -> dict[str, tuple[Any, ...]]:
        """Once compiled: each parameter's device matrix, tensor map and slice shape."""
        placed = {p.name: p._placement for p in self.get_parameters() if p._placement}
        return {
            name: (*own.as_device_matrix(), list(own.slice_shape), 0, True, "")
            for name, own in placed.items()
        }

    def set_auto_parallel(self) -> None:
        """Classic scripts mark the outermost Cell, which is partitioned in any case."""

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        return self.add_flags_recursive(broadcast_flag=mode)

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = non_negative(fusion_type, "fusion_type")
        return self

    def set_param_ps(self, recurse: bool = True, init_in_server: bool = False) -> None:
        """Moves the trainable parameters to the parameter servers."""
        for parameter in self.trainable_params(recurse):
            parameter.set_param_ps(init_in_server)

    @property
    def cls_name(self) -> str:
        return type(self).__name__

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
        self._cell_graphs.advice.expects_new_shapes = bool(self._declared)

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

    @property
    def training(self) -> bool:
        depend_on(self, "_cell_training")
        return self._cell_training

    @training.setter
    def training(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"the training mode must be a bool, got {mode!r}")
        if mode is not self.training:
            will_write(self, "_cell_training")
            self.__dict__["_cell_training"] = mode

    def set_train(self, mode: bool = True) -> Self:
        """Sets `training`, here and in every Cell below."""
        for _, cell in self.cells_and_names():
            cell.training = mode
        if self.phase != (phase := "train" if mode else "predict"):
            will_write(self, "phase")
            self.phase = phase
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """In training, a call and then `GradOperation`'s with the same inputs count as one."""
        will_write(self, "requires_grad")
        self.requires_grad = requires_grad
        return self

    state_dict = state_dict
    load_state_dict = load_state_dict

    def extend_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {cell!r}" for name, cell in self._cells.items())
        body = children.replace("\n", "\n  ") + "\n" if children else ""
        return f"{type(self).__name__}({self.extend_repr()}{body})"

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if "_cell_training" not in saved:  # an older pickle
            renamed = "_training", "_hooks", "_precision", "_flags"
            saved = {f"_cell{k}" if k in renamed else k: value for k, value in saved.items()}
        self.__dict__.update(saved, _cell_graphs=Graphs(), _method_graphs={})
        self._cell_graphs.advice.expects_new_shapes = bool(self._declared)


@contextmanager
def no_init_parameters() -> Iterator[None]:
    """MindSpore puts off initializers within. Here they run at once, to the same effect."""
    yield
