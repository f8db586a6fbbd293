"""STGCN: gated convolutions in time around a Chebyshev convolution on a road graph."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P
from mindspore.train import LossMonitor, Model


class Temporal(nn.Cell):
    def __init__(self, cin, cout):
        super().__init__()
        self.conv = nn.Conv2d(cin, 2 * cout, (3, 1), pad_mode="valid", has_bias=True)
        self.align, self.cout = nn.Pad(((0, 0), (0, cout - cin), (0, 0), (0, 0))), cout

    def construct(self, x):
        out = self.conv(x)
        return (out[:, : self.cout] + self.align(x)[:, :, 2:]) * P.Sigmoid()(out[:, -self.cout :])


class Stgcn(nn.Cell):
    def __init__(self, laplacian):
        super().__init__()
        self.basis = Tensor(
            np.stack([np.eye(5), laplacian, 2 * laplacian @ laplacian - np.eye(5)]), ms.float32
        )
        self.first, self.second, self.theta = Temporal(1, 3), Temporal(3, 4), nn.Dense(9, 3)
        self.norm, self.out = (
            nn.LayerNorm([5, 4], begin_norm_axis=2, begin_params_axis=2),
            nn.Dense(4, 1),
        )

    def construct(self, x):
        x = self.first(x)
        spread = ops.tensor_dot(x, self.basis, ((3,), (2,))).transpose(0, 2, 4, 3, 1)
        x = ops.relu(x + self.theta(spread.reshape((*spread.shape[:3], 9))).transpose(0, 3, 1, 2))
        return self.out(self.norm(self.second(x).transpose(0, 2, 3, 1))[:, -1]).squeeze(-1)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(815)
    roads = np.eye(5, k=1) + np.eye(5, k=-1)
    net = fill(Stgcn(-roads / np.sqrt(np.outer(roads.sum(0), roads.sum(0)))), rng)
    speeds = randn(rng, 14, 5)
    windows = np.stack([speeds[None, t : t + 6] for t in range(8)])
    data = ds.NumpySlicesDataset((windows, speeds[6:]), ["x", "y"], shuffle=False).batch(4)
    optimizer = nn.AdamWeightDecay(
        net.trainable_params(), nn.NaturalExpDecayLR(0.01, 0.3, 2), eps=1e-4
    )
    model = Model(net, nn.MSELoss(), optimizer, metrics={"mae"})
    model.fit(2, data, data, callbacks=[LossMonitor()])
    return {
        "mae": np.array(model.eval(data)["mae"]),
        "forecast": model.predict(Tensor(windows)).asnumpy(),
    }
