"""The optimizers' rules for a gradient of rows, and the primitives that apply them.

Each is the dense rule on the summed gradient, and says what becomes of the rows not listed.
Updates never overlap, so `use_locking` cannot change a result.
"""

from collections.abc import Callable
from typing import Annotated, Any

from sporec._state import state
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops import _update_rules as rules
from sporec.ops import functional as F
from sporec.ops._operands import dtype_of, real
from sporec.ops._rows import touched
from sporec.ops._spellings import primitive
from sporec.ops._updating import Scalar, Values, in_dtype_of, scalar_operand, update
from sporec.ops._value_checks import require_values
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import FLOATS, I32, I64

# The operands' order is MindSpore's, and there are too many for a line each.
# fmt: off


def _where_listed(rows: RowTensor, listed: Values, others: Values) -> Values:
    is_listed = touched(rows)
    return tuple(F.where(is_listed, a, b) for a, b in zip(listed, others, strict=True))


def adam(
    var: Tensor, m: Tensor, v: Tensor, rate: Scalar, grad: RowTensor, *settings: Scalar,
    use_nesterov: bool, is_lazy: bool,
) -> Values:
    """Unless it is lazy, the other rows move as with a gradient of 0, and without Nesterov."""
    operands: Any = var, m, v, rate, grad.to_dense(), *settings
    listed = rules.adam(*operands, use_nesterov=use_nesterov)
    if is_lazy:
        return _where_listed(grad, listed, (var, m, v))
    return _where_listed(grad, listed, rules.adam(*operands)) if use_nesterov else listed


def ftrl(var: Tensor, accum: Tensor, linear: Tensor, grad: RowTensor, *settings: Scalar) -> Values:
    listed = rules.ftrl(var, accum, linear, grad.to_dense(), *settings)
    return _where_listed(grad, listed, (var, accum, linear))


def proximal_adagrad(
    var: Tensor, accum: Tensor, lr: Scalar, l1: Scalar, l2: Scalar, grad: RowTensor
) -> Values:
    l1 = F.maximum(l1, 0) if isinstance(l1, Tensor) else max(l1, 0)
    listed = rules.proximal_adagrad(var, accum, lr, l1, l2, grad.to_dense())
    return _where_listed(grad, listed, (var, accum))


def _rows(grad: Tensor, indices: Tensor, var: Tensor, **state: Tensor) -> RowTensor:
    if not var.ndim:
        raise ShapeError(f"needs an axis of rows for 'var', got {var._type}")
    for name, x in {"var": var, **state, "grad": grad}.items():
        if dtype_of(x) not in FLOATS:
            raise DTypeError(f"needs floats for '{name}', got {x._type}")
        if name in state and x.shape != var.shape:
            raise ShapeError(f"needs the shape {list(var.shape)} for '{name}', got {x._type}")
    if dtype_of(indices) not in (I32, I64):
        raise DTypeError(f"needs int32 or int64 for 'indices', got {indices._type}")
    if grad.ndim != var.ndim or grad.shape[1:] != var.shape[1:]:
        raise ShapeError(f"needs rows like those of {var._type} for 'grad', got {grad._type}")
    if indices.shape != grad.shape[:1]:
        raise ShapeError(f"needs the shape [{len(grad)}] for 'indices', got {indices._type}")
    return RowTensor(indices, real(grad), var.shape)


def _applied(rule: Callable[..., Values], *operands: Any, **attributes: Any) -> Values:
    """Gives the tables themselves, even out of a graph, since a copy would cost every row."""
    tables = update(rule, *operands, **attributes)
    if state.scope:
        state.scope.note_lent([table for table in tables if table is not None])
    return tables


def _adam_primitive(name: str, is_lazy: bool) -> None:
    @primitive(f"FusedSparse{name}", f"SparseApply{name}", assigns=True)
    def apply(
        var: Tensor, m: Tensor, v: Tensor, beta1_power: Scalar, beta2_power: Scalar, lr: Scalar,
        beta1: Scalar, beta2: Scalar, epsilon: Scalar, gradient: Tensor, indices: Tensor,
        *, use_locking: bool = False, use_nesterov: bool = False,
    ) -> Values:
        rows = _rows(gradient, indices, var, m=m, v=v)
        lr, beta1_power, beta2_power, *settings = map(
            scalar_operand,
            ("lr", "beta1_power", "beta2_power", "beta1", "beta2", "epsilon"),
            (lr, beta1_power, beta2_power, beta1, beta2, epsilon),
        )
        require_values(lambda x: x != 1, beta1_power, cause="needs a 'beta1_power' other than 1")
        rate = rules.corrected(*in_dtype_of(var, lr, beta1_power, beta2_power))
        return _applied(
            adam, var, m, v, rate, rows, *settings, use_nesterov=use_nesterov, is_lazy=is_lazy
        )


_adam_primitive("Adam", is_lazy=False)
_adam_primitive("LazyAdam", is_lazy=True)


@primitive("FusedSparseFtrl", "SparseApplyFtrl", assigns=True)
def _ftrl(
    var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, indices: Tensor,
    *, lr: Annotated[float, "(0, inf)"], l1: Annotated[float, "[0, inf)"],
    l2: Annotated[float, "[0, inf)"], lr_power: Annotated[float, "(-inf, 0]"],
    use_locking: bool = False,
) -> Values:
    rows = _rows(grad, indices, var, accum=accum, linear=linear)
    return _applied(ftrl, var, accum, linear, rows, lr, l1, l2, lr_power)


@primitive("FusedSparseProximalAdagrad", "SparseApplyProximalAdagrad", assigns=True)
def _proximal_adagrad(
    var: Tensor, accum: Tensor, lr: Scalar, l1: Scalar, l2: Scalar, grad: Tensor, indices: Tensor,
    *, use_locking: bool = False,
) -> Values:
    settings = map(scalar_operand, ("lr", "l1", "l2"), (lr, l1, l2))
    return _applied(proximal_adagrad, var, accum, *settings, _rows(grad, indices, var, accum=accum))
