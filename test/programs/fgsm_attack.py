"""Gradient-sign attacks on a small LeNet, one-step and iterated, then adversarial training."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class LeNet(nn.Cell):
    def __init__(self, classes=4):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 3, 3, pad_mode="valid", weight_init="TruncatedNormal")
        self.conv2 = nn.Conv2d(3, 5, 2, pad_mode="valid", has_bias=True)
        self.fc1 = nn.Dense(5 * 3 * 3, 12)
        self.fc2 = nn.Dense(12, classes)

    def construct(self, x):
        x = ops.max_pool2d(ops.relu(self.conv1(x)), 2, 2)
        x = ops.tanh(self.conv2(x))
        x = self.fc2(ops.relu(self.fc1(x.view(x.shape[0], -1))))
        return ops.log_softmax(x, axis=1)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")
    rng = np.random.RandomState(18)
    net = fill(LeNet(), rng)
    net.set_train(False)
    images = Tensor(rng.rand(6, 1, 10, 10).astype(np.float32))
    labels = ops.argmax(net(images), dim=1).astype(ms.int32)

    def loss_of(images, labels):
        return ops.nll_loss(net(images), labels)

    input_gradient = ms.grad(loss_of, 0)

    def attack(radius, steps=1):
        found = images.copy()
        for _ in range(steps):
            gradient = input_gradient(found, labels)
            direction = ops.where(gradient.abs() > 1e-5, ops.sign(gradient), ops.zeros_like(found))
            found += radius / steps**0.5 * direction
            found = ops.clamp(images + (found - images).clip(-radius, radius), 0, 1)
        return found

    accuracies = []
    for radius in (0.0, 0.05, 0.3):
        metric = nn.Accuracy("classification")
        metric.clear()
        metric.update(net(attack(radius)), labels)
        accuracies.append(metric.eval())
    attacked = attack(0.1, steps=3)
    fooled = ops.nonzero(net(attacked).argmax(axis=1) != labels)

    features = []
    hook = net.fc1.register_forward_hook(lambda cell, inputs, output: features.append(output))
    net(images)
    net(attacked)
    hook.remove()

    optimizer = nn.Adagrad(net.trainable_params(), learning_rate=0.05)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.NLLLoss()), optimizer)
    mixed, twice = ops.vstack((images, attacked)), ops.tile(labels, (2,))
    return {
        "accuracies": np.array(accuracies, np.float64),
        "fooled": fooled.asnumpy(),
        "distance": ops.norm((attacked - images).flatten(start_dim=1), dim=1).asnumpy(),
        "similarity": ops.cosine_similarity(*features).asnumpy(),
        "saliency": input_gradient(images, labels)[0].abs().amax(0).asnumpy(),
        "losses": np.stack([step(mixed, twice).asnumpy() for _ in range(3)]),
    }
