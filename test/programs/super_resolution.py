"""Super-resolution with channel attention and pixel shuffle, against a bicubic baseline."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.dataset import transforms, vision


class MeanShift(nn.Conv2d):
    def __init__(self, mean=(0.45, 0.44, 0.4), sign=-1):
        eye = Tensor(np.eye(3).reshape(3, 3, 1, 1), ms.float32)
        super().__init__(3, 3, 1, has_bias=True, weight_init=eye, bias_init=sign * Tensor(mean))
        for param in self.get_parameters():
            param.requires_grad = False


class ResidualBlock(nn.Cell):
    def __init__(self, width, res_scale=0.5):
        super().__init__()
        self.res_scale = res_scale
        self.body = nn.SequentialCell(
            *[nn.Conv2d(width, width, 3), nn.PReLU(width), nn.Conv2d(width, width, 3)]
        )
        self.gate = nn.Conv2d(width, width, 1, has_bias=True)

    def construct(self, x):
        res = self.body(x)
        res *= self.gate(ops.adaptive_avg_pool2d(res, 1)).sigmoid()
        return x + res * self.res_scale


class Upscaler(nn.Cell):
    def __init__(self, width, scale):
        super().__init__()
        self.sub_mean, self.add_mean = MeanShift(), MeanShift(sign=1)
        self.head, self.body = nn.Conv2d(3, width, 3), ResidualBlock(width)
        self.tail = nn.SequentialCell(nn.Conv2d(width, 3 * scale**2, 3), nn.PixelShuffle(scale))
        self.skip = nn.Upsample(scale_factor=float(scale), recompute_scale_factor=True)

    def construct(self, x):
        x = self.sub_mean(x)
        return self.add_mean(0.2 * self.tail(self.body(self.head(x))) + self.skip(x))


class ContentLoss(nn.LossBase):
    def __init__(self):
        super().__init__()
        self.huber = nn.HuberLoss(delta=0.2)

    def construct(self, sr, hr):
        variation = ops.abs(sr[:, :, 1:] - sr[:, :, :-1]).mean() + ops.diff(sr).abs().mean()
        charbonnier = self.get_loss(ops.sqrt(ops.pow(sr - hr, 2) + 1e-4))
        return charbonnier + self.huber(sr, hr) + 0.01 * variation


def psnr(sr, hr):
    error = ops.mse_loss(ops.clip_by_value(sr, 0.0, 1.0)[..., 1:-1, 1:-1], hr[..., 1:-1, 1:-1])
    return (10 * ops.log10(1 / error)).asnumpy()


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")
    rng = np.random.RandomState(35)
    data = ds.NumpySlicesDataset(
        rng.randint(0, 256, (6, 10, 10, 3), np.uint8), ["hr"], shuffle=False
    )
    data = data.map(transforms.Compose([vision.Crop((1, 1), 8), vision.ToTensor()]), "hr")
    data = data.map(lambda hr: (hr[:, ::2, ::2], hr), ["hr"], output_columns=["lr", "hr"]).batch(2)
    net = fill(Upscaler(4, 2), rng)
    optimizer = nn.Adam(net.trainable_params(), 5e-3, eps=1e-3, weight_decay=1e-4, loss_scale=256.0)
    with_loss = nn.WithLossCell(net, ContentLoss()).set_train()
    backward = nn.ForwardValueAndGrad(with_loss, optimizer.parameters, False, True, True)
    log = []
    for batch in data.create_dict_iterator(num_epochs=1):
        low, high = batch["lr"], batch["hr"]
        loss, grads = backward(low, high, Tensor(256.0))
        optimizer(grads)
        log.append(float(loss))
    sr, baseline = net.set_train(False)(low), ops.interpolate(low, size=(8, 8), mode="bicubic")
    return {
        "log": np.array(log),
        "psnr": np.array([psnr(sr, high), psnr(baseline, high)]),
        "planes": ops.pixel_unshuffle(sr, 2)[0].asnumpy(),
    }
