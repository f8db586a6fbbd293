"""Saves checkpoints while training, resumes from the last one, and reuses part of it."""

import tempfile
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.train import CheckpointConfig, Model, ModelCheckpoint, TimeMonitor


class Net(nn.Cell):
    def __init__(self, classes=3):
        super().__init__()
        self.body = nn.SequentialCell(nn.Dense(4, 6, has_bias=False), nn.BatchNorm1d(6), nn.Tanh())
        self.head = nn.Dense(6, classes)

    def construct(self, x):
        return self.head(self.body(x))


def build(seed):
    net = fill(Net(), np.random.RandomState(seed))
    optimizer = nn.Adam(net.trainable_params(), nn.CosineDecayLR(0.005, 0.03, 15), eps=1e-5)
    model = Model(net, nn.CrossEntropyLoss(), optimizer, metrics={"accuracy", "loss"})
    return net, optimizer, model


def run():
    rng = np.random.RandomState(120)
    x = randn(rng, 18, 4)
    y = x[:, :3].argmax(1).astype(np.int32)

    def batches():
        return ds.NumpySlicesDataset({"x": x, "y": y}, shuffle=False).batch(6)

    straight, _, model = build(1)
    model.train(5, batches())
    with tempfile.TemporaryDirectory() as folder:
        config = CheckpointConfig(
            save_checkpoint_steps=batches().get_dataset_size(),
            keep_checkpoint_max=2,
            append_info=["epoch_num", "step_num", {"smoothing": 0.25}],
        )
        saver = ModelCheckpoint(prefix="net", directory=folder, config=config)
        build(1)[2].train(3, batches(), callbacks=[TimeMonitor(), saver])
        files = sorted(file.name for file in Path(folder).glob("*.ckpt"))

        net, optimizer, model = build(2)
        saved = ms.load_checkpoint(saver.latest_ckpt_file_name)
        missing, _ = ms.load_param_into_net(net, saved)
        ms.load_param_into_net(optimizer, saved)
        model.train(5, batches(), initial_epoch=int(saved["epoch_num"]))
        scores = model.eval(batches())

        path = str(Path(folder, "final.ckpt"))
        ms.save_checkpoint(net, path, append_dict={"stage": "final", "best": scores["loss"]})
        extras = ms.load_checkpoint(path)
        other = fill(Net(classes=2), rng)
        body = ms.load_checkpoint(path, choice_func=lambda name: name.startswith("body"))
        fresh, unused = ms.load_param_into_net(other, body)

        pair = [ms.load_checkpoint(str(Path(folder, name))) for name in files]
        names = [param.name for param in net.get_parameters()]
        means = [{"name": name, "data": (pair[0][name] + pair[1][name]) / 2} for name in names]
        ms.save_checkpoint(means, str(Path(folder, "mean")))
        averaged = Net()
        ms.load_checkpoint(str(Path(folder, "mean.ckpt")), net=averaged)
    return {
        "files": np.array(files),
        "keys": np.array(sorted(saved)),
        "counts": np.array([int(saved["step_num"]), len(missing), len(unused)]),
        "extras": np.array([float(saved["smoothing"]), float(extras["best"])]),
        "stage": np.array(extras["stage"]),
        "fresh": np.array(fresh),
        "steps": optimizer.global_step.asnumpy(),
        "straight": straight.head.weight.asnumpy(),
        "resumed": net.head.weight.asnumpy(),
        "scores": np.array([scores["accuracy"], scores["loss"]]),
        "transferred": other(Tensor(x[:4])).asnumpy(),
        "averaged": averaged(Tensor(x[:4])).asnumpy(),
    }
