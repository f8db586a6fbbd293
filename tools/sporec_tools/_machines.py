"""The machine that `ms-compile` compiles for, from its options."""

from dataclasses import replace

from sporec import _devices
from sporec_passes import GPU_ARCHITECTURES, Target
from sporec_passes.target import AnyTarget
from sporec_runtime.plan import ASCEND

_THREADS = 8  # of a machine that is not this one
# Each feature's architecture, and the features that LLVM then uses unasked.
_FEATURES = {
    "x86_64": {
        "sse2": "",
        "sse4.2": "sse2",
        "avx": "sse4.2",
        "avx2": "avx",
        "fma": "avx",
        "f16c": "avx",
        "bmi": "",
        "bmi2": "",
        "avxvnni": "avx2",
        "avx512f": "avx2 fma f16c",
        "avx512vl": "avx512f",
        "avx512bw": "avx512f",
        "avx512dq": "avx512f",
        "avx512vnni": "avx512f",
        "avx512bf16": "avx512bw",
    },
    "aarch64": {"neon": "", "dotprod": "neon", "bf16": "neon"},
}
_CPUS = {
    "x86-64": ("x86_64", "sse2"),
    "x86-64-v2": ("x86_64", "sse4.2"),
    "x86-64-v3": ("x86_64", "avx2 fma f16c bmi bmi2"),
    "x86-64-v4": ("x86_64", "avx512vl avx512bw avx512dq bmi bmi2"),
    "aarch64": ("aarch64", "neon"),
}
_SPELLINGS = {"x86_64": "x86-64", "amd64": "x86-64", "arm64": "aarch64"}
_KINDS = {
    **dict.fromkeys(["native", *_CPUS], "cpu"),
    **dict.fromkeys(GPU_ARCHITECTURES, "gpu"),
    ASCEND: "ascend",
}


def machine(kind: str | None, arch: str | None, features: str, threads: int | None) -> AnyTarget:
    """What is not given follows from the rest, or else is this machine's."""
    arch = _SPELLINGS.get(arch or "", arch)
    if arch is not None and arch not in _KINDS:
        raise ValueError(f"--arch needs one of {', '.join(_KINDS)}, got {arch!r}")
    kind = kind or _KINDS[arch or "native"]
    if arch and _KINDS[arch] != kind:
        raise ValueError(f"--arch {arch} is for --target {_KINDS[arch]}, not {kind}")
    if kind == "cpu":
        cpu = _cpu(arch, features.replace(",", " ").split())
        return replace(cpu, threads=threads or cpu.threads)
    if features or threads:
        raise ValueError(f"--features and --threads are for --target cpu, not {kind}")
    device = _devices.gpu_target() if kind == "gpu" else _devices.ascend_target()
    return replace(device, architecture=arch or device.architecture)


def _cpu(arch: str | None, added: list[str]) -> Target:
    host = _devices.host_target()
    if arch == "native" or not (arch or added):
        if added:
            raise ValueError("--features describes another machine, so --arch cannot be native")
        return host
    architecture, base = _CPUS[arch or _SPELLINGS.get(host.architecture, host.architecture)]
    known = _FEATURES[architecture]
    names = [*base.split(), *(name.removeprefix("+") for name in added)]
    for name in names:  # which grows
        if name not in known:
            raise ValueError(f"{architecture} has no feature {name!r}, only {', '.join(known)}")
        names += known[name].split()
    return replace(Target.for_cpu(architecture, frozenset(names), _THREADS), winograd=host.winograd)
