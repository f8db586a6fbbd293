"""The instructions of sm_90a: mbarriers, loads by the tensor memory accelerator, and `wgmma`."""

from collections.abc import Callable, Iterator, Sequence

from sporec_dialects.elements import Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, ir, llvm, memref, nvvm, scf
from sporec_dialects.tensors import BF16, F16, F32, FLOATS, I8, I32, I64, U8, TensorType
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import CHUNK, WARP, Block
from sporec_passes.targets.gpu.cards import SHARED_SPACE
from sporec_passes.targets.gpu.cores import Placed
from sporec_passes.targets.gpu.operands import Factor
from sporec_passes.targets.gpu.sweeps import bound
from sporec_runtime.plan import TensorMap

GROUP, GROUP_ROWS = 4 * WARP, 64  # the threads of a warpgroup, and the rows that they multiply
LINE = 128  # bytes, whose chunks are permuted by the line's number
_STEP_BYTES = 32  # of the depth, in one `wgmma`
_CLUSTER = 7  # an address space
_MOST_AXES, _PATIENCE = 5, 10_000_000  # of a tensor map; nanoseconds before a wait tries again
_TYPES = {F16: "f16", BF16: "bf16", I8: "s8", U8: "u8"}


def _word(block: Block, index: Index | int) -> ir.Value:
    return block.number(Index() + index).cast(I32).scalar()


def _address(block: Block, offset: Index) -> ir.Value:
    """Of a byte of shared memory, as an i32."""
    start = memref.extract_aligned_pointer_as_index(block.view(0, TensorType((1,), U8)))
    return arith.addi(arith.index_cast(scalar_type(I32), start), _word(block, offset))


def _pointer(block: Block, offset: Index) -> ir.Value:
    return llvm.inttoptr(llvm.PointerType.get(SHARED_SPACE), _address(block, offset))


class Barriers:
    """An mbarrier for each slot of a ring. Turns take the slots in order, each for one phase."""

    def __init__(self, start: int, slots: int) -> None:
        self._start, self._slots, self.end = start, slots, start + 8 * slots

    def at(self, block: Block, turn: Index) -> ir.Value:
        return _pointer(block, turn % self._slots * 8 + self._start)

    def initialize(self, block: Block, arrivals: int) -> None:
        for slot in range(self._slots):
            nvvm.MBarrierInitOp(self.at(block, Index(slot)), _word(block, arrivals))

    def arrive(self, block: Block, turn: Index) -> None:
        nvvm.MBarrierArriveOp(self.at(block, turn), results=[])

    def expect(self, block: Block, turn: Index, size: int) -> None:
        """Arrives, but the phase lasts until so many bytes have been loaded."""
        nvvm.MBarrierArriveExpectTxOp(self.at(block, turn), _word(block, size), results=[])

    def wait(self, block: Block, turn: Index) -> None:
        """Until the turn's phase ends. Those of the lap before the first count as ended."""
        parity = _word(block, turn // self._slots % 2)
        nvvm.MBarrierTryWaitParityOp(self.at(block, turn), parity, _word(block, _PATIENCE))


class Matrix:
    """A factor with a constant stride along each axis, which a tensor map can describe."""

    def __init__(self, factor: Factor) -> None:
        self._element, self.by_depth = factor.element, factor.lies_by_depth
        self.dtype, self.step = factor.element.dtype, LINE // factor.element.dtype.itemsize
        self._free, self._depth = Variable(factor.count), Variable(factor.length)
        self._offset = Index()
        if isinstance(self._element, Load):
            point = bound(factor.free, Index.of(self._free))
            point |= bound(factor.depth, Index.of(self._depth))
            self._offset = self._element.offset.substitute(point).without_remainders()
        self._axes = sorted({*self._offset.variables()}, key=lambda x: self._offset.terms.get(x, 0))

    def is_mappable(self) -> bool:
        """Only 16-bit elements can be multiplied from lines that run across the depth."""
        offset, size = self._offset, self.dtype.itemsize
        inner, outer = (self._free, self._depth)[:: -1 if self.by_depth else 1]
        others = [stride for atom, stride in offset.terms.items() if atom is not inner]
        return (
            self.dtype in _TYPES
            and (self.by_depth or size == 2)
            and {*offset.terms} == {*self._axes} >= {inner, outer}
            and all(isinstance(atom, Variable) for atom in offset.terms)
            and offset.terms[inner] == 1
            and len(self._axes) <= _MOST_AXES
            and all(stride > 0 for stride in others)
            and all(x * size % CHUNK == 0 for x in (offset.constant, *others))
        )

    def _lines_of_box(self, size: int) -> int:
        """How much of the free axis a load takes."""
        return size if self.by_depth else self.step

    def tensor_map(self, size: int) -> TensorMap:
        """For tiles with so many rows or columns."""
        assert isinstance(self._element, Load)
        box = {self._free: self._lines_of_box(size), self._depth: self.step}
        itemsize = self.dtype.itemsize
        return TensorMap(
            self._element.buffer,
            self._offset.constant * itemsize,
            self.dtype.name,
            tuple(axis.extent for axis in self._axes),
            tuple(self._offset.terms[axis] * itemsize for axis in self._axes[1:]),
            tuple(box.get(axis, 1) for axis in self._axes),
            LINE,
        )

    def load(
        self,
        block: Block,
        map_: ir.Value,
        fixed: Bindings,
        corner: tuple[Index, Index],
        size: int,
        slot: Index,
        barrier: ir.Value,
    ) -> None:
        """Starts to fill the slot at that byte. What lies beyond the factor's edges is zero."""
        for at in range(0, size, self._lines_of_box(size)):
            point = {**fixed, self._free: corner[0] + at, self._depth: corner[1]}
            to = llvm.addrspacecast(
                llvm.PointerType.get(_CLUSTER), _pointer(block, slot + at * LINE)
            )
            place = [_word(block, point[axis]) for axis in self._axes]
            nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp(to, map_, place, barrier, [])

    def descriptor(self, block: Block, tile: Index, part: int) -> ir.Value:
        """Tells `wgmma` where a part of the depth lies, in the tile at that byte."""
        ahead = part * _STEP_BYTES * (1 if self.by_depth else self.step)
        start = Lanes.splat(_address(block, tile + ahead), I32, 1)
        next_box = CHUNK if self.by_depth else self.step * LINE  # unused if by depth
        layout = 1 << 62 | (8 * LINE >> 4) << 32 | (next_box >> 4) << 16  # 1 is this swizzle
        return (((start & 0x3FFFF) >> 4).cast(I64) | layout).scalar()


class Warpgroup(Block):
    """Four warps of a block, which multiply together, and sweep like a block of their own."""

    def __init__(self, block: Block) -> None:
        vars(self).update(vars(block.on(block.buffers)))
        (self.group, self.thread), self.threads = divmod(block.thread, GROUP), GROUP

    def barrier(self) -> None:
        nvvm.BarrierOp(barrierId=_word(self, self.group + 1), numberOfThreads=_word(self, GROUP))


class Sums:
    """A warpgroup's part of the result, in its registers."""

    def __init__(self, group: Warpgroup, left: Matrix, right: Matrix, columns: int) -> None:
        self._group, self._left, self._right, self._columns = group, left, right, columns
        self._dtype = F32 if left.dtype in FLOATS else I32
        self._type = llvm.StructType.get_literal([scalar_type(self._dtype)] * (columns // 2))
        self._value: ir.Value | None = None

    def multiply(self, left: Index, right: Index) -> None:
        """Starts to add the product of the tiles at those bytes."""
        kind, depth = nvvm.WGMMATypes[_TYPES[self._left.dtype]], self._left.step
        parts, layouts = LINE // _STEP_BYTES, nvvm.MMALayout
        shape = f"#nvvm.shape<m = {GROUP_ROWS}, n = {self._columns}, k = {depth // parts}>"
        nvvm.WgmmaFenceAlignedOp()
        for part in range(parts):
            # The first ignores what the registers hold: zeroing them makes ptxas serialise all.
            is_first = self._value is None
            self._value = nvvm.WgmmaMmaAsyncOp(
                self._type,
                llvm.UndefOp(self._type).result if is_first else self._value,
                self._left.descriptor(self._group, left, part),
                self._right.descriptor(self._group, right, part),
                ir.Attribute.parse(shape),
                kind,
                kind,
                nvvm.WGMMATypes.f32 if self._dtype == F32 else nvvm.WGMMATypes.s32,
                nvvm.WGMMAScaleOut.zero if is_first else nvvm.WGMMAScaleOut.one,
                nvvm.WGMMAScaleIn.one,
                nvvm.WGMMAScaleIn.one,
                layouts.row if self._left.by_depth else layouts.col,
                layouts.col if self._right.by_depth else layouts.row,
            ).result
        nvvm.WgmmaGroupSyncAlignedOp()

    def wait(self, unfinished: int) -> None:
        """Until no more than so many of the last products are."""
        nvvm.WgmmaWaitGroupSyncOp(unfinished)

    def loop(self, count: int, body: Callable[[Index], None]) -> None:
        group = self._group
        loop = scf.ForOp(group.index(0), group.index(count), group.index(1), [self._value])
        with group.inside(loop.body):
            (self._value,) = loop.inner_iter_args
            body(group.bind(loop.induction_variable, count))
            scf.YieldOp([self._value])
        self._value = loop.result

    def placed(self, columns: Sequence[int]) -> Iterator[Placed]:
        """Those in a range of the columns, counted from its start."""
        warp, lane = divmod(self._group.thread, WARP)
        for column in columns[::8]:
            for half in (0, 1):
                first, scalar = column // 2 + 2 * half, scalar_type(self._dtype)
                pair = [llvm.extractvalue(scalar, self._value, [first + i]) for i in (0, 1)]
                yield (
                    warp * 16 + lane // 4 + 8 * half,
                    lane % 4 * 2 + column - columns[0],
                    Lanes.of(pair, self._dtype),
                )
