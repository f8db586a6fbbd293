"""The tensor and its conversions. `sporec.ops` adds the operators and math methods."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np

from sporec import _declared, _lazy, _placeholders, context
from sporec._parallel.slices import is_deferred
from sporec._scopes import Doubt, outlives_tracing
from sporec._sites import Site, current_site
from sporec._state import state
from sporec._terms import Stored, Term, own_copy, record
from sporec.common.dtype import Type, _from_numpy, _to_numpy
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import F32, F64, Array, DType
from sporec_runtime import gpu

if TYPE_CHECKING:
    from sporec._hooks import Hook
    from sporec._servers.served import Served
    from sporec._views import View

__all__ = ["Tensor", "tensor"]


class _Default:
    """A property that a program may shadow with an attribute of its own."""

    def __init__(self, get: Callable[[Any], str]) -> None:
        self._get, self.__doc__ = get, get.__doc__

    def __get__(self, tensor: Tensor | None, _: type) -> str:
        return "CPU" if tensor is None else self._get(tensor)


class Tensor:
    """An array of one dtype, made from data (which is copied), or from `shape` and `init`.

    Python floats become float32, and Python ints int64.
    """

    __array_priority__ = 100  # numpy leaves `array + tensor` to the tensor

    _guarded_by_identity = True
    _is_number = False
    _is_listed = False  # a stand-in for an item of an argument that is a plain tuple or list
    _is_whole = False  # a result of a partitioned graph that is no share of a batch
    _any_changed_type = False  # until then, graphs need not check the tensors that they hold

    const_arg = False
    has_init, init = False, None  # the data exists, or is made when it is first read

    _term: Term
    _born = -1  # the start of the scope that made it
    _view: View | None = None
    _served: Served | None = None  # of a Parameter that parameter servers hold
    _hooks: list[Hook] | None = None  # for whenever it is a variable of a gradient
    _hooked: tuple[Term, list[Hook]] | None = None  # those that one of its values has
    _twins: WeakValueDictionary[int, Tensor] | None = None
    """The tensors that may be this one, depending on a branch."""
    _origin: Site | None = None  # of a tensor that came out of a branch: where it was computed

    def __init__(
        self,
        input_data: Any = None,
        dtype: Type | None = None,
        shape: Sequence[int] | None = None,
        init: Any = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        """With `const_arg`, a graph is traced for this very tensor, and gives it no gradient."""
        if const_arg or device:
            self.set_const_arg(const_arg)
            context._check_device(device or "CPU")
        if input_data is None and init is None and dtype and _declared.is_open_shape(shape):
            self._term = _declared.placeholder(shape, _to_numpy(dtype))
            return
        if input_data is None:
            input_data = _initialized(init, shape, dtype)
        elif init is not None or shape is not None:
            raise ValueError("a Tensor takes either input_data, or shape and init")
        wanted = None if dtype is None else _to_numpy(dtype)
        if state.scope:
            state.scope.adopt(self)
        if isinstance(input_data, tuple | list) and _holds_stand_ins(input_data):
            from sporec.ops import stack  # which itself makes Tensors

            input_data = stack([Tensor(item, dtype) for item in input_data])
        if not isinstance(input_data, Tensor):
            self._term = Term.of(_array(input_data, wanted))
            if device:
                self._move(device)
            return
        term = input_data._read()
        if wanted is None and input_data._is_number and term.type.dtype == F64:
            wanted = F32
        if wanted is None or wanted == term.type.dtype:
            term.share()
        else:
            (term,) = record(ops.Cast(wanted), [term])
        self._hold(term)
        if device:
            self._move(device)

    @classmethod
    def _of(cls, term: Term) -> Self:
        result = object.__new__(cls)
        if scope := state.scope:
            scope.adopt(result)
        if state.watch and not state.site:  # from a transform, a branch or a graph
            state.watch.note(term)
        result._hold(term)
        return result

    def _hold(self, term: Term) -> None:
        if term.step and not state.is_tracing:
            _lazy.defer(self, term)
        else:
            self._term = term

    def _read(self) -> Term:
        """What an op that uses the tensor now receives."""
        if self._view:
            return self._view.read(self)
        if self._served:
            return self._served.read(self)
        return scope.read(self) if (scope := state.scope) else self._term

    def _root(self) -> Tensor:
        """The tensor whose elements a view shares."""
        return self._view.base._root() if self._view else self

    def _assign(self, value: Tensor) -> None:
        """Later reads see `value`, also through views, and earlier ones do not."""
        term = value._read()
        if term.type != self._type:
            kind = TypeError if term.type.shape == self.shape else ValueError
            raise kind(f"{current_site('assign')} cannot store {term.type} in {self._type}")
        term.check_usable()
        for twin in self._current_twins() if self._twins else ():
            doubt = Doubt()
            if outlives_tracing(twin):
                doubt.check_open()
            twin._write(Term(twin._type, scope=doubt))
        if self._view:
            self._view.write(value)
        else:
            self._write(self._as_assigned(term))

    def _current_twins(self) -> list[Tensor]:
        twins = self._twins.values() if self._twins and state.is_tracing else ()
        return list(filter(_is_current, twins))

    def _as_assigned(self, term: Term) -> Term:
        return term

    def _write(self, term: Term) -> None:
        term.share()
        if self._served:
            self._served.write(self, term)
        elif state.scope:
            state.scope.write(self, term)
        else:
            self._store(term)

    def _store(self, term: Term) -> None:
        """A write outside any scope."""
        self._hold(term)

    @property
    def _type(self) -> TensorType:
        return self._term.type

    def _move(self, device: str) -> Self:
        """Of a new tensor. Within a graph or a gradient, the target alone decides where it is."""
        context._check_device(device)
        kind, _, number = device.partition(":")
        if state.scope or kind == self.device == "CPU":
            return self
        if kind == "Ascend":  # whose tensors lie on the host between launches
            from sporec_runtime.ascend.program import require_simulator

            require_simulator()
        place = gpu.current() if kind == "GPU" else None
        if place and number not in ("", str(place.driver.ordinal)):
            site, chosen = current_site("a move"), place.driver.ordinal
            raise ValueError(f"{site} asks for {device!r}, but the context's device_id is {chosen}")
        (term := _lazy.computed(self)).share()
        self._term = Term.of(gpu.asarray(term.stored, place) if place else term.data)
        self._term.share()
        return self

    @_Default
    def device(self) -> str:
        """Where the elements lie, or will once they are computed: "CPU", or "GPU:0" and so on."""
        term = self._term
        if self._view or term.step or term.scope:
            return f"GPU:{gpu.ordinal()}" if context._device == "GPU" else "CPU"
        array = None if is_deferred(term) else term.array
        return f"GPU:{array.device.driver.ordinal}" if type(array) is gpu.DeviceArray else "CPU"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._term.type.shape

    @property
    def dtype(self) -> Type:
        return _from_numpy(self._term.type.dtype)

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def size(self) -> int:
        return self._type.size

    @property
    def itemsize(self) -> int:
        return self._type.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._type.nbytes

    if TYPE_CHECKING:  # what `sporec.ops` adds

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Tensor]: ...
        def __neg__(self) -> Tensor: ...
        def __add__(self, other: Any) -> Tensor: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...

        __abs__ = __invert__ = __neg__
        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rpow__ = __add__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A tensor with a copy of the array."""
        return Tensor(array)

    @staticmethod
    def from_dlpack(source: Any) -> Tensor:
        """Takes a capsule or another library's array. It shares a device's memory where it can."""
        array = gpu.from_dlpack(source)
        _from_numpy(array.dtype)  # refuses complex numbers
        (term := Term.of(array)).share()
        return Tensor._of(term)

    def to_dlpack(self) -> Any:
        """A capsule that shares the elements, which are ready for any stream."""
        array = self._lent()
        if isinstance(array, gpu.DeviceArray):
            array.device.synchronize()
        return gpu.to_dlpack(array, stream=-1)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The capsule has no version, which every consumer takes."""
        if dl_device is None or tuple(dl_device) == self.__dlpack_device__():
            array = _lazy.computed(self).stored.copy() if copy else self._lent()
        elif tuple(dl_device) == (1, 0) and copy is not False:  # the host
            array = self.asnumpy()
        else:
            raise BufferError(f"a tensor on {self.device} cannot be lent to the device {dl_device}")
        return gpu.to_dlpack(array, stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return gpu.dlpack_device(_lazy.computed(self).stored)

    def _lent(self) -> Stored:
        (term := _lazy.computed(self)).share()
        return term.stored

    def init_data(self, *layout: Any, **options: Any) -> Self:
        """Gives the tensor back, whose data exists from the start."""
        return self

    def set_const_arg(self, const_arg: bool = True) -> Self:
        if not isinstance(const_arg, bool):
            raise TypeError(f"{current_site('set_const_arg')} needs a bool, got {const_arg!r}")
        self.const_arg = const_arg
        return self

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Hook:
        """Has the backward pass call `hook` on the tensor's gradient, which it may replace."""
        from sporec._hooks import TensorHook  # which itself makes Tensors

        return TensorHook(self, hook)

    def asnumpy(self) -> Array:
        """A copy of the elements."""
        return _lazy.value_of(self).copy()

    def numpy(self) -> Array:
        return self.asnumpy()

    def tolist(self) -> Any:
        return _lazy.value_of(self).tolist()

    def item(self, index: int | tuple[int, ...] | None = None) -> Any:
        """The only element, or that at a flat or a full index, as a Python number."""
        if index is not None:
            return (self if isinstance(index, tuple) else self.ravel())[index].item()
        if self._read().scope:
            from sporec._numbers import number_of  # which itself makes Tensors

            return number_of(self)
        return self._item()

    def _item(self) -> Any:
        self._check_single()
        return _lazy.value_of(self).item()

    def _check_single(self) -> None:
        if self.size != 1:
            site = current_site("a condition or a number")
            raise ValueError(f"{site} needs a tensor of one element, got {self._type}")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if copy is False:
            raise ValueError("a tensor cannot become a numpy array without a copy")
        return np.array(_lazy.value_of(self), dtype)

    def __bool__(self) -> bool:
        return bool(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __index__(self) -> int:
        if self.size != 1 or self._type.dtype.kind not in "biu":
            raise TypeError(f"only a tensor of one integer is an index, got {self._type}")
        return operator.index(self._item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no len()")
        return self.shape[0]

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        gap = "\n" if self.ndim > 1 else " "
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={gap}{self._text('')})"

    def __format__(self, spec: str) -> str:
        return self._text(spec)

    def _text(self, spec: str) -> str:
        if spec:
            self._check_single()
        if (term := self._read()).scope:
            return _placeholders.stand_for(term, spec)
        return format(self._item(), spec) if spec else str(_lazy.value_of(self))

    def __getstate__(self) -> dict[str, Any]:
        kept = {
            k: v
            for k, v in vars(self).items()
            if k not in ("_born", "_view", "_twins", "_origin", "_hooks", "_hooked", "_served")
        }
        return {**kept, "_term": self._term if _declared.is_open(self._term) else self.asnumpy()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        data = saved["_term"]
        self.__dict__.update(saved, _term=data if isinstance(data, Term) else Term.of(data.copy()))
        self._note_new()

    def _note_new(self) -> None:
        if state.scope:
            state.scope.adopt(self)


def tensor(*args: Any, **kwargs: Any) -> Tensor:
    return Tensor(*args, **kwargs)


from_numpy = Tensor.from_numpy


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def _is_current(tensor: Tensor) -> bool:
    return tensor._term.scope is None or tensor._term.scope.is_open


def _holds_stand_ins(data: Any) -> bool:
    if isinstance(data, tuple | list):
        return state.is_tracing and any(map(_holds_stand_ins, data))
    return isinstance(data, Tensor) and data._read().scope is not None


def _array(data: Any, dtype: DType | None) -> Array:
    try:
        array = np.asarray(data)
    except ValueError:
        raise TypeError(f"{current_site('Tensor')} needs rows of equal lengths") from None
    found = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    _from_numpy(found)  # refuses strings and objects, which a cast might accept
    if dtype is None:
        is_python_float = found == F64 and not isinstance(data, np.ndarray | np.generic)
        dtype = F32 if is_python_float else found
    return own_copy(array, dtype)


def _initialized(init: Any, shape: Sequence[int] | None, dtype: Type | None) -> Tensor:
    from sporec.common.initializer import initializer  # which itself makes Tensors

    if shape is None or dtype is None:
        error = TypeError if (init, shape) == (None, None) else ValueError
        raise error(f"{current_site('Tensor')} needs input_data, or both shape and dtype")
    return initializer(0 if init is None else init, tuple(shape), dtype)
