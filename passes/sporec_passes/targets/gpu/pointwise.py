"""The schedules of elementwise kernels."""

import math
from collections.abc import Sequence

from sporec_dialects.elements import Element, Load, Within
from sporec_dialects.index import Index, Variable, unflatten
from sporec_passes.arena import aligned
from sporec_passes.kernel import Kernel, Store, operands_within, replaced
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import THREADS, Block, Room, Thread, power_above
from sporec_passes.targets.gpu.sweeps import (
    Box,
    Side,
    indices_of_stores,
    run_length,
    store_points,
    sweep_tile,
    widest,
)
from sporec_passes.targets.loops import resolved, stride_of

_SIDE, _SHORTEST_SIDE = 64, 8  # of a transposed tile
_TILE_BYTES = 36 << 10  # for all its loads


class PointwiseSchedule:
    """Each thread takes one vector, or one of the last few points."""

    scratch_bytes = 0

    def __init__(self, variables: Sequence[Variable], stores: Sequence[Store], room: Room) -> None:
        self._stores = stores
        self._box = Box(variables, indices_of_stores(stores), [stores[0].offset])
        self._width = self._box.width(widest([store.element for store in stores]))
        self._vectors, self._rest = divmod(self._box.size, self._width)
        self.threads = room.threads_for(self._vectors + self._rest)
        self.items = -(-(self._vectors + self._rest) // self.threads)

    def emit(self, block: Block, item: Index) -> None:
        number, start = item * self.threads + block.thread, 0
        for count, width in ((self._vectors, self._width), (self._rest, 1)):
            if count:
                with block.when(Within(number, count)):
                    own, lane = block.bind(block.index(number), count), Variable(width)
                    point = self._box.point(own * width + Index.of(lane) + start)
                    store_points(block, self._stores, [Thread(block, point, lane)])
            number, start = number - count, start + count * width


class TransposingSchedule:
    """Loads that run across the result's rows pass through a tile of shared memory."""

    def __init__(
        self, stores: Sequence[Store], box: Box, across: Variable, far: list[Load], room: Room
    ) -> None:
        self._stores, self._box, self._far = stores, box, far
        self._across, self._along = across, box.variables[-1]
        self._others = [variable for variable in box.variables[:-1] if variable is not across]
        self._sizes = [min(power_above(x.extent), _SIDE) for x in (across, self._along)]
        while self._plan_scratch() > min(_TILE_BYTES, room.shared_bytes):
            self._sizes[self._sizes[0] < self._sizes[1]] //= 2
        self.scratch_bytes, self.threads = self._plan_scratch(), room.threads or THREADS
        self._grid = [
            *(variable.extent for variable in self._others),
            -(-across.extent // self._sizes[0]),
            -(-self._along.extent // self._sizes[1]),
        ]
        self.items = math.prod(self._grid)

    @staticmethod
    def of(kernel: Kernel, room: Room) -> "TransposingSchedule | None":
        stores = kernel.stores
        box = Box(kernel.axes, indices_of_stores(stores), [stores[0].offset])
        *others, along = box.variables
        offsets = {
            x: x.offset.substitute(box.merging)
            for x in operands_within(store.element for store in stores)
            if isinstance(x, Load)
        }
        for across in reversed(others):
            far = [
                load
                for load, offset in offsets.items()
                if stride_of(offset, along) > 1 and stride_of(offset, across) == 1
            ]
            if 0 < len(far) <= _SHORTEST_SIDE <= min(along.extent, across.extent):
                return TransposingSchedule(stores, box, across, far, room)
        return None

    def _plan_scratch(self) -> int:
        """An odd pitch spreads a column over the banks."""
        self._pitch = self._sizes[1] + 1
        self._size = aligned(self._sizes[0] * self._pitch)
        return self._size * sum(load.dtype.itemsize for load in self._far)

    def emit(self, block: Block, item: Index) -> None:
        *outer, down, right = unflatten(item, self._grid)
        rows = Side(down * self._sizes[0], self._sizes[0], self._across.extent)
        columns = Side(right * self._sizes[1], self._sizes[1], self._along.extent)
        place = (Index.of(self._across) - rows.start) * self._pitch
        place += Index.of(self._along) - columns.start

        def point(row: Index, column: Index) -> Bindings:
            values = dict(zip(self._others, outer, strict=True))
            return resolved(self._box.merging, values | {self._across: row, self._along: column})

        def width(store: Store, offset: Index, variable: Variable, side: Side) -> int:
            offset, most = offset.substitute(self._box.merging), widest([store.element])
            most = min(most, side.size)
            return run_length(lambda at: offset.substitute({variable: at}), side.limit, most)

        start, staged = 0, dict[Element, Element]()
        for load in self._far:
            copy = Store(block.scratch(start, self._size, load.dtype), place, load)
            start += self._size * load.dtype.itemsize
            staged[load] = Load(load.dtype, copy.buffer, place)
            lanes = width(copy, load.offset, self._across, rows)
            sweep_tile(block, [copy], columns, rows, lanes, lambda a, b: point(b, a))
        block.barrier()
        stores = replaced(self._stores, staged)
        lanes = width(stores[0], stores[0].offset, self._along, columns)
        sweep_tile(block, stores, rows, columns, lanes, point)
