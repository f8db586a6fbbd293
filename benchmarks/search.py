"""The time that each strategy search takes on a Transformer's training step, and its plan's cost.

Usage: ms-run benchmarks/search.py
"""

import gc
import os
import tempfile
import time
from dataclasses import replace

import mindspore as ms
from mindspore import nn

import ms_workloads
from sporec_dialects import new_context, read_function
from sporec_dialects.mlir import ir
from sporec_passes.parallel import routes
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import settings_of

BATCH, LENGTH, WIDTH, HEADS = 1024, 16, 1024, 16
RECURSIVE, DYNAMIC, DATA = "recursive_programming", "dynamic_programming", "data_parallel"


def compiled(layers, devices):
    """The step's IR, and the seconds that all of its compilation takes with an empty cache."""
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=devices)
    net = ms_workloads.bert(layers, WIDTH, HEADS, 4 * WIDTH)
    optimizer = nn.AdamWeightDecay(net.trainable_params())
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    batch = [ms.Tensor(shape=(BATCH, LENGTH, WIDTH), dtype=ms.float32, init=0) for _ in range(2)]
    with tempfile.TemporaryDirectory() as os.environ["SPOREC_CACHE_DIR"]:
        start = time.perf_counter()
        executable = ms.compile(step, *batch)
        seconds = time.perf_counter() - start
    return executable.ir("ms"), seconds


def searched(text, kind):
    """The whole pass, from the decoded function to the report: the best of three, each cold."""
    times = []
    for _ in range(3):
        routes._overlap.cache_clear()
        with new_context(), ir.Location.unknown():
            module = ir.Module.parse(text)
            function = read_function(ir.SymbolTable(module.operation)["main"])
            gc.disable()  # as in a compilation
            start = time.perf_counter()
            _, report = search(function, replace(settings_of(module), search=kind))
            times.append(time.perf_counter() - start)
            gc.enable()
    return min(times), report


if __name__ == "__main__":
    print("| Layers | Devices | Search | Seconds | Whole compile | Moved, MiB | Cost, MiB |")
    print("|---:|---:|---|---:|---:|---:|---:|")
    for layers, devices, kinds in (
        (6, 8, [RECURSIVE]),
        (12, 8, [RECURSIVE]),
        (48, 8, [RECURSIVE]),
        (24, 8, [RECURSIVE, DYNAMIC, DATA]),
        (24, 64, [RECURSIVE, DYNAMIC, DATA]),
        (24, 1024, [RECURSIVE, DYNAMIC, DATA]),
    ):
        text, whole = compiled(layers, devices)
        for kind in kinds:
            seconds, report = searched(text, kind)
            times = f"{seconds:.2f} | {f'{whole:.1f}' if kind == RECURSIVE else ''}"
            costs = f"{report.bytes_moved / 2**20:,.0f} | {report.cost / 2**20:,.0f}"
            print(f"| {layers} | {devices:,} | {kind} | {times} | {costs} |", flush=True)
