"""Keypoint heatmaps from two fused resolutions, with hard joint mining and flip testing."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops

JOINTS, SIZE = 4, 8


class PoseNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2dBnAct(3, 4, 3, stride=2, has_bn=True, activation="relu")
        self.down = nn.SequentialCell(nn.AvgPool2d(2, 2), nn.Conv2d(4, 6, 3), nn.ReLU())
        self.deconv = nn.SequentialCell(
            nn.Conv2dTranspose(6, 4, 4, stride=2, pad_mode="pad", padding=1),
            nn.BatchNorm2d(4, momentum=0.1),
        )
        self.lateral = nn.Conv2d(6, 4, 1)
        self.resize = ops.ResizeNearestNeighbor((SIZE, SIZE))
        self.final = nn.Conv2d(4, JOINTS, 1, has_bias=True)

    def construct(self, x):
        high = self.stem(x)
        low = self.down(high)
        return self.final(
            ops.relu(ops.addn([high, self.deconv(low), self.resize(self.lateral(low))]))
        )


class JointsLoss(nn.Cell):
    def __init__(self, backbone):
        super().__init__(auto_prefix=False)
        self.backbone, self.mse = backbone, nn.MSELoss(reduction="none")

    def construct(self, image, target, visible):
        maps = self.backbone(image)
        predicted = ops.split(maps.flatten(start_dim=2), 1, axis=1)
        wanted = ops.Unstack(axis=1)(target.reshape((maps.shape[0], JOINTS, -1)))
        per_joint = []
        for j in range(JOINTS):
            weight = visible[:, j : j + 1]
            error = self.mse(predicted[j].squeeze(1) * weight, wanted[j] * weight)
            per_joint.append(0.5 * error.mean(axis=1))
        hardest, _ = ops.topk(ops.stack(per_joint, axis=1), 2)
        return hardest.mean()


def gaussians(joints, sigma=1.0):
    ys, xs = ops.meshgrid(ops.arange(SIZE).float(), ops.arange(SIZE).float(), indexing="ij")
    distance = (xs - joints[..., 0, None, None]) ** 2 + (ys - joints[..., 1, None, None]) ** 2
    return ops.exp(-distance / (2 * sigma**2))


def decode(maps):
    flat = maps.view(*maps.shape[:2], -1)
    index, score = ops.ArgMaxWithValue(axis=2)(flat)
    peaks = ops.stack([index % SIZE, index // SIZE], -1)
    weights = ops.softmax(4 * flat, axis=-1).reshape_as(maps)
    line = ops.linspace(0, SIZE - 1, SIZE)
    soft = [(weights.sum(axis) * line).sum(-1, keepdims=True) for axis in (2, 3)]
    return peaks, score, ops.cat(soft, axis=-1)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(104)
    net = fill(PoseNet(), rng)
    images = Tensor.from_numpy(randn(rng, 3, 3, 16, 16))
    joints = Tensor(rng.uniform(1, 6, (3, JOINTS, 2)), ms.float32)
    visible = ops.ones((3, JOINTS))
    visible[1, 2] = 0
    target = gaussians(joints)
    step = nn.TrainOneStepCell(JointsLoss(net), nn.Adam(net.trainable_params(), 5e-3, eps=1e-5))
    step.set_train()
    losses = [step(images, target, visible).asnumpy() for _ in range(4)]
    net.set_train(False)
    flipped = ops.ReverseV2(axis=[3])(net(images[..., ::-1]))[:, [1, 0, 3, 2]]
    flipped[:, :, :, 1:] = flipped.copy()[:, :, :, :-1]
    peaks, score, soft = decode((net(images) + flipped) * 0.5)
    return {
        "losses": np.array(losses),
        "peaks": peaks.asnumpy(),
        "score": score.asnumpy(),
        "error": ops.norm(soft - joints, dim=-1).asnumpy(),
        "target_peaks": decode(target)[0].asnumpy(),
    }
