"""The targets that graphs are compiled for: this machine's CPU, a GPU or an Ascend."""

import functools
import os
from dataclasses import replace

import sporec_runtime
from sporec import context
from sporec_passes import GPU_ARCHITECTURES, AscendTarget, GpuTarget, Target
from sporec_runtime import gpu
from sporec_runtime.ascend.hardware import POOL_BYTES
from sporec_runtime.plan import ASCEND

Device = Target | GpuTarget | AscendTarget | None
"""What to compile for, where None is this machine's CPU."""


def host_target() -> Target:
    if (winograd := os.environ.get("SPOREC_WINOGRAD") or "1") not in ("0", "1"):
        raise ValueError(f"SPOREC_WINOGRAD must be 0 or 1, not {winograd!r}")
    target = Target.for_cpu(
        sporec_runtime.host_architecture(),
        sporec_runtime.host_features(),
        sporec_runtime.thread_count(),
        sporec_runtime.cache_sizes(),
    )
    return replace(target, winograd=winograd == "1")


def named(name: str) -> Device:
    return gpu_target() if name == "GPU" else ascend_target() if name == "Ascend" else None


def chosen() -> Device:
    """What the context runs on."""
    return named(context._device) if context._device else None


def memory_of(target: Device) -> gpu.Device | None:
    """Where tensors lie for a target. The Ascend's simulator takes them from the host."""
    return gpu.current() if type(target) is GpuTarget else None


def ascend_target() -> AscendTarget:
    if not (steps := os.environ.get("SPOREC_ASCEND_LOOP_STEPS") or "1024").isdecimal():
        raise ValueError(f"SPOREC_ASCEND_LOOP_STEPS must be a whole number, not {steps!r}")
    memory = min(context._size_in_bytes(context.get_context("max_device_memory")), POOL_BYTES)
    target = AscendTarget(ASCEND, "", (), memory, int(steps), context._reduces_precision())
    return target.simulated_on(host_target()) if gpu.is_simulating() else target


def gpu_target() -> GpuTarget:
    """It needs no device."""
    matmul_tf32, conv_tf32 = context._tf32_flags(context.get_context("gpu_config"))
    return _gpu_target(
        os.environ.get("SPOREC_GPU_ARCH", ""),
        gpu.is_simulating(),
        matmul_tf32,
        conv_tf32,
        context._device_id,
    )


@functools.cache
def _gpu_target(
    architecture: str, is_simulated: bool, matmul_tf32: bool, conv_tf32: bool, card: int | None
) -> GpuTarget:
    if architecture and architecture not in GPU_ARCHITECTURES:
        known = ", ".join(GPU_ARCHITECTURES)
        raise ValueError(f"SPOREC_GPU_ARCH must be one of {known}, not {architecture!r}")
    architecture = architecture or (None if is_simulated else gpu.architecture()) or "sm_80"
    target = GpuTarget(architecture, matmul_tf32, conv_tf32)
    return target.simulated_on(host_target()) if is_simulated else target
