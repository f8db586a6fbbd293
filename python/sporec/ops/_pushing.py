"""`Push` and `Pull`, with which MindSpore's classic optimizers reach the parameter servers."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from sporec._parallel.slices import filled
from sporec._servers.served import Served
from sporec._tape import public
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops import _row_updates as row_rules
from sporec.ops import _update_rules as rules
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive
from sporec.ops._updating import in_dtype_of, scalar_operand
from sporec_dialects import DTypeError, ShapeError


class _Pushed(NamedTuple):
    op: "Push"
    inputs: tuple[Any, ...]


@primitive("Push")
class Push(Primitive):
    """Takes an optimizer's inputs, for `Pull` to send. The shapes follow from the weight."""

    use_nesterov = False
    init_accum, lr, l1, l2, lr_power = 0.1, 1e-3, 0.0, 0.0, -0.5

    @public("Push")
    def __init__(
        self,
        optim_type: Literal["ApplyMomentum", "Adam", "Ftrl"] = "ApplyMomentum",
        only_shape_indices: Sequence[int] | None = None,
    ) -> None:
        self.optim_type = optim_type

    def __call__(self, optim_inputs: Sequence[Any], optim_input_shapes: Any = None) -> _Pushed:
        return _Pushed(self, tuple(optim_inputs))


@primitive("Pull", assigns=True)
def _pull(key: Any, weight: Tensor) -> Tensor:
    """Has the servers update the weight, with state that they alone keep."""
    if not isinstance(key, _Pushed) or not isinstance(weight, Parameter) or not weight._served:
        raise DTypeError("needs the result of Push, and a weight that was given to set_param_ps")
    served, op = weight._served, key.op

    def state(name: str, value: float = 0) -> Served:
        if name not in served.hidden:
            served.hidden[name] = Served(name, filled(value, served.type), beside=served)
        return served.hidden[name]

    def scalars(*values: Any) -> list[Any]:
        return in_dtype_of(weight, *(scalar_operand("a setting", x) for x in values))

    def rows(values: Tensor, indices: Tensor) -> RowTensor:
        return RowTensor(indices, values, weight.shape)

    nesterov = {"use_nesterov": op.use_nesterov}
    match op.optim_type, key.inputs:
        case "ApplyMomentum", (lr, gradient, momentum):
            lr, momentum = scalars(lr, momentum)
            served.update(
                rules.momentum, [weight, state("moments"), lr, gradient, momentum], nesterov
            )
        case "Adam", (power1, power2, lr, beta1, beta2, epsilon, *parts) if 0 < len(parts) < 3:
            rate, moments = rules.corrected(*scalars(lr, power1, power2)), map(state, "mv")
            gradient = rows(*parts) if parts[1:] else parts[0]
            operands = [weight, *moments, rate, gradient, *scalars(beta1, beta2, epsilon)]
            rule, lazy = (row_rules.adam, {"is_lazy": False}) if parts[1:] else (rules.adam, {})
            served.update(rule, operands, nesterov | lazy)
        case "Ftrl", (values, indices):
            held = weight, state("accum", op.init_accum), state("linear")
            settings = scalars(op.lr, op.l1, op.l2, op.lr_power)
            served.update(row_rules.ftrl, [*held, rows(values, indices), *settings], {})
        case _:
            raise ShapeError(f"got {len(key.inputs)} inputs, which do not suit {op.optim_type}")
    return Tensor([0.0])
