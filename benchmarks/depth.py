"""Seconds and memory for the first training step of a Transformer, by its number of layers.

Usage: python benchmarks/depth.py [LAYERS...]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time


def first_step(layers):
    import mindspore as ms
    from mindspore import nn, ops

    import ms_workloads

    ms.set_context(mode=ms.GRAPH_MODE)
    net, x = ms_workloads.bert(layers, 64, 4, 128), ops.ones((2, 32, 64))
    optimizer = nn.AdamWeightDecay(net.trainable_params())
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    step(x, x).asnumpy()
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"{layers} layers: {time.perf_counter() - start:.1f} s, {added:.0f} MiB more")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        first_step(int(sys.argv[2]))
    else:
        for count in sys.argv[1:] or ["12", "120"]:
            with tempfile.TemporaryDirectory() as empty:
                environment = dict(os.environ, SPOREC_CACHE_DIR=empty)
                subprocess.run(["ms-run", __file__, "--one", count], env=environment, check=True)
