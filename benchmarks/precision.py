"""`bert_train` under amp in bfloat16, against float32.

Usage: ms-run benchmarks/precision.py
"""

import statistics
import timeit

import mindspore as ms
from mindspore import amp, nn

import harness
import ms_workloads
import spec


def stepper(dtype):
    net = ms_workloads.bert(*spec.BERT_SMALL)
    if dtype == ms.bfloat16:
        net = amp.auto_mixed_precision(net, "O2", dtype)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), spec.LR)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    x, y = (ms.Tensor(make("bert_train")) for make in (harness.features, harness.target))
    return lambda: train(x, y).asnumpy()


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE)
    steps = [stepper(dtype) for dtype in (ms.float32, ms.bfloat16)]
    rounds = [[timeit.timeit(step, number=1) for step in steps] for _ in range(21)]
    single, half = (1e3 * statistics.median(times) for times in zip(*rounds[1:], strict=True))
    print(f"float32 {single:.1f} ms, bfloat16 {half:.1f} ms: {single / half:.2f} times as fast")
