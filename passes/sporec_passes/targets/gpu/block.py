"""Emits the code of one thread of a block."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sporec_dialects.elements import Guarded, Within
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, gpu, ir, memref, scf
from sporec_dialects.tensors import BOOL, I32, I64, DType, TensorType, compute_dtype
from sporec_passes.target import GpuTarget
from sporec_passes.targets.emitter import Emitter, Vectors, buffer_type

WARP, THREADS = 32, 256
CHUNK = 16  # bytes of the widest access


class TooNarrow(Exception):
    """An index may not fit 32 bits."""


class Room(NamedTuple):
    """What a schedule may use."""

    target: GpuTarget
    shared_bytes: int
    threads: int = 0  # if a chain has settled their number, and gives the kernel just one block

    def threads_for(self, count: int) -> int:
        """For that many independent pieces of work."""
        return self.threads or min(max(power_above(count), WARP), THREADS)


def power_above(number: int) -> int:
    """The least power of 2 that is no smaller."""
    return 1 << max(number - 1, 0).bit_length()


def multiple_of(offset: Index, lane: Variable) -> int:
    """What divides the offset of every vector's first element, up to the vector's width."""
    others = (factor for atom, factor in offset.terms.items() if atom is not lane)
    return math.gcd(lane.extent, offset.constant, *others)


class Block(Emitter):
    """Indices are integers of `dtype`, since those of 64 bits take two registers."""

    def __init__(self, buffers: Sequence[ir.Value], threads: int, dtype: DType) -> None:
        super().__init__(buffers)
        self._index_type, self._dtype = scalar_type(dtype), dtype
        self.threads, self.scratch_start = threads, 0
        self.thread = self.bind_id(gpu.thread_id(gpu.Dimension.x), threads)
        self._space = ir.Attribute.parse("#gpu.address_space<workgroup>")
        dynamic = [ir.ShapedType.get_dynamic_size()]
        bytes_ = ir.MemRefType.get(dynamic, ir.IntegerType.get_signless(8), None, self._space)
        self._shared = gpu.dynamic_shared_memory(bytes_)

    def index(self, index: Index | int) -> ir.Value:
        low, high = (index, index) if isinstance(index, int) else index.bounds
        if self._dtype == I32 and max(-low, high) >= 1 << 31:
            raise TooNarrow
        return super().index(index)

    def bind_id(self, value: ir.Value, extent: int) -> Index:
        return self.bind(arith.index_cast(self._index_type, value), extent)

    def view(self, start: Index | int, type_: TensorType) -> ir.Value:
        """Shared memory, from that byte on."""
        memory = buffer_type(type_, self._space)
        return memref.view(memory, self._shared, self.address(Index() + start), [])

    def scratch(self, start: Index | int, size: int, dtype: DType) -> int:
        """Makes a buffer of some of the schedule's shared memory, and gives its number."""
        self.buffers.append(self.view(start + self.scratch_start, TensorType((size,), dtype)))
        return len(self.buffers) - 1

    def is_shared(self, buffer: int) -> bool:
        return self.buffers[buffer].type.memory_space is not None

    def address(self, offset: Index) -> ir.Value:
        """The constant is added last, so that it becomes part of the instruction."""
        if (key := ("address", offset)) not in self.known:
            if not offset.terms:
                value = arith.constant(ir.IndexType.get(), offset.constant)
            elif offset.constant:
                value = arith.addi(
                    self.address(Index(0, offset.terms)), self.address(Index(offset.constant))
                )
            else:
                value = arith.index_cast(ir.IndexType.get(), self.index(offset))
            self.known[key] = value
        return self.known[key]

    def alignment(self, offset: Index, lane: Variable, dtype: DType) -> int:
        return min(multiple_of(offset, lane) * dtype.itemsize, CHUNK)

    def bind_lane(self, lanes: Lanes, lane: int, extent: int) -> Index:
        return self.bind(lanes.cast(self._dtype).scalar(lane), extent)

    def number(self, index: Index) -> Lanes:
        """For arithmetic that an `Index` cannot express."""
        return Lanes.splat(self.index(index), self._dtype, 1)

    def lanes_of(self, index: Index, width: int) -> Lanes:
        return Lanes.splat(self.index(index), self._dtype, width).cast(I64)

    def prefetch(self, buffer: int, offset: Index) -> None:
        """Other warps run while one waits."""

    def xor(self, a: Index, b: Index, extent: int) -> Index:
        if (key := ("xor", a, b)) not in self.known:
            self.known[key] = self.bind(arith.xori(self.index(a), self.index(b)), extent)
        found: Index = self.known[key]
        return found

    def all_hold(self, conditions: Sequence[Within]) -> Lanes | None:
        """None if the bounds show that they do."""
        total = None
        for index, limit in conditions:
            if index.bounds[0] < 0 or index.bounds[1] >= limit:
                holds = Lanes.splat(self.holds(Within(index, limit)), BOOL, 1)
                total = holds if total is None else total & holds
        return total

    def either(self, conditions: Sequence[Within], chosen: Index, other: Index, n: int) -> Index:
        """An index below n: `chosen` if the conditions hold."""
        if (holds := self.all_hold(conditions)) is None:
            return chosen
        return self.bind_lane(holds.where(self.number(chosen), self.number(other)), 0, n)

    @contextmanager
    def only_if(self, flag: Lanes | None) -> Iterator[None]:
        if flag is None:
            yield
            return
        with self.inside(scf.IfOp(flag.scalar()).then_block):
            yield
            scf.YieldOp([])

    @contextmanager
    def when(self, *conditions: Within) -> Iterator[None]:
        with self.only_if(self.all_hold(conditions)):
            yield

    def sweep(self, count: int, body: Callable[[Index], object]) -> None:
        """The threads take the numbers below `count` in turn."""

        def step(turn: Index) -> None:
            number = turn * self.threads + self.thread
            with self.when(Within(number, count)):
                body(number)

        self.loop(Index(-(-count // self.threads)), step)

    def barrier(self) -> None:
        gpu.barrier()

    def exchanged(self, x: Lanes, mask: int) -> Lanes:
        """What the thread of this warp holds whose number differs in those bits."""
        if x.dtype.itemsize == 8:
            halves = (x.bitcast(I64) >> shift for shift in (0, 32))
            low, high = (self.exchanged(half.cast(I32), mask).cast(I64) for half in halves)
            return (high << 32 | low & 0xFFFFFFFF).bitcast(x.dtype)
        words = x.cast(I32) if x.dtype.itemsize < 4 else x
        operands = [arith.constant(scalar_type(I32), n) for n in (mask, WARP)]
        found = [
            gpu.ShuffleOp(words.scalar(lane), *operands, gpu.ShuffleMode.XOR).shuffleResult
            for lane in range(x.width)
        ]
        return Lanes.of(found, words.dtype).cast(x.dtype)


class Thread(Vectors):
    """A thread's lanes are separate registers, so it needs no masks."""

    def _guard(self, element: Guarded, conditions: list[Within]) -> Lanes:
        def for_all_lanes(condition: Within) -> Within:
            (index, limit), width = condition, self._width
            is_aligned = self._stride(index) == 1 and multiple_of(index, self._lane) == width
            if is_aligned and limit % width == 0:
                return Within(index - Index.of(self._lane), limit)
            return condition

        return super()._guard(element, [*map(for_all_lanes, conditions)])

    def _masked(self, element: Guarded, conditions: list[Within]) -> Lanes:
        def one(lane: int) -> ir.Value:
            chosen = {self._lane: Index(lane)}
            for variable, positions in self._looked_up.items():
                chosen[variable] = self._emitter.bind_lane(positions, lane, variable.extent)
            bindings = {v: index.substitute(chosen) for v, index in self._bindings.items()}
            own = [Within(index.substitute(chosen), limit) for index, limit in conditions]
            thread = Thread(self._emitter, bindings | chosen, Variable(1))
            return thread._guard(element, own).scalar()

        return Lanes.of([*map(one, range(self._width))], compute_dtype(element.dtype))
