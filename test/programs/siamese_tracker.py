"""A Siamese network trained on pairs and on cross-correlation maps, then saved and reloaded."""

import tempfile
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


class Pairs:
    def __init__(self, rng):
        self.scenes = randn(rng, 8, 1, 12, 12)

    def __len__(self):
        return len(self.scenes)

    def __getitem__(self, i):
        same = i % 2
        return self.scenes[i if same else i - 1][:, 2:10, 2:10], self.scenes[i], np.float32(same)


class Siamese(nn.Cell):
    def __init__(self):
        super().__init__()
        self.branch = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, pad_mode="valid", has_bias=True),
            nn.PReLU(4),
            nn.Conv2d(4, 4, 3, pad_mode="valid", group=2),
        )
        self.head = nn.Dense(4, 5, has_bias=False)
        self.bias = Parameter(Tensor([0.0]), name="bias")

    def embed(self, feature):
        return ops.L2Normalize(axis=1)(self.head(feature.abs().amax(axis=(2, 3))))

    def construct(self, exemplar, scene):
        z, x = self.branch(exemplar), self.branch(scene)
        n, c, h, w = x.shape
        response = ops.conv2d(x.reshape(1, n * c, h, w), z, groups=n)
        return 0.1 * response.swapaxes(0, 1) + self.bias, self.embed(z), self.embed(x)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(106)
    data = ds.GeneratorDataset(Pairs(rng), ["exemplar", "scene", "same"], shuffle=False).batch(4)
    net = fill(Siamese(), rng)
    centre = ops.pad(ops.ones((1, 1, 1, 1)), (2, 2, 2, 2))
    logistic = nn.BCEWithLogitsLoss(pos_weight=Tensor([8.0]))
    cosine = nn.CosineEmbeddingLoss(margin=0.2)
    optimizer = nn.SGD(net.trainable_params(), learning_rate=0.05, momentum=0.8, weight_decay=5e-4)

    def forward_fn(exemplar, scene, same):
        response, a, b = net(exemplar, scene)
        distance = ops.sqrt(ops.sum((a - b).pow(2), dim=1) + 1e-2)
        contrast = same * distance**2 + (1 - same) * ops.clamp(1.0 - distance, min=0.0) ** 2
        matching = logistic(response, centre * same.view(-1, 1, 1, 1))
        return matching + contrast.mean() + cosine(a, b, 2 * same - 1)

    grad_fn = ops.value_and_grad(forward_fn, None, optimizer.parameters)
    losses = []
    for exemplar, scene, same in data.repeat(2).create_tuple_iterator(num_epochs=1):
        loss, grads = grad_fn(exemplar, scene, same)
        optimizer(grads)
        losses.append(loss.item())
    restored = Siamese()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "siamese.ckpt")
        ms.save_checkpoint(net, path, append_dict={"epoch": 2})
        state = ms.load_checkpoint(path)
    epoch = int(state.pop("epoch"))
    missing, _ = ms.load_param_into_net(restored, state)
    response, a, b = restored(exemplar, scene)
    window = ops.outer(ops.hann_window(5, periodic=False), ops.hann_window(5, periodic=False))
    return {
        "losses": np.array(losses),
        "response": (response.sigmoid() * window.astype(ms.float32)).asnumpy(),
        "similarity": ops.cosine_similarity(a, b).asnumpy(),
        "distances": ops.cdist(a, b).asnumpy(),
        "loaded": np.array([epoch, len(missing), len(state)]),
    }
