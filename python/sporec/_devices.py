"""The targets that graphs are compiled for: this machine's CPU, or a GPU."""

import functools
import os
from dataclasses import replace

import sporec_runtime
from sporec import context
from sporec_passes import GPU_ARCHITECTURES, GpuTarget, Target
from sporec_runtime import gpu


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


def chosen_gpu() -> GpuTarget | None:
    """What the context runs on, where None is the CPU."""
    return gpu_target() if context._is_gpu else None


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
