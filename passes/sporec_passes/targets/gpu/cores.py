"""The two ways to multiply tiles in shared memory: on tensor cores, and with multiply-adds."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from sporec_dialects.elements import Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import ir, llvm, nvgpu, nvvm, vector
from sporec_dialects.tensors import BF16, F16, F32, FLOATS, I8, I32, U8, DType
from sporec_passes.targets.gpu.block import WARP, Block, Thread
from sporec_passes.targets.gpu.operands import Factor, Tiles

Placed = tuple[Index, Index, Lanes]
"""Sums that lie side by side, from a row and column of the block's tile on."""

_PTX_TYPES = {F16: "f16", BF16: "bf16", F32: "tf32", I8: "s8", U8: "u8"}
_UNROLLED = "#llvm.loop_annotation<unroll = <full = true>>"
_STEP_BYTES = 32  # of the depth, in one `mma`


class TensorCores:
    """A warp takes a part of the tile, in fragments of 16 rows by 8 columns."""

    # Rows, columns and threads. A warp's part of 64 by 64 takes half of a thread's registers.
    shapes = (
        *((128, 256, 256), (128, 128, 128), (128, 128, 256)),
        *((m, n, t) for m, n in ((128, 64), (64, 128), (64, 64)) for t in (128, 256)),
        *((m, n, t) for m, n in ((128, 32), (32, 128), (64, 32), (32, 64)) for t in (128, 256)),
        (32, 32, 128),
    )
    reuse = 64  # multiply-adds in the time that it takes to fetch an element
    sum_bytes = 512  # of a thread's registers

    def __init__(
        self, lhs: Factor, rhs: Factor, shape: Sequence[int], step_bytes: int, across: int = 0
    ) -> None:
        """`across` warps stand side by side: by default, so that their parts are most square."""
        rows, columns, threads = shape
        self.dtype = F32 if lhs.element.dtype in FLOATS else I32

        def tiles(factor: Factor, size: int) -> Tiles:
            dtype = factor.element.dtype
            by_depth = factor.lies_by_depth or dtype.itemsize == 1  # bytes cannot be transposed
            swizzle = 2 if dtype == F32 and not by_depth else 1
            return Tiles(factor, dtype, size, step_bytes // dtype.itemsize, by_depth, swizzle)

        self.left, self.right = tiles(lhs, rows), tiles(rhs, columns)
        warps = threads // WARP
        counts = (n for n in (1, 2, 4, 8) if 16 * warps / rows <= n <= min(warps, columns / 16))
        self._across = across or min(counts, key=lambda n: rows * n // warps + columns // n)
        self._height, self._width = rows * self._across // warps, columns // self._across

    @staticmethod
    def take(lhs: DType, rhs: DType, tf32: bool) -> bool:
        return lhs in _PTX_TYPES and rhs in _PTX_TYPES and (lhs != F32 or tf32)

    def zeros(self) -> list[Lanes]:
        return [Lanes.constant(0, self.dtype, 4)] * (self._height // 16 * self._width // 8)

    def _corner(self, block: Block) -> tuple[Index, Index]:
        down, right = divmod(block.thread // WARP, self._across)
        return down * self._height, right * self._width

    def rows(self, block: Block, slot: Index, depth: int) -> list[list[ir.Value]]:
        """The warp's left fragments at that depth."""
        tops = (self._corner(block)[0] + at for at in range(0, self._height, 16))
        return [_fragments(block, self.left, slot, top, depth, is_left=True) for top in tops]

    def multiply(
        self,
        block: Block,
        slot: Index,
        totals: Sequence[Lanes],
        given: Callable[[int], list[list[ir.Value]]] | None = None,
    ) -> Sequence[Lanes]:
        """The left fragments may be `given`, for each depth."""
        _, left = self._corner(block)
        for depth in range(0, self.left.step, _STEP_BYTES // self.left.dtype.itemsize):
            rows = given(depth) if given else self.rows(block, slot, depth)
            pairs = [
                _fragments(block, self.right, slot, left + at, depth, is_left=False)
                for at in range(0, self._width, 16)
            ]
            columns = [words[at : at + 2] for words in pairs for at in (0, 2)]
            factors = zip(itertools.product(rows, columns), totals, strict=True)
            totals = [self._mma(a, b, total) for (a, b), total in factors]
        return totals

    def _mma(self, a: Sequence[ir.Value], b: Sequence[ir.Value], total: Lanes) -> Lanes:
        scalar, depth = scalar_type(self.dtype), _STEP_BYTES // self.left.dtype.itemsize
        kinds = [nvvm.MMATypes[_PTX_TYPES[x.dtype]] for x in (self.left, self.right)]
        result = nvvm.MmaOp(
            llvm.StructType.get_literal([scalar] * 4),
            ir.Attribute.parse(f"#nvvm.shape<m = 16, n = 8, k = {depth}>"),
            nvvm.MMALayout.row,
            nvvm.MMALayout.col,
            a,
            b,
            [*map(total.scalar, range(4))],
            intOverflowBehavior=nvvm.MMAIntOverflow.wrapped if self.dtype == I32 else None,
            multiplicandAPtxType=kinds[0],
            multiplicandBPtxType=kinds[1],
        ).result
        return Lanes.of([llvm.extractvalue(scalar, result, [i]) for i in range(4)], self.dtype)

    def results(self, block: Block, totals: Sequence[Lanes]) -> Iterator[Placed]:
        (top, left), (group, member) = self._corner(block), divmod(block.thread % WARP, 4)
        places = itertools.product(range(0, self._height, 16), range(0, self._width, 8))
        for (row, column), total in zip(places, totals, strict=True):
            for half in (0, 1):
                yield (
                    top + row + group + 8 * half,
                    left + column + member * 2,
                    total.part(2 * half, 2),
                )


def _quarter(number: Index, is_left: bool) -> tuple[Index, Index]:
    """Which half of a fragment's free axis and of its depth a register holds."""
    major, minor = divmod(number, 2)
    return (minor, major) if is_left else (major, minor)


def _fragments(
    block: Block, tiles: Tiles, slot: Index, free: Index, depth: int, is_left: bool
) -> list[ir.Value]:
    """Four registers of each thread, for 16 rows or columns and one step of an `mma`."""
    lane = block.thread % WARP
    if tiles.dtype == F32 and not tiles.by_depth:  # `ldmatrix` transposes only halves of words
        (group, member), words = divmod(lane, 4), []
        for number in range(4):
            aside, ahead = _quarter(Index(number), is_left)
            at = tiles.offset(block, slot, free + aside * 8 + group, ahead * 4 + member + depth)
            load = Load(F32, tiles.buffer, at)
            words.append(Thread(block, {}, Variable(1)).value(load).scalar())
    else:
        (aside, ahead), line = _quarter(lane // 8, is_left), lane % 8
        at = tiles.offset(
            block,
            slot,
            free + aside * 8 + line * tiles.by_depth,
            ahead * tiles.chunk + line * (not tiles.by_depth) + depth,
        )
        type_ = ir.VectorType.get([4, 4 // tiles.dtype.itemsize], scalar_type(tiles.dtype))
        loaded = nvgpu.ldmatrix(
            type_, block.buffers[tiles.buffer], [block.address(at)], not tiles.by_depth, 4
        )
        words = [vector.extract(loaded, [], [i, 0][: 1 + (tiles.dtype == F32)]) for i in range(4)]
    if tiles.dtype == F32:
        return [nvvm.convert_float_to_tf32(x, rnd=nvvm.FPRoundingMode.RNA) for x in words]
    return [register(x, tiles.dtype) for x in words]


def register(word: ir.Value, dtype: DType) -> ir.Value:
    """A vector of 32 bits, in the type that NVVM's `mma` takes."""
    return word if dtype == F16 else llvm.bitcast(scalar_type(I32), word)


class Registers:
    """A thread takes up to 8 by 8 sums. Threads form rows of 16, and a warp is 4 by 8 of them."""

    shapes = (
        *((m, n, 256) for m in (128, 64, 32) for n in (128, 64, 32)),
        *((m, n, 128) for m, n in ((64, 64), (32, 32), (64, 16), (16, 16))),
    )
    reuse, sum_bytes = 16, 256

    def __init__(self, lhs: Factor, rhs: Factor, shape: Sequence[int], step_bytes: int) -> None:
        rows, columns, threads = shape
        own = lhs.element.dtype
        self.dtype = own if own.itemsize >= 4 else I32
        step = step_bytes // self.dtype.itemsize
        self.left, self.right = (
            Tiles(x, self.dtype, size, step, x.lies_by_depth, int(x.lies_by_depth))
            for x, size in ((lhs, rows), (rhs, columns))
        )
        self._threads = threads // 16, 16

    def zeros(self) -> list[Lanes]:
        zero = Lanes.constant(0, self.dtype, self.right.size // 16)
        return [zero] * (self.left.size // self._threads[0])

    def _runs(self, block: Block, side: int) -> tuple[list[Index], int]:
        """Where the thread's runs of rows, or of columns, start; and their length."""
        tiles, threads = (self.left, self.right)[side], self._threads[side]
        warp, lane = divmod(block.thread, WARP)
        own = warp % 2 * 8 + lane % 8 if side else warp // 2 * 4 + lane // 8
        count = tiles.size // threads
        length = 1 if tiles.by_depth else min(count, tiles.chunk)
        return [(own + at * threads) * length for at in range(count // length)], length

    def _read(self, block: Block, side: int, slot: Index, depth: Index) -> list[list[ir.Value]]:
        """The thread's elements at each depth of one chunk."""
        tiles, (starts, length) = (self.left, self.right)[side], self._runs(block, side)

        def run(free: Index, depth: Index, width: int) -> list[ir.Value]:
            lane = Variable(width)
            offset = tiles.offset(block, slot, free, depth) + Index.of(lane)
            lanes = Thread(block, {}, lane).value(Load(self.dtype, tiles.buffer, offset))
            return [*map(lanes.scalar, range(width))]

        if tiles.by_depth:
            return [*map(list, zip(*(run(at, depth, tiles.chunk) for at in starts), strict=True))]
        return [
            [x for at in starts for x in run(at, depth + i, length)] for i in range(tiles.chunk)
        ]

    def multiply(self, block: Block, slot: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
        def step(number: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
            sides = (self._read(block, side, slot, number * self.left.chunk) for side in (0, 1))
            for rows, columns in zip(*sides, strict=True):
                right = Lanes.of(columns, self.dtype)
                totals = [
                    Lanes.splat(x, self.dtype, right.width).multiply_add(right, total)
                    for x, total in zip(rows, totals, strict=True)
                ]
            return totals

        totals = block.fold(Index(self.left.step // self.left.chunk), totals, step)
        # Unrolled, a chunk's loads overlap the chunk before. LLVM does that faster than Python.
        totals[0].value.owner.attributes["loop_annotation"] = ir.Attribute.parse(_UNROLLED)
        return totals

    def results(self, block: Block, totals: Sequence[Lanes]) -> Iterator[Placed]:
        (tops, height), (lefts, width) = self._runs(block, 0), self._runs(block, 1)
        for row, total in zip(
            (top + i for top in tops for i in range(height)), totals, strict=True
        ):
            for at, column in enumerate(lefts):
                yield row, column, total.part(at * width, width)
