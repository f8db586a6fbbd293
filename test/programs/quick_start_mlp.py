"""A digit classifier: dataset maps, a functional training loop, a test pass and a checkpoint."""

import tempfile

import mindspore
import numpy as np
from _seeded import fill
from mindspore import nn
from mindspore.dataset import GeneratorDataset, transforms, vision


class Digits:
    def __init__(self, rng, count):
        self.images = rng.randint(0, 256, (count, 8, 8, 1)).astype(np.uint8)
        self.labels = rng.randint(0, 10, count).astype(np.uint32)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]

    def __len__(self):
        return len(self.images)


def pipeline(source, batch_size):
    steps = [
        vision.Rescale(1.0 / 255.0, 0),
        vision.Normalize(mean=(0.5,), std=(0.3,)),
        vision.HWC2CHW(),
    ]
    dataset = GeneratorDataset(source, column_names=["image", "label"], shuffle=False)
    dataset = dataset.map(steps, "image").map(transforms.TypeCast(mindspore.int32), "label")
    return dataset.batch(batch_size)


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.flatten = nn.Flatten()
        self.layers = nn.SequentialCell(
            nn.Dense(8 * 8, 24), nn.ReLU(), nn.Dense(24, 16), nn.ReLU(), nn.Dense(16, 10)
        )

    def construct(self, x):
        return self.layers(self.flatten(x))


def run():
    rng = np.random.RandomState(1)
    train_set, test_set = pipeline(Digits(rng, 32), 8), pipeline(Digits(rng, 14), 8)
    model = fill(Classifier(), rng)
    print(model)
    loss_fn = nn.CrossEntropyLoss()
    optimizer = nn.SGD(model.trainable_params(), 1e-1)

    def forward(data, label):
        logits = model(data)
        return loss_fn(logits, label), logits

    grad_fn = mindspore.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    model.set_train()
    losses = []
    for step, (data, label) in enumerate(train_set.create_tuple_iterator()):
        (loss, _), grads = grad_fn(data, label)
        optimizer(grads)
        losses.append(loss.asnumpy())
        print(f"loss {loss.asnumpy():>7f} [{step:>3d}/{train_set.get_dataset_size():>3d}]")

    model.set_train(False)
    seen, test_loss, correct = 0, 0, 0
    for data, label in test_set.create_tuple_iterator():
        pred = model(data)
        seen += len(data)
        test_loss += loss_fn(pred, label).asnumpy()
        correct += (pred.argmax(1) == label).asnumpy().sum()

    with tempfile.TemporaryDirectory() as folder:
        mindspore.save_checkpoint(model, f"{folder}/model.ckpt")
        restored = Classifier()
        saved = mindspore.load_checkpoint(f"{folder}/model.ckpt")
        not_loaded, _ = mindspore.load_param_into_net(restored, saved)
    batch = next(test_set.create_dict_iterator())
    return {
        "losses": np.stack(losses),
        "test": np.array([test_loss, correct / seen], np.float64),
        "names": np.array(sorted(saved) + not_loaded),
        "columns": np.array(test_set.get_col_names()),
        "logits": restored(batch["image"]).asnumpy(),
        "predicted": restored(batch["image"]).argmax(1).asnumpy(),
    }
