"""Checks the kernels of the benchmark's rows for register spills and bank conflicts.

It needs ptxas, and no card. Usage: ms-run benchmarks/gpu/resources.py [--arch ...] [--rows ...]
"""

import argparse
import functools
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import sources

import spec
import sporec as ms
from sporec._devices import host_target
from sporec_dialects import ops, read_function
from sporec_dialects.mlir import ir
from sporec_passes import Compiled, GpuTarget
from sporec_passes.known_kernels import compile_kernels
from sporec_passes.modules import functions
from sporec_runtime import _simulator
from sporec_runtime.plan import DeviceKernel


@functools.cache
def assembled(code: bytes, architecture: str) -> tuple[int, str]:
    """Its registers, and what is wrong with it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(code)
        command = ["ptxas", "-v", f"-arch={architecture}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        return 0, f"does not assemble: {done.stderr.strip()[:200]}"
    registers = max(map(int, re.findall(r"Used (\d+) registers", done.stderr)))
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", done.stderr)))
    return registers, f"spills {spilled} bytes, with {registers} registers" if spilled else ""


@functools.cache
def simulated(kernel: DeviceKernel) -> tuple[int, str]:
    """The accesses to shared memory in its first block's main loop, and what is wrong with them."""
    buffers = [np.zeros(size + 16, np.uint8) for size in kernel.buffer_bytes]
    with _simulator.counting() as counts:
        try:
            _simulator.load(replace(kernel, items=1))([x.ctypes.data for x in buffers])
        except _simulator.Fault as fault:
            return 0, f"faults: {fault}"
    accesses, conflicts = counts.main_loop.accesses, counts.main_loop.conflicts
    is_fine = accesses and not conflicts
    return accesses, "" if is_fine else f"has {conflicts} bank conflicts in {accesses} accesses"


def matmuls(compiled: Compiled, target: GpuTarget) -> dict[DeviceKernel, int]:
    """Only these are compiled for the simulator. Each comes with a position in the plan."""

    def for_the_simulator(module: ir.Module) -> dict[DeviceKernel, int]:
        kernels = map(read_function, functions(module, private=True))
        chosen = {
            at: kernel
            for at, kernel in enumerate(kernels)
            if any(isinstance(node.op, ops.MatMul) for node in kernel.nodes())
        }
        with ir.Location.unknown():
            code = compile_kernels([*chosen.values()], target.simulated_on(host_target()))
        return dict(zip(code, chosen, strict=True))

    return compiled._replay("fused", for_the_simulator)


def is_sound(row: str, source: sources.Source, target: GpuTarget) -> bool:
    compiled = source.compile(target)
    distinct = {kernel: at for at, kernel in enumerate(compiled.plan.kernels) if kernel.items}
    registers = {at: assembled(kernel.code, target.architecture) for kernel, at in distinct.items()}
    banks = {at: simulated(kernel) for kernel, at in matmuls(compiled, target).items()}
    problems = [(at, text) for at, (_, text) in (*registers.items(), *banks.items()) if text]
    print(
        f"{row} for {target.architecture}: {len(distinct)} distinct kernels, at most "
        f"{max(count for count, _ in registers.values())} registers; {len(banks)} matmuls, "
        f"{sum(count for count, _ in banks.values())} accesses in their main loops; "
        f"{len(problems)} problems"
    )
    work = compiled.work() if problems else []
    for at, text in problems:
        print(f"  {work[at].summary[:80]} ({compiled.plan.kernels[at].threads} threads) {text}")
    sys.stdout.flush()
    return not problems


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_80,sm_90")
    parser.add_argument("--rows", default=",".join(spec.ROWS))
    parser.add_argument("--tf32", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.rows.split(",")) - set(spec.ROWS):
        parser.error(f"unknown row: {', '.join(sorted(unknown))}")
    if not shutil.which("ptxas"):
        parser.error("ptxas is not on the PATH: it comes with NVIDIA's CUDA toolkit")
    ms.set_context(mode=ms.GRAPH_MODE)
    failed = False
    for row in options.rows.split(","):
        source = sources.benchmark_row(row)
        for architecture in options.arch.split(","):
            try:
                failed |= not is_sound(row, source, GpuTarget(architecture, *[options.tf32] * 2))
            except RuntimeError as error:
                print(f"{row} for {architecture} does not compile: {error}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
