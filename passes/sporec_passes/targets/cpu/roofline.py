"""Two programs that show what a machine can do: one only multiplies, and one only reads."""

from collections.abc import Callable, Sequence

from sporec_dialects import new_context
from sporec_dialects.elements import Load
from sporec_dialects.exclusion import compiler_lock
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import F32, TensorType
from sporec_passes.target import Target
from sporec_passes.targets.cpu.lower import write_items
from sporec_passes.targets.cpu.machine import assembler
from sporec_passes.targets.emitter import Emitter, Vectors
from sporec_runtime import plan

_ITEMS, _CHAINS = 64, 12  # enough independent sums to hide any core's latency
_STEPS, _READ_BYTES = 20_000, 1 << 27

_Read = Callable[[Index], Lanes]


def multiplying(target: Target) -> tuple[plan.Plan, int]:
    """The plan, and its floating-point operations."""
    lanes = target.lanes(F32)

    def step(read: _Read, at: Index, totals: Sequence[Lanes]) -> list[Lanes]:
        return [total.multiply_add(0.5, 1) for total in totals]

    return _plan(target, _STEPS, _CHAINS, step), 2 * lanes * _CHAINS * _STEPS * _ITEMS


def reading(target: Target) -> tuple[plan.Plan, int]:
    """The plan, and the bytes that it reads, which are more than a cache holds."""
    steps = _READ_BYTES // (_ITEMS * _CHAINS * target.vector_bytes)

    def step(read: _Read, at: Index, totals: Sequence[Lanes]) -> list[Lanes]:
        return [total + read(at * _CHAINS + i) for i, total in enumerate(totals)]

    vectors = steps * _CHAINS
    return _plan(target, steps, vectors, step), vectors * _ITEMS * target.vector_bytes


def _plan(
    target: Target,
    steps: int,
    vectors: int,
    step: Callable[[_Read, Index, Sequence[Lanes]], list[Lanes]],
) -> plan.Plan:
    """Each item has `vectors` of the argument, and carries some through the steps."""
    lane = Variable(target.lanes(F32))
    types = [TensorType((_ITEMS * count * lane.extent,), F32) for count in (vectors, 1)]

    def emit(emitter: Emitter, item: Index) -> None:
        def read(at: Index) -> Lanes:
            offset = (item * vectors + at) * lane.extent + Index.of(lane)
            return Vectors(emitter, {}, lane).value(Load(F32, 0, offset))

        first = [read(Index(i)) for i in range(_CHAINS)]
        total, *rest = emitter.fold(Index(steps), first, lambda at, old: step(read, at, old))
        offset = item * lane.extent + Index.of(lane)
        Vectors(emitter, {}, lane).store(1, offset, sum(rest, total), F32)

    with compiler_lock, new_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            write_items("roofline", [*types, TensorType((0,), F32)], _ITEMS, emit)
        kernels = assembler(module, target)()
    argument, result = (plan.TensorSpec(type_.shape, F32.name) for type_ in types)
    buffers = (plan.Buffer(plan.Space.ARGUMENT, 0), plan.Buffer(plan.Space.RESULT, 0))
    return plan.Plan(
        target.architecture,
        target.features,
        tuple(kernels),
        arguments=(argument,),
        parameters=(),
        updated=(),
        results=(result,),
        constants=(),
        arena_bytes=0,
        prepared_bytes=0,
        setup=(),
        tasks=(plan.Launch(0, buffers, ""),),
    )
