"""What every target's schedules know of an op that works along one axis."""

from sporec_dialects.index import Variable
from sporec_dialects.op import AlongAxis
from sporec_passes.kernel import Kernel, indices_of


class Lines:
    """A line is read along one variable and written along another. The others choose the line."""

    def __init__(self, kernel: Kernel) -> None:
        (result,) = kernel.function.results
        assert isinstance(result.op, AlongAxis)
        axis, (self._store,) = result.op.axis, kernel.stores
        self._written, self._read = kernel.axes[axis], Variable(result.operands[0].shape[axis])
        self._others = [variable for variable in kernel.axes if variable is not self._written]
        index = indices_of([*self._others[:axis], self._read, *self._others[axis:]])
        self._elements = [kernel.read(operand, index) for operand in result.operands]
