"""`bert_train` on two ranks of one thread each, against PyTorch's DDP with gloo.

Each rank takes half of the row's batch. Usage: python benchmarks/ddp.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import harness
import spec
from run import HOME

RANKS, ROUNDS, STEPS, WARM_UP = 2, 3, 40, 5


def share(rank):
    whole = harness.features("bert_train"), harness.target("bert_train")
    return [np.split(array, RANKS)[rank] for array in whole]


def product(mode):
    import mindspore as ms
    from mindspore import communication, nn

    import ms_workloads

    communication.init()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_auto_parallel_context(parallel_mode=mode, gradients_mean=True)
    ms.set_seed(0)
    net, rank = ms_workloads.bert(*spec.BERT_SMALL), communication.get_rank()
    optimizer = nn.AdamWeightDecay(net.trainable_params(), spec.LR, weight_decay=spec.WEIGHT_DECAY)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    batch = [ms.Tensor(array) for array in share(rank)]
    return rank, lambda: train(*batch).item()


def peer(mode, rank, store):
    import torch

    import torch_workloads

    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.distributed.init_process_group("gloo", f"file://{store}", None, RANKS, int(rank))
    net = torch.nn.parallel.DistributedDataParallel(
        torch_workloads.MODELS["bert_train"](), gradient_as_bucket_view=True, static_graph=True
    )
    optimizer = torch.optim.AdamW(
        net.parameters(), spec.LR, weight_decay=spec.WEIGHT_DECAY, fused=True
    )
    x, y = map(torch.from_numpy, share(int(rank)))
    loss = torch.nn.functional.mse_loss
    return int(rank), torch_workloads.train(net, loss, [optimizer], lambda: x, y, mode == "compile")


def time_steps(rank, step):
    times = []
    for _ in range(WARM_UP + STEPS):
        start = time.perf_counter()
        loss = step()
        times.append(time.perf_counter() - start)
    if not np.isfinite(loss):
        raise SystemExit("error: the loss is not finite")
    if rank == 0:
        print(1e3 * statistics.median(times[WARM_UP:]))


def milliseconds(library, mode):
    environment = dict(
        os.environ, SPOREC_NUM_THREADS="1", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo"
    )
    with tempfile.TemporaryDirectory() as folder:
        commands = [["mpiexec", "-n", str(RANKS), "ms-run", __file__, library, mode]]
        if library == "torch":
            script = [HOME / "peers" / "bin" / "python", __file__, library, mode]
            commands = [[*script, str(rank), f"{folder}/store"] for rank in range(RANKS)]
        ranks = [subprocess.Popen(c, env=environment, stdout=subprocess.PIPE) for c in commands]
        outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        raise SystemExit(f"error: {library} {mode} failed")
    return float(outputs[0])


if __name__ == "__main__" and sys.argv[1:]:
    time_steps(*{"sporec": product, "torch": peer}[sys.argv[1]](*sys.argv[2:]))
elif __name__ == "__main__":
    ours = [("sporec", "data_parallel"), ("sporec", "auto_parallel")]
    theirs = [("torch", "eager"), ("torch", "compile")]
    rounds = [{each: milliseconds(*each) for each in ours + theirs} for _ in range(ROUNDS)]
    medians = {each: statistics.median(times[each] for times in rounds) for each in rounds[0]}
    fastest = min(medians[each] for each in theirs)
    for each, median in medians.items():
        print(f"{' '.join(each):22} {median:6.1f} ms  {median / fastest:.2f} of the faster DDP")
