"""A dense layer's function of two inputs."""

from sporec.common.tensor import Tensor
from sporec.ops._matmul import matmul
from sporec.ops._reductions import reduce
from sporec.ops._regions import merged, moved
from sporec.ops._shapes import expand_dims, reshape
from sporec.ops._spellings import op
from sporec_dialects import ShapeError


@op()
def bidense(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k], for each output k."""
    batch, sizes = input1.shape[:-1], input1.shape[-1:] + input2.shape[-1:]
    if weight.ndim != 3 or weight.shape[1:] != sizes or input2.shape[:-1] != batch:
        raise ShapeError(f"cannot apply {weight._type} to {input1._type} and {input2._type}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ShapeError(f"needs {weight.shape[0]} biases, got {bias._type}")
    left = matmul(input1, merged(moved(weight, 1, 0), 1, 2))
    y = reduce("sum", reshape(left, batch + weight.shape[::2]) * expand_dims(input2, -2), -1)
    return y if bias is None else y + bias
