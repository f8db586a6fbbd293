"""Where a kernel can be cut into tiles, and how each cut moves through its buffers."""

import functools
from typing import NamedTuple

from sporec_dialects import Function, IRError, OpError, Value, ops
from sporec_dialects.elements import Load
from sporec_dialects.errors import require
from sporec_dialects.index import Index, Quotient, Variable
from sporec_dialects.op import AlongAxis, InPlace
from sporec_passes.kernel import Kernel, placement, walk
from sporec_passes.stages import split

_RUN, _MATMUL_RUN = 256, 32  # neighbouring elements that a tile leaves together in a large buffer


class Place(NamedTuple):
    """A digit within a kernel's axis: one step of it is `unit` steps of that axis."""

    axis: int
    unit: int


class Accesses:
    """How each axis of a kernel moves through its buffers."""

    def __init__(self, function: Function) -> None:
        self._kernel = kernel = Kernel(function)
        self.extents = [axis.extent for axis in kernel.axes]
        self._offsets: dict[int, list[Index]] = {at: [] for at in range(len(kernel.buffers))}
        for x in [*kernel.stores, *walk([*kernel.terms, *(x.element for x in kernel.stores)])]:
            if isinstance(x, Load) or x in kernel.stores:
                self._offsets[x.buffer].append(x.offset)
        matmul = next((x.op for x in kernel.computed if isinstance(x.op, ops.MatMul)), None)
        self.rows = range(matmul.batch, len(kernel.axes) - 1) if matmul else range(0)
        self._run, unrolled = _MATMUL_RUN if matmul else _RUN, kernel.parts()
        free = kernel.axes[:-1] if matmul else kernel.axes
        self.free = [at for at, axis in enumerate(free) if axis.extent > 1 and axis not in unrolled]
        self._stride = functools.cache(self._find_stride)
        self._divisor = functools.cache(self._find_divisor)

    def _find_stride(self, buffer: int, axis: int) -> int | None:
        """None unless `axis // divisor` is a digit of every offset, into which nothing carries."""
        variable, offsets = self._kernel.axes[axis], self._offsets[buffer]
        if (divisor := self._divisor(buffer, axis)) > 1:
            major = Variable(variable.extent // divisor)
            parts = {variable: Index.of(major) * divisor + Index.of(Variable(divisor))}
            variable, offsets = major, [offset.substitute(parts) for offset in offsets]
        stride = offsets[0].stride(variable) if offsets else None
        if (
            not stride
            or stride < 0
            or self._kernel.buffers[buffer].size % (stride * variable.extent)
        ):
            return None
        if any(x.buffer == buffer and x.pads(stride) for x in self._kernel.borders):
            return None
        digits = (offset % (stride * variable.extent) // stride for offset in offsets)
        return stride if all(digit == Index.of(variable) for digit in digits) else None

    def _find_divisor(self, buffer: int, axis: int) -> int:
        """Of the axis on its way into a buffer, as a channel is divided to give its group."""
        variable = self._kernel.axes[axis]
        divisors = [
            atom.divisor
            for offset in self._offsets[buffer]
            for atom in offset.terms
            if isinstance(atom, Quotient) and atom.dividend == Index.of(variable)
        ]
        return next((n for n in divisors if variable.extent % n == 0), 1)

    def step(self, buffer: int, place: Place) -> int | None:
        """The stride of a digit."""
        count, rest = divmod(place.unit, self._divisor(buffer, place.axis))
        stride = None if rest else self._stride(buffer, place.axis)
        return stride and stride * count

    def place_of(self, buffer: int, step: int, size: int) -> Place | None:
        """Of the digit of that size that has that stride."""
        for axis in self.free:
            own, divisor = self._stride(buffer, axis), self._divisor(buffer, axis)
            if own and step % own == own * (self.extents[axis] // divisor) % (step * size) == 0:
                return Place(axis, step // own * divisor)
        return None

    def keeps_runs(self, place: Place) -> bool:
        largest, variable = max(x.size for x in self._kernel.buffers), self._kernel.axes[place.axis]
        return not any(
            0 < abs(offset.stride(variable) or 0) * place.unit < self._run
            for buffer, offsets in self._offsets.items()
            if self._kernel.buffers[buffer].size >= max(largest // 8, 16 * _RUN)
            for offset in offsets
        )


def can_be_staged(kernel: Function) -> bool:
    """A matmul with no batch blocks for the cache itself, and would read its weights more.

    The parts of a sum were made to run side by side.
    """
    return bool(kernel.results[0].type.size) and not any(
        isinstance(node.op, AlongAxis | InPlace | ops.InlineMatMul | ops.SoftmaxMatMul)
        or (isinstance(node.op, ops.MatMul) and (node.op.is_partial or not node.op.batch))
        for node in kernel.nodes()
    )


def check_stages(kernel: Function) -> None:
    """Refuses stages, as edited text may hold, whose tiles would miss elements or cross."""
    parts, strides = list(split(kernel)), dict[Value, list[int | None]]()
    for op, body, inputs, outputs in parts:
        try:
            require(op.sizes == parts[0][0].sizes, "needs the sizes of the other stages")
            is_marked = all(isinstance(x.op, ops.Stage) for x in kernel.results)
            require(is_marked, "must mark every result of its kernel, or none")
            columns = _digit_strides(op, body)
            for x, own in zip(inputs, columns, strict=False):
                if isinstance(x.op, ops.Stage):
                    require(x.op.number < op.number, "must have a higher number than what it reads")
                    require(all(own) and own == strides[x], "reads what another tile writes")
            strides.update(zip(outputs, columns[len(inputs) :], strict=True))
        except OpError as error:
            assert outputs[0].node
            raise IRError(outputs[0].node.location, f"'{op.name}' {error}") from None


def _digit_strides(op: ops.Stage, body: Function) -> list[list[int | None]]:
    """For each buffer of a stage, how far each digit moves in it."""
    is_kernel = all(x.node for x in body.results) and can_be_staged(body)
    require(is_kernel, "marks what cannot be computed by tiles")
    boxes = {placement(x)[-1].shape for x in body.results}
    require(len(boxes) == 1, "shares its number with a result of another shape")
    accesses = Accesses(body)
    units, places = list(accesses.extents), []
    for size, axis in zip(op.sizes, op.axes, strict=True):
        require(
            axis in accesses.free and units[axis] % size == 0, f"cannot cut axis {axis} in {size}"
        )
        units[axis] //= size
        places.append(Place(axis, units[axis]))
    buffers = range(len(body.arguments) + len(body.results))
    return [[accesses.step(buffer, place) for place in places] for buffer in buffers]
