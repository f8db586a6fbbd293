"""Swin blocks: shifted windows, a relative position bias and patch merging."""

import mindspore as ms
import mindspore.common.initializer as init
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, numpy, ops
from mindspore import dtype as mstype


def window_partition(x, size):
    b, h, w, c = x.shape
    x = x.reshape(b, h // size, size, w // size, size, c)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(-1, size * size, c)


class WindowAttention(nn.Cell):
    def __init__(self, dim, size, num_heads):
        super().__init__()
        self.num_heads, self.scale = num_heads, Tensor((dim // num_heads) ** -0.5, mstype.float32)
        coords = np.stack(np.meshgrid(range(size), range(size), indexing="ij")).reshape(2, -1)
        offsets = coords[:, :, None] - coords[:, None, :] + size - 1
        index = (offsets[0] * (2 * size - 1) + offsets[1]).reshape(-1)
        self.index = Parameter(Tensor(index, mstype.int32), requires_grad=False)
        shape = ((2 * size - 1) ** 2, num_heads)
        self.table = Parameter(init.initializer(init.TruncatedNormal(sigma=0.02), shape))
        self.qkv = nn.Dense(in_channels=dim, out_channels=dim * 3, has_bias=False)
        self.proj, self.attn_drop = nn.Dense(dim, dim), nn.Dropout(p=0.0)
        self.q_matmul_k, self.batch_matmul = ops.BatchMatMul(transpose_b=True), ops.BatchMatMul()

    def construct(self, x, mask=None):
        b, n, c = x.shape
        qkv = ops.reshape(self.qkv(x), (b, n, 3, self.num_heads, c // self.num_heads))
        q, k, v = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), axis=0)
        bias = self.table[self.index].reshape(n, n, -1).transpose(2, 0, 1)
        attn = self.q_matmul_k(q * self.scale, k) + ops.expand_dims(bias, 0)
        if mask is not None:
            attn = attn.reshape(-1, mask.shape[0], self.num_heads, n, n) + mask[None, :, None]
            attn = attn.reshape(-1, self.num_heads, n, n)
        x = self.batch_matmul(self.attn_drop(ops.softmax(attn, -1)), v)
        return self.proj(x.swapaxes(1, 2).reshape(b, n, c))


class SwinBlock(nn.Cell):
    def __init__(self, dim, resolution, size, shift):
        super().__init__()
        self.size, self.shift, self.mask = size, shift, None
        self.norm1, self.norm2 = nn.LayerNorm([dim], epsilon=1e-5), nn.LayerNorm((dim,))
        self.attn, self.drop_path = WindowAttention(dim, size, 2), nn.Identity()
        self.mlp = nn.SequentialCell(nn.Dense(dim, 16), nn.GELU(False), nn.Dense(16, dim))
        if shift > 0:
            band = np.digitize(range(resolution), [resolution - size, resolution - shift])
            regions = window_partition((3 * band[:, None] + band)[None, ..., None], size)
            self.mask = Tensor(-100.0 * (regions != regions.swapaxes(1, 2)), mstype.float32)

    def construct(self, x):
        b, h, w, c = x.shape
        y = self.norm1(x)
        if self.shift > 0:
            y = numpy.roll(y, (-self.shift, -self.shift), (1, 2))
        y = self.attn(window_partition(y, self.size), mask=self.mask)
        y = y.view(b, h // self.size, w // self.size, self.size, self.size, c)
        y = y.transpose(0, 1, 3, 2, 4, 5).reshape(b, h, w, c)
        if self.shift > 0:
            y = numpy.roll(y, (self.shift, self.shift), (1, 2))
        x = x + self.drop_path(y)
        return x + self.drop_path(self.mlp(self.norm2(x)))


class Swin(nn.Cell):
    def __init__(self):
        super().__init__()
        self.patch_embed = nn.Conv2d(3, 8, kernel_size=2, stride=2, has_bias=True)
        self.blocks = nn.SequentialCell([SwinBlock(8, 4, 2, i % 2) for i in range(2)])
        self.head = nn.Dense(32, 5)

    def construct(self, x):
        x = self.blocks(self.patch_embed(x).permute(0, 2, 3, 1))
        x = x.reshape(-1, 2, 2, 2, 2, 8).permute(0, 1, 3, 4, 2, 5).flatten(start_dim=3)
        return self.head(x.flatten(start_dim=1, end_dim=2).mean(axis=1))


def run():
    ms.set_context(mode=ms.GRAPH_MODE, jit_config={"jit_level": "O0"})
    rng = np.random.RandomState(25)
    net = fill(Swin(), rng)
    images, labels = Tensor(randn(rng, 3, 3, 8, 8)), Tensor(rng.dirichlet([1] * 5, 3), ms.float32)
    params = net.trainable_params()
    groups = [
        {"params": [p for p in params if len(p.shape) > 1], "weight_decay": 0.05},
        {"params": [p for p in params if len(p.shape) == 1]},
        {"order_params": params},
    ]
    optimizer = nn.AdamWeightDecay(groups, nn.CosineDecayLR(1e-4, 5e-3, 4), eps=1e-4)
    step = ms.amp.build_train_network(net, optimizer, nn.CrossEntropyLoss(), level="O0")
    losses = [step.set_train()(images, labels).asnumpy() for _ in range(3)]
    return {"losses": np.array(losses), "table": net.blocks[1].attn.table.value().asnumpy()}
