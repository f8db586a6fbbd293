"""The machine that a module is compiled for, which the module carries as an attribute."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from sporec_dialects import IRError, Node, OpError, ops
from sporec_dialects.attributes import decode, encode
from sporec_dialects.errors import require
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import BF16, DType, compute_dtype
from sporec_runtime.ascend.hardware import POOL_BYTES
from sporec_runtime.plan import ASCEND

GPU_ARCHITECTURES = ("sm_80", "sm_90", "sm_90a")

_ATTRIBUTE = "ms.target"
_SMALLEST_L1, _SMALLEST_L2 = 8 << 10, 64 << 10
_FEATURES = {
    "x86_64": """sse2 sse4.2 avx avx2 fma f16c bmi bmi2 avx512f avx512vl avx512bw avx512dq
        avx512bf16 avx512vnni avxvnni""".split(),
    "aarch64": ["neon", "bf16", "dotprod"],
}
_FOR_BFLOAT, _FOR_INTEGERS = {"avx512bf16", "bf16"}, {"avx512vnni", "avxvnni", "dotprod"}


@dataclass(frozen=True)
class Target:
    architecture: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    threads: int  # how finely work is split; results do not depend on it
    l1_bytes: int = 32 << 10  # of one core's data caches
    l2_bytes: int = 512 << 10
    winograd: bool = True
    kind = "cpu"

    @staticmethod
    def for_cpu(
        architecture: str, features: frozenset[str], threads: int, caches: tuple[int, int] = (0, 0)
    ) -> "Target":
        """A cache of unknown or implausible size is taken to be a common one."""
        used = tuple(name for name in _FEATURES[architecture] if name in features)
        vector_bytes = 64 if "avx512f" in used else 32 if "avx" in used else 16
        registers = 32 if "avx512f" in used or architecture == "aarch64" else 16
        is_known = caches[0] >= _SMALLEST_L1 and caches[1] >= _SMALLEST_L2
        target = Target(architecture, used, vector_bytes, registers, threads)
        return replace(target, l1_bytes=caches[0], l2_bytes=caches[1]) if is_known else target

    def needed_for(self, nodes: Collection[Node]) -> "Target":
        """Without features that these cannot use, so that the saved code runs on more machines."""
        unused = set[str]()
        if not any(x.dtype == BF16 for node in nodes for x in (*node.operands, *node.results)):
            unused |= _FOR_BFLOAT
        if not any(isinstance(node.op, ops.IntegerConv | ops.IntegerMatMul) for node in nodes):
            unused |= _FOR_INTEGERS
        return replace(self, features=tuple(x for x in self.features if x not in unused))

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(compute_dtype(dtype).itemsize, 4)


@dataclass(frozen=True)
class GpuTarget:
    architecture: str  # one of `GPU_ARCHITECTURES`
    matmul_tf32: bool = False
    conv_tf32: bool = False
    host: str = ""  # the CPU architecture for which the simulator's code is made too, if any
    features: tuple[str, ...] = ()  # of that CPU
    kind = "gpu"

    def needed_for(self, nodes: Collection[Node]) -> "GpuTarget":
        return self

    def simulated_on(self, cpu: Target) -> "GpuTarget":
        return replace(self, host=cpu.architecture, features=cpu.needed_for(()).features)


@dataclass(frozen=True)
class AscendTarget:
    architecture: str
    host: str = ""  # the CPU architecture for which the simulator's code is made, if any
    features: tuple[str, ...] = ()  # of that CPU
    memory_bytes: int = POOL_BYTES
    loop_steps: int = 1024  # that a loop can record for its gradient
    narrows: bool = True  # products of f32 may be done in f16
    is_sunk: bool = False  # the device loops over batches
    kind = "ascend"

    def needed_for(self, nodes: Collection[Node]) -> "AscendTarget":
        return self

    def simulated_on(self, cpu: Target) -> "AscendTarget":
        return replace(self, host=cpu.architecture, features=cpu.needed_for(()).features)

    @property
    def cpu(self) -> Target:
        """For the AI CPU's kernels and the host's. Unless it is simulated, the AI CPU is an Arm."""
        cpu = Target.for_cpu(self.host or "aarch64", frozenset(self.features), 1)
        return replace(cpu, winograd=False)


AnyTarget = Target | GpuTarget | AscendTarget
_DEVICES = {**dict.fromkeys(GPU_ARCHITECTURES, GpuTarget), ASCEND: AscendTarget}


def set_target(module: ir.Module, target: AnyTarget) -> None:
    module.operation.attributes[_ATTRIBUTE] = ir.DictAttr.get(encode(target))


def _host() -> Target:
    features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    return Target.for_cpu(llvm.get_process_triple().split("-")[0], features, 1)


def cpu_target(module: ir.Module) -> Target:
    """The module's own, if that is a CPU."""
    return own if isinstance(own := target_of(module), Target) else _host()


def gpu_target(module: ir.Module, arch: str = "", tf32: str = "") -> GpuTarget:
    """The module's own, if that is a GPU, with the options of a pass."""
    target = own if isinstance(own := target_of(module), GpuTarget) else GpuTarget("sm_80")
    location = module.operation.location
    if arch not in ("", *GPU_ARCHITECTURES):
        raise IRError(location, f"needs one of {', '.join(GPU_ARCHITECTURES)}, got {arch!r}")
    if tf32 not in ("", "true", "false"):
        raise IRError(location, f"needs 'true' or 'false' for tf32, got {tf32!r}")
    if tf32:
        target = replace(target, matmul_tf32=tf32 == "true", conv_tf32=tf32 == "true")
    return replace(target, architecture=arch or target.architecture)


def ascend_target(module: ir.Module, sink: str = "", memory: str = "") -> AscendTarget:
    """The module's own, if that is an Ascend, with the options of a pass."""
    target = own if isinstance(own := target_of(module), AscendTarget) else AscendTarget(ASCEND)
    location = module.operation.location
    if sink not in ("", "true", "false"):
        raise IRError(location, f"needs 'true' or 'false' for sink, got {sink!r}")
    if memory and not (memory.isdecimal() and int(memory) <= POOL_BYTES):
        raise IRError(location, f"needs at most {POOL_BYTES} bytes of memory, got {memory!r}")
    is_sunk = sink == "true" if sink else target.is_sunk
    return replace(target, is_sunk=is_sunk, memory_bytes=int(memory or target.memory_bytes))


def target_of(module: ir.Module) -> AnyTarget:
    """A module that names no target is given the host, with one thread."""
    if _ATTRIBUTE not in module.operation.attributes:
        set_target(module, _host())
    try:
        attribute = module.operation.attributes[_ATTRIBUTE]
        require(isinstance(attribute, ir.DictAttr), "must be a dictionary")
        name = str(attribute["architecture"]) if "architecture" in attribute else ""
        if kind := _DEVICES.get(name.strip('"')):
            device: GpuTarget | AscendTarget = decode(kind, attribute)
            require(device.host in ("", *_FEATURES), "has an unknown host")
            require({*device.features} <= {*_FEATURES.get(device.host, ())}, "has unknown features")
            return device
        target: Target = decode(Target, attribute)
        known = ", ".join([*_FEATURES, *_DEVICES])
        require(target.architecture in _FEATURES, f"knows {known}")
        require({*target.features} <= {*_FEATURES[target.architecture]}, "has unknown features")
        require(target.vector_bytes in (16, 32, 64), "needs vectors of 16, 32 or 64 bytes")
        require(target.registers in (16, 32), "needs 16 or 32 registers")
        require(target.l1_bytes >= _SMALLEST_L1, "needs an L1 of at least 8 KiB")
        require(target.l2_bytes >= _SMALLEST_L2, "needs an L2 of at least 64 KiB")
        require(target.threads >= 1, "needs at least 1 thread")
    except OpError as error:
        raise IRError(module.operation.location, f"{_ATTRIBUTE} {error}") from None
    return target
