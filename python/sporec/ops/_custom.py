"""An op from a user's function."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._capture import converted
from sporec._sites import current_site
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._primitive import Primitive
from sporec.ops._python_ops import PythonOp
from sporec.ops._spellings import primitive


@primitive("Custom")
class Custom(Primitive):
    """Calls `func` on numpy arrays.

    `out_shape` and `out_dtype` are constants, or functions of the inputs' shapes and dtypes: tuples
    for several outputs, and None for none. `bprop(*inputs, out, dout)` gives the inputs' gradients.
    `func` takes any dtype and layout, so there is nothing for `reg_info` to select.
    """

    _unguarded = frozenset({"func"})  # it runs each time, and so reads current values

    def __init__(
        self,
        func: Callable[..., Any],
        out_shape: Any = None,
        out_dtype: Any = None,
        func_type: str = "pyfunc",
        bprop: Callable[..., Any] | None = None,
        reg_info: Any = None,
    ) -> None:
        site = current_site("Custom")
        if func_type != "pyfunc":
            raise ValueError(f"{site} supports only the func_type 'pyfunc', got {func_type!r}")
        for function in (func, bprop or func):
            if not callable(function):
                raise TypeError(f"{site} needs a function, got a {type(function).__name__}")
        self.func, self.func_type, self.bprop = func, func_type, bprop
        self.out_shape, self.out_dtype = out_shape, out_dtype

    def __call__(self, *args: Any) -> Any:
        shape, dtype = (
            converted(x) if callable(x) else x for x in (self.out_shape, self.out_dtype)
        )
        return PythonOp(self._on_arrays, args, current_site("Custom")).run(shape, dtype, self.bprop)

    def _on_arrays(self, *args: Any) -> Any:
        return self.func(*_trees.mapped(Tensor.asnumpy, args, is_tensor))


@primitive("PyFunc")
class PyFunc(Custom):
    """Calls `fn` on numpy arrays of the declared types, and gives a tuple.

    It is called each time, so `stateful` changes nothing.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        in_types: Sequence[Type],
        in_shapes: Sequence[Sequence[int]],
        out_types: Sequence[Type],
        out_shapes: Sequence[Sequence[int]],
        stateful: bool = True,
    ) -> None:
        self._inputs = [(tuple(shape), t) for shape, t in zip(in_shapes, in_types, strict=True)]
        if len(out_types) != len(out_shapes):
            raise ValueError(f"{current_site('PyFunc')} needs a shape for each of 'out_types'")
        super().__init__(fn, tuple(map(tuple, out_shapes)) or None, tuple(out_types) or None)

    def __call__(self, *args: Tensor) -> Any:
        if (given := [(x.shape, x.dtype) for x in args]) != self._inputs:
            raise TypeError(f"{current_site('PyFunc')} needs {self._inputs}, got {given}")
        return super().__call__(*args)

    def _on_arrays(self, *args: Any) -> Any:
        result = super()._on_arrays(*args)
        return result if result is None or isinstance(result, tuple) else (result,)
