"""Elementwise functions. Their `dtype` is the result's, and has no say in computing it."""

from collections.abc import Callable
from typing import Any

from sporec.common.dtype import float16, float32
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast, floats, promote, wide_floats
from sporec.numpy._exports import ArrayLike, DTypeLike, enter, export
from sporec.ops import functional as F
from sporec.ops._operands import common_shape
from sporec_dialects import ShapeError

_Formula = Callable[..., Any]
_Rule = Callable[[Tensor], Tensor]


def _unchanged(x: Tensor) -> Tensor:
    return x


def _least_floats(x: Tensor) -> Tensor:
    return cast(x, float16) if x.dtype.itemsize == 1 else floats(x)


def _cube_root(x: Tensor) -> Tensor:
    return F.sign(x) * F.abs(x) ** (1 / 3)


def _ops(names: str) -> dict[str, _Formula]:
    return {name: getattr(F, name) for name in names.split()}


# The formulas, by what becomes of their operands once those have a common dtype.
_UNARY: dict[_Rule, dict[str, _Formula]] = {
    _unchanged: {
        **_ops("abs absolute bitwise_not invert negative positive square signbit"),
        **_ops("isfinite isinf isnan isneginf isposinf logical_not"),
        "fabs": F.abs,
        "exp2": lambda x: 2**x,
        "reciprocal": lambda x: cast(F.reciprocal(x), x.dtype),
    },
    floats: {
        **_ops("ceil floor trunc sign sqrt exp expm1 log log10 log1p log2 deg2rad rad2deg"),
        "fix": F.trunc,
        "rint": F.round,
        "radians": F.deg2rad,
    },
    _least_floats: _ops("sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"),
    wide_floats: {"cbrt": _cube_root},
}
_BINARY: dict[_Rule, dict[str, _Formula]] = {
    _unchanged: {
        **_ops("add subtract multiply floor_divide remainder fmod gcd lcm heaviside"),
        **_ops("equal not_equal less less_equal greater greater_equal"),
        **_ops("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor"),
        "mod": F.remainder,
        "power": F.pow,
    },
    floats: _ops("divide true_divide hypot logaddexp logaddexp2"),
    _least_floats: _ops("arctan2"),
    lambda x: cast(x, float32): {"float_power": F.pow},
}


def _unary(rule: _Rule, formula: _Formula) -> _Formula:
    def ufunc(x: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return cast(formula(rule(x)), dtype)

    return ufunc


def _binary(rule: _Rule, formula: _Formula) -> _Formula:
    def ufunc(x1: Any, x2: Any, dtype: DTypeLike | None = None) -> Tensor:
        return cast(formula(*map(rule, promote(x1, x2))), dtype)

    return ufunc


for _wrap, _table in ((_unary, _UNARY), (_binary, _BINARY)):
    for _rule, _formulas in _table.items():
        for _name, _formula in _formulas.items():
            enter(_name, _wrap(_rule, _formula))


def _beside(x1: Any, x2: Any) -> list[Any]:
    """Here a number beside a tensor counts as it does for the ops, so that int8 stays int8."""
    is_mixed = isinstance(x1, int | float) != isinstance(x2, int | float)
    if is_mixed or any(getattr(x, "_is_number", False) for x in (x1, x2)):
        return [x if isinstance(x, int | float | Tensor) else as_tensor(x) for x in (x1, x2)]
    return promote(x1, x2)


@export()
def maximum(x1: Any, x2: Any, dtype: DTypeLike | None = None) -> Tensor:
    return cast(F.maximum(*_beside(x1, x2)), dtype)


@export()
def minimum(x1: Any, x2: Any, dtype: DTypeLike | None = None) -> Tensor:
    return cast(F.minimum(*_beside(x1, x2)), dtype)


@export()
def _divmod(x1: Any, x2: Any, dtype: DTypeLike | None = None) -> tuple[Tensor, Tensor]:
    a, b = _beside(x1, x2)
    return cast(a // b, dtype), cast(a % b, dtype)


@export()
def clip(x: Tensor, xmin: Any, xmax: Any, dtype: DTypeLike | None = None) -> Tensor:
    if xmin is None and xmax is None:
        raise ShapeError("needs at least one of 'xmin' and 'xmax'")
    raised = x if xmin is None else maximum(x, xmin)
    return cast(raised if xmax is None else minimum(raised, xmax), dtype or x.dtype)


@export()
def copysign(x1: ArrayLike, x2: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    return cast(F.where(F.signbit(x2), -F.abs(x1), F.abs(x1)), dtype)


@export("round")
def around(a: ArrayLike, decimals: int = 0) -> Tensor:
    return F.round(a, decimals=decimals)


@export()
def isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return F.isclose(*promote(a, b), rtol, atol, equal_nan)


@export()
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    a, b = promote(a1, a2)
    if a.shape != b.shape:
        return Tensor(False)
    return F.all((a == b) | (F.isnan(a) & F.isnan(b) & equal_nan))


@export()
def array_equiv(a1: Any, a2: Any) -> Tensor:
    a, b = promote(a1, a2)
    try:
        common_shape(a.shape, b.shape)
    except ShapeError:
        return Tensor(False)
    return F.all(a == b)
