"""Times a LazyAdam training step on one table and on one 100 times as large, with the same ids.

    ms-run benchmarks/table_size.py

The two take turns, so that a busy machine slows both alike. Memory is how far the peak rises
from before the first step, which compiles, until after the last. Linux only.
"""

import re
import statistics
import time
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn

ROWS, WIDTH, IDS, ROUNDS, STEPS = 100_000, 32, (512, 26), 20, 10


class Lookup(nn.Cell):
    def __init__(self, rows):
        super().__init__()
        self.table = nn.EmbeddingLookup(rows, WIDTH, "ones")

    def construct(self, ids):
        return (self.table(ids) ** 2).mean()


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(mode, batches):
    ms.set_context(mode=mode)
    nets = Lookup(ROWS), Lookup(100 * ROWS)
    steps = [nn.TrainOneStepCell(net, nn.LazyAdam(net.trainable_params())) for net in nets]
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, times = peak_mib(), ([], [])
    for _ in range(ROUNDS):
        for step, own in zip(steps, times, strict=True):
            for ids in batches:
                start = time.perf_counter()
                step(ids).asnumpy()
                own.append(1e3 * (time.perf_counter() - start))
    small, large = map(statistics.median, times)
    table = nets[1].table.embedding_table.nbytes >> 20
    return f"{small:.2f} | {large:.2f} | {large / small:.2f} | {peak_mib() - before:.0f} of {table}"


if __name__ == "__main__":
    batches = list(map(ms.Tensor, np.random.default_rng(0).integers(ROWS, size=(STEPS, *IDS))))
    print(
        f"| mode | {ROWS:,} rows, ms | {100 * ROWS:,} rows, ms | ratio | MiB gained, of a table's |"
    )
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in ("GRAPH_MODE", "PYNATIVE_MODE"):
        print(f"| {name} | {measure(getattr(ms, name), batches)} |")
