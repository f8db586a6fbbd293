"""A radiance field rendered along camera rays, with a second pass sampled where the density is."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


def camera_rays(size, focal, pose):
    axis = ops.linspace(0, size - 1, size)
    i, j = ops.meshgrid(axis, axis, indexing="xy")
    rays = ops.stack([(i - size / 2) / focal, -(j - size / 2) / focal, -ops.ones_like(i)], -1)
    rays = ops.sum(rays[..., None, :] * pose[:3, :3], dim=-1).reshape(-1, 3)
    return pose[:3, -1].expand_as(rays), rays


class Field(nn.Cell):
    def __init__(self, octaves=2, width=12):
        super().__init__()
        self.bands = 2.0 ** ops.arange(0, octaves, dtype=ms.float32)
        inputs = 3 + 6 * octaves
        self.layers = nn.CellList([nn.Dense(inputs, width), nn.Dense(width + inputs, width)])
        self.density, self.colour = nn.Dense(width, 1), nn.Dense(width + 3, 3)

    def construct(self, points, view):
        waves = [wave(points * band) for band in self.bands for wave in (ops.sin, ops.cos)]
        x = encoded = ops.cat([points, *waves], -1)
        for i, layer in enumerate(self.layers):
            x = ops.silu(layer(x))
            if i == 0:
                x = ops.cat([encoded, x], -1)
        colour = self.colour(ops.cat([x, view[:, None].broadcast_to(points.shape)], -1))
        return colour.sigmoid(), ops.softplus(self.density(x))[..., 0]


def render(field, origins, rays, depths):
    length = ops.norm(rays, dim=-1, keepdim=True)
    colour, density = field(origins[:, None] + rays[:, None] * depths[..., None], rays / length)
    gaps = ops.cat([ops.diff(depths), ops.full((len(rays), 1), 0.5, dtype=ms.float32)], -1)
    alpha = 1.0 - ops.exp(-density * gaps * length)
    clear = ops.cumprod(ops.cat([ops.ones_like(alpha[:, :1]), 1.0 - alpha + 1e-10], -1), 1)
    weights = alpha * clear[:, :-1]
    return (weights.unsqueeze(-1) * colour).sum(-2) + 1 - weights.sum(-1, keepdims=True), weights


def resample(bins, weights, count):
    weights = weights + 1e-2
    cdf = ops.cumsum(weights / weights.sum(-1, keepdims=True), -1)
    cdf = ops.cat([ops.zeros_like(cdf[..., :1]), cdf], -1)
    u = ops.linspace(0.1, 0.9, count).tile((cdf.shape[0], 1))
    found = ops.searchsorted(cdf, u, right=True)
    below, above = (found - 1).clip(0, None), ops.clamp(found, max=cdf.shape[-1] - 1)
    low, high = ops.gather_elements(cdf, 1, below), ops.gather_elements(cdf, 1, above)
    share = (u - low) / ops.where(high - low < 1e-5, ops.ones_like(low), high - low)
    return ops.lerp(bins.gather_elements(1, below), bins.gather_elements(1, above), share)


def run():
    rng = np.random.RandomState(115)
    field = fill(Field(), rng)
    pose = Tensor([[0.8, 0, 0.6, 1.2], [0, 1, 0, 0], [-0.6, 0, 0.8, 1.6], [0, 0, 0, 1]], ms.float32)
    origins, rays = camera_rays(3, 4.0, pose)
    pixels = Tensor(rng.rand(9, 3).astype(np.float32))

    def forward(depths):
        coarse, weights = render(field, origins, rays, depths)
        extra = resample(0.5 * (depths[:, 1:] + depths[:, :-1]), weights[:, 1:-1], 4)
        depths, _ = ops.sort(ops.cat([depths, ops.stop_gradient(extra)], -1), -1)
        fine, weights = render(field, origins, rays, depths)
        error = ops.mse_loss(fine, pixels)
        psnr = -10.0 * ops.log10(error)
        return error + ops.mse_loss(coarse, pixels), psnr, fine, (weights * depths).sum(-1)

    optimizer = nn.Adam(field.trainable_params(), nn.InverseDecayLR(0.01, 0.5, 2), eps=1e-4)
    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    history = []
    for _ in range(4):
        depths = ops.linspace(1.0, 3.0, 6) + Tensor(0.3 * rng.rand(9, 6), ms.float32)
        (loss, psnr, image, depth), grads = grad_fn(depths)
        optimizer(grads)
        history.append((loss.item(), psnr.item()))
    return {"history": np.array(history), "image": image.asnumpy(), "depth": depth.asnumpy()}
