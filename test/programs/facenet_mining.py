"""Face embeddings learned from the hardest triplets of a batch, with class centres."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


class Embedder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.trunk = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, 2), nn.PReLU(4), nn.Flatten(), nn.Dense(36, 6, has_bias=False)
        )

    def construct(self, x):
        x = self.trunk(x)
        return x / ops.norm(x, dim=1, keepdim=True)


def run():
    rng = np.random.RandomState(26)
    net = fill(Embedder(), rng)
    who = np.repeat(np.arange(3), 3)
    faces, label = (
        Tensor(randn(rng, 3, 1, 6, 6)[who] + randn(rng, 9, 1, 6, 6)),
        Tensor(who, ms.int32),
    )
    same = ops.equal(label[:, None], label[None, :])
    centres = Parameter(ops.zeros((3, 6)), name="centres", requires_grad=False)
    optimizer = nn.Adagrad(net.trainable_params(), learning_rate=0.03)

    def forward(x):
        e = net(x)
        squared = (e.unsqueeze(1) - e.unsqueeze(0)).pow(2).sum(-1)
        positive = ops.where(same, squared, ops.zeros_like(squared)).argmax(1)
        negative = ops.select(ops.logical_not(same), squared, squared + 10).argmin(1)
        margin = ops.pow(e - e[positive], 2).sum(1) - ops.pow(e - e[negative], 2).sum(1) + 0.5
        offset = e - centres[label]
        return ops.clamp(margin, min=0.0).mean() + 0.1 * offset.square().mean(), offset

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    losses = []
    for _ in range(3):
        (loss, offset), grads = grad_fn(faces)
        optimizer(grads)
        ops.scatter_add(centres, label, 0.2 * offset)
        losses.append(loss.asnumpy())
    e = net(faces)
    distances, ranking = ops.sort(ops.cdist(e, centres), axis=1)
    return {
        "losses": np.array(losses),
        "distances": distances.asnumpy(),
        "nearest": ranking[:, 0].asnumpy(),
        "similarity": ops.cosine_similarity(e[:-1], e[1:]).asnumpy(),
    }
