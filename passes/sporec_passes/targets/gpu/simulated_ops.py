"""The NVVM ops that the simulator knows, each with the hook that stands for it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sporec_dialects.mlir import ir, nvvm

_MMA_DEPTHS = {"f16": 16, "bf16": 16, "tf32": 8, "s8": 32, "u8": 32}
_LDMATRIX_ROW_BYTES = 16


class Hook(NamedTuple):
    """A function of runtime/src/simulator, which takes the op's operands and then `constants`."""

    name: str
    bytes: int = 0  # that it accesses
    alignment: int = 0
    constants: tuple[int, ...] = ()
    deferred: int = 0  # of the first operands, which come last since their size varies


def _word(op: ir.OpView, name: str, default: str = "") -> str:
    """The value of an enum, which prints as #nvvm.kind<word> or #nvvm<kind word>."""
    if name not in op.attributes:
        return default
    return str(op.attributes[name]).replace("<", " ").split()[-1].removesuffix(">")


def _barrier(op: nvvm.BarrierOp) -> Hook | None:
    return {0: Hook("barrier"), 2: Hook("barrier.group")}.get(len(op.operands))


def _shuffle(op: nvvm.ShflOp) -> Hook:
    return Hook(f"shfl.{_word(op, 'kind')}")


def _load_matrix(op: nvvm.LdMatrixOp) -> Hook | None:
    if _word(op, "eltType") != "b16" or "m = 8, n = 8" not in str(op.shape):
        return None
    name = f"ldmatrix.x{op.num.value}{'.trans' * (_word(op, 'layout') == 'col')}"
    return Hook(name, _LDMATRIX_ROW_BYTES, _LDMATRIX_ROW_BYTES)


def _mma(op: nvvm.MmaOp) -> Hook | None:
    a, b = (_word(op, f"multiplicand{side}PtxType", "f16") for side in "AB")
    is_known = (
        f"m = 16, n = 8, k = {_MMA_DEPTHS.get(a)}>" in str(op.shape)
        and (_word(op, "layoutA"), _word(op, "layoutB")) == ("row", "col")
        and len(op.operandC) == len(op.result.type.body) == 4
    )
    saturates = _word(op, "intOverflowBehavior") == "satfinite"
    return Hook(f"mma.{a}.{b}{'.satfinite' * saturates}") if is_known else None


def _to_tf32(op: nvvm.ConvertFloatToTF32Op) -> Hook | None:
    is_known = _word(op, "rnd") == "rna" and _word(op, "sat", "none") == "none" and not op.relu
    return Hook("cvt.rna.tf32") if is_known else None


def _start_copy(op: nvvm.CpAsyncOp) -> Hook:
    size = op.size.value
    return Hook("cp.async", size, size, (size,) if op.cpSize is None else ())


def _load_box(op: nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp) -> Hook | None:
    rank = len(op.coordinates)
    is_known = rank > 1 and len(op.operands) == rank + 3 and _word(op, "mode", "tile") == "tile"
    return Hook(f"tma.load.{rank}d") if is_known else None


def _wgmma(op: nvvm.WgmmaMmaAsyncOp) -> Hook | None:
    kind, columns = _word(op, "typeA"), 2 * len(op.inouts.type.body)
    is_known = (
        kind == _word(op, "typeB") != "tf32"
        and f"m = 64, n = {columns}, k = {_MMA_DEPTHS.get(kind)}>" in str(op.shape)
        and _word(op, "typeD") in ("f32", "s32")
        and _word(op, "scaleA") == _word(op, "scaleB") == "one"
        and _word(op, "satfinite", "wrapped") == "wrapped"
    )
    transposes = _word(op, "layoutA") == "col", _word(op, "layoutB") == "row"
    constants = (*map(int, transposes), columns, int(_word(op, "scaleD") == "one"))
    return Hook(f"wgmma.{kind}", constants=constants, deferred=1) if is_known else None


def _with_operands(count: int, hook: Hook, op: ir.OpView) -> Hook | None:
    return hook if len(op.operands) == count and not len(op.results) else None


def _plain(name: str, op: ir.OpView) -> Hook:
    return Hook(name)


HOOKS: dict[str, Callable[[ir.OpView], Hook | None]] = {
    **{
        f"nvvm.read.ptx.sreg.{name}": partial(_plain, name)
        for name in ("tid.x", "ntid.x", "ctaid.x", "nctaid.x", "laneid")
    },
    "nvvm.barrier": _barrier,
    "nvvm.shfl.sync": _shuffle,
    "nvvm.ldmatrix": _load_matrix,
    "nvvm.mma.sync": _mma,
    "nvvm.convert.float.to.tf32": _to_tf32,
    "nvvm.cp.async.shared.global": _start_copy,
    "nvvm.cp.async.commit.group": partial(_plain, "cp.async.commit_group"),
    "nvvm.cp.async.wait.group": lambda op: Hook("cp.async.wait_group", constants=(op.n.value,)),
    "nvvm.mbarrier.init": partial(_with_operands, 2, Hook("mbarrier.init")),
    "nvvm.mbarrier.arrive": partial(_with_operands, 1, Hook("mbarrier.arrive", constants=(0,))),
    "nvvm.mbarrier.arrive.expect_tx": partial(_with_operands, 2, Hook("mbarrier.arrive")),
    "nvvm.mbarrier.try_wait.parity": partial(_plain, "mbarrier.wait"),
    "nvvm.fence.mbarrier.init": partial(_plain, "fence.mbarrier_init"),
    "nvvm.cp.async.bulk.tensor.shared.cluster.global": _load_box,
    "nvvm.setmaxregister": partial(_plain, "setmaxnreg"),
    "nvvm.wgmma.mma_async": _wgmma,
    "nvvm.wgmma.fence.aligned": partial(_plain, "wgmma.fence"),
    "nvvm.wgmma.commit.group.sync.aligned": partial(_plain, "wgmma.commit_group"),
    "nvvm.wgmma.wait.group.sync.aligned": lambda op: Hook(
        "wgmma.wait_group", constants=(op.group.value,)
    ),
}
"""Each gives None for a form of its op that is not simulated."""
