"""Tensors that a model owns, and that training changes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sporec import _lazy
from sporec._capture import depend_on, will_write
from sporec._parallel import context as parallel
from sporec._parallel.slices import Placement, is_deferred, part_of, whole_box
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, own_copy, record
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import NUMBERS

__all__ = ["Parameter", "ParameterTuple"]

_UNNAMED = "Parameter"


class Parameter(Tensor):
    """A tensor that can be assigned. It starts as a copy of `default_input`."""

    # Settings for training on several devices, which change nothing on one.
    comm_fusion, layerwise_parallel, parallel_optimizer = 1, False, True
    cache_enable, inited_param = False, None
    is_param_ps = init_in_server = False

    _placement: Placement | None = None  # once a partitioned graph has used it
    _is_agreed = False  # with its replicas, and since then only partitioned graphs have written it
    _awaits_broadcast = True
    _is_hosted = False  # an op that was marked for the CPU has read it

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> None:
        if not isinstance(name, str | None):
            raise ValueError(f"{current_site('Parameter')} needs a str as its name, got {name!r}")
        if layerwise_parallel or not parallel_optimizer:
            self.layerwise_parallel, self.parallel_optimizer = (
                layerwise_parallel,
                parallel_optimizer,
            )
        dtype = int32 if type(default_input) is int else None  # a Tensor would take int64
        data = Tensor(default_input, dtype)
        if is_deferred(data._term):
            self._term = part_of(data._term, whole_box(data.shape))
            self._term.is_weight = True
        else:
            self._term = Term.of(own_copy(_lazy.value_of(data)), is_weight=True)
        self._placement = _slice_in(default_input)
        self.name = name or _UNNAMED
        self._requires_grad = _checked_flag(requires_grad)
        self._note_new()

    @property
    def _type(self) -> TensorType:
        if self._placement and state.partitioning:
            return self._term.type._replace(shape=self._placement.shape)
        return self._term.type

    @property
    def shape(self) -> tuple[int, ...]:
        """That of this rank's slice, except in a graph, which is written as for one device."""
        return self._type.shape

    @property
    def sliced(self) -> bool:
        return self._placement is not None and self._placement.is_split

    @sliced.setter
    def sliced(self, value: bool) -> None:
        """MindSpore's scripts may set it, but it follows from the data."""

    def _place(self, placement: Placement) -> None:
        """From here on it holds only that slice."""
        if placement != self._placement:
            assert not self.sliced
            if placement.is_split:
                self._store(self._part(self, placement))
                Tensor._any_changed_type = True
            self._placement, self._is_agreed = placement, False

    def _shapes_for(self, value: Tensor) -> list[tuple[int, ...]]:
        """Those that it takes. A rank's slice fits the same slice, or a whole yet to be split."""
        own, job = self._placement, parallel.job
        if not (given := _slice_in(value)):
            return [self.shape, own.shape] if own else [self.shape]
        is_for_this_rank = job and (job.settings.mesh, job.rank) == (given.mesh, given.rank)
        if given != own and (own or not is_for_this_rank or given.shape != self.shape):
            wanted = own if own and own.is_split else f"the whole {self._type}"
            raise RuntimeError(
                f"cannot load {given} into the parameter {self.name}, which is {wanted}: give the "
                "files of all ranks to load_distributed_checkpoint"
            )
        return [value.shape]

    def _split_like(self, value: object) -> None:
        """Comes before it takes a value that may be a rank's slice."""
        if (
            isinstance(value, Tensor)
            and (placement := _slice_in(value))
            and self._shapes_for(value)
        ):
            self._place(placement)

    @staticmethod
    def _part(whole: Tensor, placement: Placement) -> Term:
        term = whole._term if is_deferred(whole._term) else Term.of(_lazy.value_of(whole))
        return part_of(term, placement.box)

    @property
    def requires_grad(self) -> bool:
        depend_on(self, "_requires_grad")
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if _checked_flag(value) is not self.requires_grad:
            will_write(self, "_requires_grad")
            self._requires_grad = value

    def value(self) -> Tensor:
        """The current value, which later assignments leave as it is."""
        return Tensor(self)

    def set_data(self, data: Any, slice_shape: bool = False) -> Parameter:
        """Sets the value, from a tensor or array of the same shape, or from one number for all.

        A sliced parameter also takes the whole. Another shape is refused, with `slice_shape` too.
        """
        self._split_like(data)
        placement = self._placement
        if placement and self.shape != placement.shape == getattr(data, "shape", None):
            data = Tensor._of(self._part(Tensor(data), placement))
        if isinstance(data, int | float):
            data = Tensor(shape=self.shape, dtype=self.dtype, init=data)
        elif isinstance(data, Tensor) and data._is_number:
            data = Tensor(data, self.dtype).broadcast_to(self.shape)
        elif isinstance(data, Tensor) and data.dtype != self.dtype and not state.scope:
            data = data.asnumpy()  # loading weights should not compile a cast for each
        self._assign(Tensor(data, self.dtype))
        return self

    def set_param_ps(self, init_in_server: bool = False) -> None:
        """Moves it to the parameter servers. With either flag, workers then keep no copy."""
        from sporec._servers.served import move_to_servers  # which is built on this module

        move_to_servers(self)
        self.is_param_ps, self.init_in_server = True, init_in_server

    def clone(self, init: Any = "same") -> Parameter:
        """A new parameter like this one, with its values or with those of an initializer."""
        is_same = isinstance(init, str) and init == "same"
        shape = self._placement.shape if self._placement else self.shape
        data = self if is_same else Tensor(shape=shape, dtype=self.dtype, init=init)
        settings = self.requires_grad, self.layerwise_parallel, self.parallel_optimizer
        clone = Parameter(data, self.name, *settings)
        if self._placement and not is_same:
            clone._place(self._placement)
        elif self._placement:
            clone._placement = self._placement
        return clone

    def _note_new(self) -> None:
        """No scope adopts it: graphs take it as an argument, wherever it was made."""
        if state.scope:
            state.scope.note_parameter(self)

    def _assign(self, value: Tensor) -> None:
        if value._type != self._type:
            kind = TypeError if value.shape == self.shape else ValueError
            raise kind(
                f"{current_site('assign')} cannot give the parameter {self.name} of {self._type} "
                f"a value of {value._type}"
            )
        super()._assign(value)

    def _as_assigned(self, term: Term) -> Term:
        """As in MindSpore, the gradient of every later read is the parameter's own."""
        if state.scope and term.type.dtype in NUMBERS:
            (term,) = record(ops.Reassigned(), [self._read(), term])
        return term

    def _store(self, term: Term) -> None:
        self._is_agreed = False
        if term.step:
            state.assigned.setdefault(self, self._term)
        else:
            state.assigned.pop(self, None)
            term.is_weight = True
        self._hold(term)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__(saved)
        self._term.is_weight = True

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    __str__ = __repr__


def _slice_in(value: object) -> Placement | None:
    """In a graph that is partitioned, every parameter stands for its whole."""
    is_slice = isinstance(value, Parameter) and value.sliced and not state.partitioning
    return value._placement if is_slice and isinstance(value, Parameter) else None


def _checked_flag(requires_grad: object) -> bool:
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, got {requires_grad!r}")
    return requires_grad


class ParameterTuple(tuple[Parameter, ...]):
    def __new__(cls, iterable: Iterable[Parameter] = ()) -> ParameterTuple:
        parameters = super().__new__(cls, iterable)
        for item in parameters:
            if not isinstance(item, Parameter):
                raise TypeError(f"a ParameterTuple holds Parameters, got a {type(item).__name__}")
        return parameters

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        """A clone of each parameter, named `prefix.name`."""
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
