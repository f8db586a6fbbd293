"""One of two ranks, which share the dense layer of an imported model."""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import communication, nn

communication.init()
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", full_batch=True)
folder = Path(sys.argv[1])
net, case = nn.GraphCell(ms.load(folder / "model.onnx")), np.load(folder / "case.npz")
net.shard((None,), parameter_plan={"w": (2, 1)})
np.testing.assert_allclose(net(ms.Tensor(case["x"])).asnumpy(), case["y"], atol=1e-5)
print(net.parameters_dict()["w"].shape)
