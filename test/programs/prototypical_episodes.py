"""A prototypical network learns from few-shot episodes drawn by a custom sampler."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import mint, nn, ops


class Episodes(ds.Sampler):
    def __init__(self, order):
        self.order = order
        super().__init__()

    def __iter__(self):
        yield from self.order

    def __len__(self):
        return len(self.order)


class ProtoNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.encoder = nn.SequentialCell(
            nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()
        )

    def construct(self, images):
        z = self.encoder(images).reshape(3, 4, -1)
        prototypes, queries = z[:, :2].mean(axis=1), z[:, 2:].reshape(6, 1, -1)
        log_p = ops.log_softmax(-mint.sum((queries - prototypes) ** 2, dim=2) / 4, axis=1).view(
            3, 2, 3
        )
        truth = ops.arange(3).view(3, 1, 1).broadcast_to((3, 2, 1))
        right = log_p.argmax(2).equal(truth.squeeze(2))
        return -ops.gather_elements(log_p, 2, truth).mean(), right.float().mean()


def run():
    rng = np.random.RandomState(38)
    net = fill(ProtoNet(), rng).set_train()
    images = randn(rng, 5, 1, 4, 4).repeat(6, 0) + randn(rng, 30, 1, 4, 4)
    order = [
        int(6 * kind + shot)
        for _ in range(4)
        for kind in rng.permutation(5)[:3]
        for shot in rng.permutation(6)[:4]
    ]
    data = ds.GeneratorDataset(
        [(image,) for image in images], ["image"], sampler=Episodes(order)
    ).batch(12)
    optimizer = nn.Adam(
        net.trainable_params(), nn.exponential_decay_lr(0.02, 0.5, 4, 2, 1), eps=1e-4
    )
    grad_fn = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)
    history = []
    for (batch,) in data.create_tuple_iterator(num_epochs=1):
        (loss, accuracy), grads = grad_fn(batch)
        optimizer(grads)
        history.append((loss.asnumpy(), accuracy.asnumpy()))
    return {"history": np.array(history), "kernel": net.encoder[0].weight.asnumpy()}
