"""What the model families learn: each task's data and its loss.

The data is generated, by simple rules that a network can learn. It has the shapes of the real
data sets, and nothing else of them. Only `Images` also reads real files.
"""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import dataset, nn
from mindspore.dataset import transforms, vision
from models.mass import hide_span
from models.transformer import END, FIRST_WORD, MASK, PAD, START, BeamSearch

UNSCORED = -100  # a label that the loss leaves out


class Supervised(nn.Cell):
    """A batch's last column holds its labels. The logits may have a row for each word."""

    def __init__(self, network, loss):
        super().__init__(auto_prefix=False)
        self.network, self.loss = network, loss

    def construct(self, *batch):
        logits = self.network(*batch[:-1])
        return self.loss(logits.reshape(-1, logits.shape[-1]), batch[-1].reshape(-1))


@dataclass
class Generated:
    """Rows that are drawn when they are read, each from a seed of its own."""

    task: "Task"
    count: int
    seed: int
    is_training: bool

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        random = np.random.RandomState([self.seed, self.is_training, number])
        row = map(np.asarray, self.task.row(random, self.is_training))
        return tuple(x.astype(np.float32 if x.dtype.kind == "f" else np.int32) for x in row)


class Task:
    """A subclass has `columns`, and `row(random, is_training)`, which draws one of their rows."""

    smoothing = 0.0

    def rows(self, count, seed, is_training):
        source = Generated(self, count, seed, is_training)
        return dataset.GeneratorDataset(source, list(self.columns), shuffle=False)

    def batches(self, steps, size, seed, is_training):
        return self.rows(steps * size, seed, is_training).batch(size, drop_remainder=is_training)

    def reading(self, folder):
        raise ValueError("--data is only for the families that classify images")

    def objective(self, network):
        loss = nn.CrossEntropyLoss(ignore_index=UNSCORED, label_smoothing=self.smoothing)
        return Supervised(network, loss)

    def hits(self, network, batch):
        """Whether the network is right, for each label that is scored."""
        labels = batch[-1].asnumpy()
        return (network(*batch[:-1]).asnumpy().argmax(-1) == labels)[labels != UNSCORED]

    def show(self, network, batch):
        """Prints what the network makes of a batch, if an accuracy does not say it all."""


def common(random, count, shape=None):
    """Numbers below `count`, of which the lowest are the most frequent, as words are."""
    return np.int32(count ** random.random_sample(shape)) - 1


@dataclass
class Images(Task):
    """Generated, a class is a pattern of 4 × 4 coloured squares, under noise."""

    size: int
    classes: int
    channels: int = 3
    folder: Path | None = None
    columns = ("image", "label")

    def row(self, random, is_training):
        label = random.randint(self.classes)
        pattern = np.random.RandomState(label).randn(self.channels, 4, 4)
        square = np.arange(self.size) * 4 // self.size
        image = pattern[:, square][:, :, square]
        return image + random.randn(*image.shape), label

    def reading(self, folder):
        task = replace(self, folder=folder)
        return replace(task, classes=task.files(True).num_classes() or 10)

    def files(self, is_training):
        folder, usage = self.folder, "train" if is_training else "test"
        if any(folder.glob("train-images*")):
            return dataset.MnistDataset(str(folder), usage, shuffle=is_training)
        if any(folder.glob("data_batch_*.bin")):
            return dataset.Cifar10Dataset(str(folder), usage, shuffle=is_training)
        if not (folder / "train").is_dir():
            raise ValueError(f"{folder} has no MNIST files, no CIFAR-10 files and no folder train")
        classes = dataset.ImageFolderDataset(str(folder / "train")).get_class_indexing()
        part = str(folder / ("train" if is_training else "val"))
        return dataset.ImageFolderDataset(
            part, shuffle=is_training, class_indexing=classes, decode=True
        )

    def rows(self, count, seed, is_training):
        if self.folder is None:
            return super().rows(count, seed, is_training)
        resize = vision.Resize((self.size, self.size))
        rows = self.files(is_training).map([resize, self.standardized], "image")
        return rows.map(transforms.TypeCast(ms.int32), "label")

    def standardized(self, image):
        image = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32) / 64 - 2
        if len(image) != self.channels:
            return image.mean(0, keepdims=True).repeat(self.channels, 0)
        return image


@dataclass
class Reviews(Task):
    """A third of the words are among five that praise, or among five that blame."""

    words: int
    length: int
    columns = ("ids", "label")

    def row(self, random, is_training):
        label, is_telling = random.randint(2), random.rand(self.length) < 1 / 3
        telling = 5 * label + random.randint(5, size=self.length)
        return np.where(
            is_telling, telling, 10 + common(random, self.words - 10, self.length)
        ), label


@dataclass
class Sentences(Task):
    words: int
    length: int

    def counting(self, random, length):
        """A sentence in which each word is the successor of the last."""
        count = self.words - FIRST_WORD
        return FIRST_WORD + (common(random, count) + np.arange(length)) % count

    def padded(self, ids, padding=PAD):
        return np.pad(ids, (0, self.length - len(ids)), constant_values=padding)


class MaskedWords(Sentences):
    """Two sentences that count. Half of the time, the second goes on from the first."""

    columns = ("ids", "types", "mask", "positions", "words", "weights", "is_unrelated")

    def row(self, random, is_training):
        size, is_unrelated = (
            random.randint(self.length * 3 // 8, self.length // 2 - 1),
            random.randint(2),
        )
        first, second = np.split(self.counting(random, 2 * size), 2)
        second = self.counting(random, size) if is_unrelated else second
        ids = self.padded(np.r_[START, first, END, second, END])
        types, mask = self.padded(np.repeat([0, 1], [size + 2, size + 1])), ids != PAD
        positions = random.choice(np.flatnonzero(ids >= FIRST_WORD), self.length * 5 // 32, False)
        words, ids[positions] = ids[positions], MASK
        return ids, types, mask, positions, words, np.ones(len(words)), is_unrelated

    def objective(self, network):
        return network  # which has BERT's two losses

    def hits(self, network, batch):
        logits, _ = network.network(*batch[:4])
        return logits.asnumpy().argmax(-1) == batch[4].asnumpy()


class Translations(Sentences):
    """A translation has the successor of each word."""

    columns = ("source", "target", "labels")
    smoothing = 0.1

    def row(self, random, is_training):
        length = random.randint(self.length // 2, self.length)
        source = FIRST_WORD + common(random, self.words - FIRST_WORD, length)
        target, labels = np.r_[START, source + 1], np.r_[source + 1, END]
        return self.padded(np.r_[source, END]), self.padded(target), self.padded(labels, UNSCORED)

    def show(self, network, batch):
        source, _, labels = (x[:1] for x in batch)
        found, _ = BeamSearch(network, self.length)(source)
        for name, ids in {"source": source, "wanted": labels, "found": found[:, 0]}.items():
            print(f"{name:>6}:", *(x for x in ids.asnumpy()[0] if x >= FIRST_WORD))


class Spans(Sentences):
    """Half of a sentence that counts is hidden."""

    columns = ("source", "target", "places", "labels")

    def row(self, random, is_training):
        return hide_span(self.counting(random, self.length), self.words, random)


@dataclass
class Citations(Task):
    """Most edges stay within a class, and each class favours some features.

    A step sees the whole graph, and the labels of 20 nodes in each class. The rest are held out.
    """

    nodes: int
    edges: int
    features: int
    classes: int
    columns = ("features", "senders", "receivers", "labels")

    @functools.cached_property
    def graph(self):
        random, nodes = np.random.RandomState(0), np.arange(self.nodes)
        is_favoured = nodes[:, None] % self.classes == np.arange(self.features) % self.classes
        features = random.rand(*is_favoured.shape) < (1 + 2 * is_favoured) * 14 / self.features
        ends, others = random.randint(self.nodes - self.classes, size=(2, self.edges))
        others += (ends - others) % self.classes * (random.rand(self.edges) < 0.8)
        return features.astype(np.float32), np.r_[ends, others, nodes], np.r_[others, ends, nodes]

    def row(self, random, is_training):
        nodes = np.arange(self.nodes)
        is_scored = (nodes < 20 * self.classes) == is_training
        return *self.graph, np.where(is_scored, nodes % self.classes, UNSCORED)

    def batches(self, steps, size, seed, is_training):
        if size != 1:
            raise ValueError(f"a batch is the one whole graph, so --batch cannot be {size}")
        return self.rows(steps, seed, is_training)


class Clicked(Supervised):
    def construct(self, ids, values, labels):
        return self.loss(self.network(ids, values), labels)


@dataclass
class Clicks(Task):
    """Each id has a weight. A click depends on their sum, and on the product of the first two."""

    ids: int
    fields: int
    columns = ("ids", "values", "label")

    def row(self, random, is_training):
        each = self.ids // self.fields
        ids = each * np.arange(self.fields) + common(random, each, self.fields)
        values = np.where(np.arange(self.fields) < self.fields // 3, random.rand(self.fields), 1)
        weights = np.sin(ids**2.0) * values
        return ids, values, [float(weights.sum() + weights[0] * weights[1] > random.logistic() / 4)]

    def objective(self, network):
        return Clicked(network, nn.BCEWithLogitsLoss())

    def hits(self, network, batch):
        return (network(*batch[:2]).asnumpy() > 0) == batch[2].asnumpy()
