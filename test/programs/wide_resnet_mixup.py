"""A pre-activation wide ResNet trained on mixed images with soft labels."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class WideBlock(nn.Cell):
    def __init__(self, cin, cout, stride):
        super().__init__()
        self.bn1, self.bn2 = nn.BatchNorm2d(cin), nn.BatchNorm2d(cout)
        self.conv1, self.conv2 = nn.Conv2d(cin, cout, 3, stride), nn.Conv2d(cout, cout, 3)
        self.shortcut = nn.Conv2d(cin, cout, 1, stride)
        self.relu, self.drop = nn.ReLU(), nn.Dropout(p=0.0)

    def construct(self, x):
        x = self.relu(self.bn1(x))
        return self.conv2(self.drop(self.relu(self.bn2(self.conv1(x))))) + self.shortcut(x)


def run():
    rng = np.random.RandomState(21)
    net = nn.SequentialCell(
        nn.Conv2d(3, 3, 3),
        WideBlock(3, 6, 1),
        WideBlock(6, 8, 2),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d((1, 1)),
        nn.Flatten(),
        nn.Dense(8, 4),
    )
    fill(net, rng).set_train()
    optimizer = nn.SGD(
        net.trainable_params(),
        nn.cosine_decay_lr(0.0, 0.05, 3, 1, 3),
        momentum=0.9,
        weight_decay=5e-4,
    )
    criterion = nn.CrossEntropyLoss(label_smoothing=0.05)

    def forward(x, y, order, share):
        soft = ops.one_hot(y, 4, Tensor(1.0), Tensor(0.0))
        logits = net(share * x + (1 - share) * x[order])
        return criterion(logits, share * soft + (1 - share) * ops.index_select(soft, 0, order))

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(*batch):
        loss, grads = grad_fn(*batch)
        optimizer(grads)
        return loss

    x, y = Tensor(randn(rng, 5, 3, 6, 6)), Tensor([0, 1, 2, 3, 1], ms.int32)
    losses = [
        step(x, y, Tensor(rng.permutation(5)), Tensor(rng.beta(2, 2), ms.float32)).asnumpy()
        for _ in range(3)
    ]
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "logits": net(x).asnumpy(),
        "mean": net[3].moving_mean.asnumpy(),
    }
