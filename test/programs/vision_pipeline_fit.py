"""A lesson on image pipelines: transforms, splits, Model.fit and its checkpoints."""

import tempfile
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn
from mindspore.dataset import transforms, vision
from mindspore.train import (
    Accuracy,
    CheckpointConfig,
    ConfusionMatrix,
    LambdaCallback,
    Model,
    ModelCheckpoint,
    TimeMonitor,
)


def prepare(data, flip):
    steps = [
        vision.Pad(2, fill_value=128),
        vision.CenterCrop(12),
        vision.Resize((6, 6), vision.Inter.NEAREST),
    ]
    if flip:
        steps.append(vision.RandomHorizontalFlip(prob=1.0))
    steps += [vision.ToTensor(), vision.Normalize([0.5, 0.4, 0.5], [0.25, 0.3, 0.2], is_hwc=False)]
    data = data.rename("picture", "image").map(transforms.Compose(steps), input_columns=["image"])
    return data.map(transforms.TypeCast(ms.int32), input_columns=["label"]).project(
        ["image", "label"]
    )


def run():
    rng = np.random.RandomState(40)
    columns = {
        "picture": rng.randint(0, 256, (18, 10, 10, 3)).astype(np.uint8),
        "label": np.arange(18) % 3,
        "index": np.arange(18),
    }

    columns["picture"][columns["index"], :, :, columns["label"]] //= 3

    def source():
        return ds.NumpySlicesDataset(columns, shuffle=False)

    train_set = (prepare(source().take(12), False) + prepare(source().take(6), True)).batch(6)
    valid_set = prepare(source().skip(12), False).batch(4)
    net = fill(
        nn.SequentialCell(
            nn.Conv2d(3, 4, 3, pad_mode="valid"),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Flatten(),
            nn.Dense(16, 3),
        ),
        rng,
    )
    model = Model(
        net,
        nn.CrossEntropyLoss(),
        nn.Momentum(net.trainable_params(), 0.02, 0.9),
        metrics={"accuracy": Accuracy(), "confusion": ConfusionMatrix(3)},
    )
    losses, accuracies = [], []
    watch = LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs)),
        on_train_epoch_end=lambda context: accuracies.append(
            context.original_args().eval_results["accuracy"]
        ),
    )
    with tempfile.TemporaryDirectory() as folder:
        config = CheckpointConfig(
            save_checkpoint_steps=train_set.get_dataset_size(), keep_checkpoint_max=2
        )
        model.fit(
            3,
            train_set,
            valid_set,
            callbacks=[watch, TimeMonitor(), ModelCheckpoint("lesson", folder, config)],
        )
        files = sorted(path.name for path in Path(folder).glob("*.ckpt"))
        saved = ms.load_checkpoint(f"{folder}/{files[-1]}")
    first = next(valid_set.create_dict_iterator(output_numpy=True))
    return {
        "losses": np.array(losses),
        "accuracies": np.array(accuracies),
        "files": np.array(files),
        "image": first["image"][0],
        "shape": np.array(train_set.output_shapes()[0]),
        "weight": saved["4.weight"].asnumpy(),
        "confusion": model.eval(valid_set)["confusion"],
    }
