"""One server and two workers, one of which goes wrong in the way that the argument names."""

import os
import signal
import sys

import mindspore as ms
import numpy as np
from mindspore import communication, nn

way, checkpoint = sys.argv[1:]
if way == "lost server" and os.environ["PMI_RANK"] == "2":
    from sporec._servers import server

    apply, steps = server._Server._apply, iter(range(1))
    server._Server._apply = lambda *args: (
        os.kill(os.getpid(), signal.SIGKILL) if next(steps, None) is None else apply(*args)
    )
if way == "init first":
    communication.init()
ms.set_ps_context(enable_ps=True, worker_num=3 if way == "count" else 2)
is_second = communication.get_rank() == 1

net = nn.EmbeddingLookup(12 if is_second and way == "shapes" else 10, 2, "ones")
net.set_param_ps()
optimizer = (
    nn.Lamb(net.trainable_params(), 0.1)
    if way == "Lamb"
    else nn.LazyAdam(net.trainable_params(), 0.5)
)
step = nn.TrainOneStepCell(net, optimizer)
step(ms.Tensor([1]))
if not is_second:
    ms.save_checkpoint(step, checkpoint)
ms.ops.Barrier()()
if is_second and way == "lost worker":
    os.kill(os.getpid(), signal.SIGKILL)
if is_second and way == "exception":
    raise KeyError("a bad batch")
if is_second and way == "fewer steps":
    sys.exit()
if is_second and way == "collective":
    ms.ops.Barrier()()
if way == "own values":
    net.embedding_table.set_data(np.full((10, 2), is_second, np.float32))
step(ms.Tensor([2]))
ms.save_checkpoint(step, checkpoint)
print("went on")
