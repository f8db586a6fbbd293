"""Chooses the precision of a network's Cells and ops, and builds its training step."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from sporec import nn, ops
from sporec._precision import OpRule, Precision, cast_floats, flagged, op_key
from sporec._tape import public
from sporec.amp._managers import DynamicLossScaleManager, LossScaleManager
from sporec.common.dtype import Type, _to_numpy, bfloat16, float16, float32
from sporec.ops._arguments import choice, refuse
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32, DType

__all__ = [
    "auto_mixed_precision",
    "build_train_network",
    "custom_mixed_precision",
    "get_black_list",
    "get_white_list",
]

_Level = Literal["O0", "O1", "O2", "O3", "auto"]

_WHITE_CELLS = """Conv1d Conv2d Conv3d Conv1dTranspose Conv2dTranspose Conv3dTranspose Dense
    LSTMCell RNNCell GRUCell"""
_WHITE_OPS = """Conv2D Conv3D Conv2DTranspose Conv3DTranspose Conv2DBackpropInput MatMul
    BatchMatMul PReLU ReLU Ger"""
_BLACK_CELLS = "BatchNorm1d BatchNorm2d BatchNorm3d LayerNorm"
# The level "auto" leaves every other op to promote its operands.
_AUTO_LOW = """conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose matmul mm
    BatchMatMul bmm prelu einsum addmm addbmm addmv baddbmm mv"""
_AUTO_HIGH = """pow acos asin cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh tan
    softplus layer_norm batch_norm group_norm norm KLDivLoss kl_div smooth_l1_loss soft_margin_loss
    multilabel_margin_loss triplet_margin_loss multi_margin_loss BCEWithLogitsLoss nll_loss
    binary_cross_entropy_with_logits pdist cdist renorm ReduceProd prod softmax log_softmax cumprod
    cumsum sum"""


def _classes(module: Any, names: str) -> list[type]:
    return [vars(module)[name] for name in names.split()]


def get_white_list() -> list[type]:
    """The Cells and primitives that the level O1 runs in half precision."""
    return _classes(nn, _WHITE_CELLS) + _classes(ops, _WHITE_OPS)


def get_black_list() -> list[type]:
    """The Cells that the level O2 keeps in float32."""
    return _classes(nn, _BLACK_CELLS)


def _rule(names: Iterable[str], operands: DType, results: DType | None = None) -> OpRule:
    return OpRule(frozenset(map(op_key, names)), operands, results)


def _outermost(cell: nn.Cell, classes: Sequence[type]) -> Iterator[nn.Cell]:
    if isinstance(cell, tuple(classes)):
        yield cell
    else:
        for child in cell.cells():
            yield from _outermost(child, classes)


def _half(dtype: Type) -> DType:
    choice(dtype, "dtype", (float16, bfloat16))
    return _to_numpy(dtype)


def _lower_listed(network: nn.Cell, white_list: Sequence[type], dtype: DType) -> None:
    """What is listed computes in `dtype` and gives float32, unless `to_float` has decided."""
    names = [listed.__name__ for listed in white_list if issubclass(listed, ops.Primitive)]
    if not flagged(network.get_flags()):
        network._cell_precision = Precision(rules=(_rule(names, dtype, F32),))
    for cell in _outermost(network, white_list):
        if not flagged(cell.get_flags()):
            cell._cell_precision = Precision(dtype, results=F32)


def _lower_unlisted(network: nn.Cell, black_list: Sequence[type], dtype: Type) -> None:
    for child in network.to_float(dtype).cells():
        for cell in _outermost(child, black_list):
            cell.to_float(float32)._cell_precision = Precision(F32, results=_to_numpy(dtype))


def _require_cell(network: object, name: str = "network") -> None:
    if not isinstance(network, nn.Cell):
        raise DTypeError(f"needs a Cell for '{name}', got {type(network).__name__}")


@public("custom_mixed_precision")
def custom_mixed_precision(
    network: Any,
    *,
    white_list: list[type] | None = None,
    black_list: list[type] | None = None,
    dtype: Any = float16,
) -> Any:
    """Lowers the precision of what is on the white list, or of all but the black list's Cells."""
    _require_cell(network)
    if (white_list is None) == (black_list is None):
        raise ShapeError("needs exactly one of 'white_list' and 'black_list'")
    half, bases = _half(dtype), (nn.Cell,) if white_list is None else (nn.Cell, ops.Primitive)
    for listed in white_list or black_list or ():
        if not (isinstance(listed, type) and issubclass(listed, bases)):
            kinds = " or ".join(base.__name__ for base in bases)
            raise DTypeError(f"needs a list of {kinds} classes, got {listed!r}")
    if white_list is not None:
        _lower_listed(network, white_list, half)
    else:
        _lower_unlisted(network, black_list or (), dtype)
        network._cell_precision = Precision(half, results=F32)
    return network


@public("auto_mixed_precision")
def auto_mixed_precision(network: Any, amp_level: _Level = "O0", dtype: Any = float16) -> Any:
    """Changes the network, and returns it. The level "auto" also takes a function."""
    half = _half(dtype)
    if amp_level == "auto" and callable(network):
        rules = _rule(_AUTO_LOW.split(), half), _rule(_AUTO_HIGH.split(), F32)
        with_bias = _rule(["dense", "linear"], half, F32)  # MindSpore adds the bias in float32
        return _with_precision(network, Precision(rules=(*rules, with_bias)))
    _require_cell(network)
    if amp_level == "O0":
        return network
    if amp_level == "O1":
        return custom_mixed_precision(network, white_list=get_white_list(), dtype=dtype)
    black_list = get_black_list() if amp_level == "O2" else []
    return custom_mixed_precision(network, black_list=black_list, dtype=dtype)


def _with_precision(network: Any, precision: Precision) -> Any:
    if not isinstance(network, nn.Cell):
        return precision.around(network)
    network._cell_precision = precision
    return network


class _WithFloat32Loss(nn.WithLossCell):
    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(*cast_floats((self._backbone(data), label), F32))


@public("build_train_network")
def build_train_network(
    network: Any,
    optimizer: Any,
    loss_fn: Any = None,
    level: _Level = "O0",
    boost_level: Literal["O0", "O1", "O2"] = "O0",
    **kwargs: Any,
) -> nn.TrainOneStepCell:
    """A training step at that level of precision, in training mode.

    The keywords `cast_model_type`, `keep_batchnorm_fp32` and `loss_scale_manager` override it.
    """
    refuse("build_train_network", boost_level=boost_level != "O0")
    if not isinstance(optimizer, nn.Optimizer):
        raise DTypeError(f"needs an Optimizer, got {type(optimizer).__name__}")
    dtype = kwargs.pop("cast_model_type", float16 if level in ("O2", "O3") else float32)
    keeps_norms = kwargs.pop("keep_batchnorm_fp32", level == "O2")
    manager = kwargs.pop("loss_scale_manager", DynamicLossScaleManager() if level == "O2" else None)
    if kwargs:
        raise ShapeError(f"has no option {next(iter(kwargs))!r}")
    if dtype not in (float16, float32) or not isinstance(keeps_norms, bool):
        raise DTypeError("needs float16 or float32 for 'cast_model_type', and a bool to keep norms")
    if not isinstance(manager, LossScaleManager | None):
        raise DTypeError(f"needs a LossScaleManager, got {type(manager).__name__}")

    if dtype == float16 or (level == "O2" and not keeps_norms):
        _lower_unlisted(network, get_black_list() if keeps_norms else [], float16)
    elif level in ("O1", "auto"):
        network = auto_mixed_precision(network, level)
    if loss_fn is not None:
        _require_cell(loss_fn, "loss_fn")
        is_lowered = dtype == float16 or level == "auto"
        network = (_WithFloat32Loss if is_lowered else nn.WithLossCell)(network, loss_fn)

    if manager and (update_cell := manager.get_update_cell()) is not None:
        return nn.TrainOneStepWithLossScaleCell(network, optimizer, update_cell).set_train()
    scale = manager.get_loss_scale() if manager else None
    return nn.TrainOneStepCell(network, optimizer, scale).set_train()
