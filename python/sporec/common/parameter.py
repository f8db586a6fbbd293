"""Tensors that a model owns, and that training changes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sporec._capture import depend_on, will_write
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec_dialects import ops
from sporec_dialects.tensors import NUMBERS

__all__ = ["Parameter", "ParameterTuple"]

_UNNAMED = "Parameter"


class Parameter(Tensor):
    """A tensor that can be assigned. It starts as a copy of `default_input`."""

    # Settings for training on several devices, which change nothing on one.
    comm_fusion, layerwise_parallel, parallel_optimizer = 1, False, True
    cache_enable, sliced, inited_param = False, False, None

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
        self._term = Term.of(Tensor(default_input, dtype).asnumpy(), is_weight=True)
        self.name = name or _UNNAMED
        self._requires_grad = _checked_flag(requires_grad)
        self._note_new()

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

        Another shape is refused, with `slice_shape` too.
        """
        if isinstance(data, int | float):
            data = Tensor(shape=self.shape, dtype=self.dtype, init=data)
        elif isinstance(data, Tensor) and data._is_number:
            data = Tensor(data, self.dtype).broadcast_to(self.shape)
        elif isinstance(data, Tensor) and data.dtype != self.dtype and not state.scope:
            data = data.asnumpy()  # loading weights should not compile a cast for each
        self._assign(Tensor(data, self.dtype))
        return self

    def clone(self, init: Any = "same") -> Parameter:
        """A new parameter like this one, with its values or with those of an initializer."""
        is_same = isinstance(init, str) and init == "same"
        data = self if is_same else Tensor(shape=self.shape, dtype=self.dtype, init=init)
        return Parameter(data, self.name, self.requires_grad)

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
