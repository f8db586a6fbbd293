"""The machine that a module is compiled for, which the module carries as an attribute."""

from dataclasses import dataclass

import llvmlite.binding as llvm

from sporec_dialects import IRError, OpError
from sporec_dialects.dialect import decode, encode
from sporec_dialects.errors import require
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import DType, compute_dtype

_ATTRIBUTE = "ms.target"
_FEATURES = {
    "x86_64": [
        "sse2",
        "sse4.2",
        "avx",
        "avx2",
        "fma",
        "f16c",
        "bmi",
        "bmi2",
        "avx512f",
        "avx512vl",
        "avx512bw",
        "avx512dq",
    ],
    "aarch64": ["neon"],
}


@dataclass(frozen=True)
class Target:
    architecture: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    threads: int  # how finely work is split; results do not depend on it

    @staticmethod
    def for_cpu(architecture: str, features: frozenset[str], threads: int) -> "Target":
        used = tuple(name for name in _FEATURES[architecture] if name in features)
        vector_bytes = 64 if "avx512f" in used else 32 if "avx" in used else 16
        registers = 32 if "avx512f" in used or architecture == "aarch64" else 16
        return Target(architecture, used, vector_bytes, registers, threads)

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(compute_dtype(dtype).itemsize, 4)


def set_target(module: ir.Module, target: Target) -> None:
    module.operation.attributes[_ATTRIBUTE] = ir.DictAttr.get(encode(target))


def target_of(module: ir.Module) -> Target:
    """A module that names no target is given the host, with one thread."""
    if _ATTRIBUTE not in module.operation.attributes:
        features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
        set_target(module, Target.for_cpu(llvm.get_process_triple().split("-")[0], features, 1))
    try:
        attribute = module.operation.attributes[_ATTRIBUTE]
        require(isinstance(attribute, ir.DictAttr), "must be a dictionary")
        target: Target = decode(Target, attribute)
        require(target.architecture in _FEATURES, f"knows {' and '.join(_FEATURES)}")
        require({*target.features} <= {*_FEATURES[target.architecture]}, "has unknown features")
        require(target.vector_bytes in (16, 32, 64), "needs vectors of 16, 32 or 64 bytes")
        require(target.registers in (16, 32), "needs 16 or 32 registers")
        require(target.threads >= 1, "needs at least 1 thread")
    except OpError as error:
        raise IRError(module.operation.location, f"{_ATTRIBUTE} {error}") from None
    return target
