"""TextCNN on a text file, through the text pipeline, scored by precision, recall and F1."""

import tempfile
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.dataset import text, transforms
from mindspore.train import F1, Accuracy, ConfusionMatrix, LambdaCallback, Precision, Recall

WORDS = ["dull", "fine", "flat", "great", "long", "plot", "slow", "warm", "witty"]


class TextCNN(nn.Cell):
    def __init__(self, vocab_len, word_len, num_classes, vec_length):
        super().__init__()
        self.word_len, self.vec_length = word_len, vec_length
        self.embedding = nn.Embedding(vocab_len, vec_length, embedding_table="uniform")
        self.layer2, self.layer3 = self.make_layer(2), self.make_layer(3)
        self.drop, self.fc = nn.Dropout(keep_prob=1.0), nn.Dense(8, num_classes)
        self.reducemax = ops.ReduceMax(keep_dims=False)

    def make_layer(self, height):
        conv = nn.Conv2d(1, 4, (height, self.vec_length), padding=1, pad_mode="pad", has_bias=True)
        pool = nn.MaxPool2d(kernel_size=(self.word_len - height + 1, 1))
        return nn.SequentialCell([conv, nn.ELU(), pool])

    def construct(self, x):
        x = self.embedding(ops.unsqueeze(x, 1))
        pooled = self.reducemax(self.layer2(x), (2, 3)), self.reducemax(self.layer3(x), (2, 3))
        return self.fc(self.drop(ops.Concat(1)(pooled)))


def load(path, labels):
    lines = ds.TextFileDataset(str(path), shuffle=False, num_parallel_workers=1)
    lines = lines.map(text.PythonTokenizer(str.split), "text")
    vocab = text.Vocab.from_list(WORDS[:-1], special_tokens=["<pad>", "<unk>"], special_first=True)
    pad = transforms.PadEnd([6], pad_value=vocab.tokens_to_ids("<pad>"))
    lines = lines.map([text.Lookup(vocab, unknown_token="<unk>"), pad], input_columns=["text"])
    both = ds.zip((lines, ds.NumpySlicesDataset(labels, ["label"], shuffle=False)))
    return both.rename("text", "data").project(["data", "label"]).batch(6), vocab


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(29)
    reviews = [" ".join(rng.permutation(WORDS)[: rng.randint(4, 7)]) for _ in range(12)]
    labels = np.array(["great" in review for review in reviews], np.int32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reviews.txt")
        path.write_text("\n".join(reviews))
        data, vocab = load(path, labels)
        net = fill(TextCNN(len(vocab.vocab()), 6, 2, 5), rng)
        optimizer = nn.Adadelta(filter(lambda p: p.requires_grad, net.get_parameters()), 10.0)
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        metrics = {"acc": Accuracy(), "precision": Precision(), "recall": Recall(), "f1": F1()}
        metrics["confusion"] = ConfusionMatrix(2)
        model, losses = ms.Model(net, loss_fn=loss, optimizer=optimizer, metrics=metrics), []
        keep = LambdaCallback(
            on_train_step_end=lambda ctx: losses.append(float(ctx.original_args().net_outputs))
        )
        model.train(2, data, callbacks=[keep, ms.LossMonitor(per_print_times=2)])
        scores = model.eval(data, dataset_sink_mode=False)
        first = next(data.create_dict_iterator(num_epochs=1, output_numpy=True))
    results = {name: np.asarray(value, np.float64) for name, value in scores.items()}
    return {"losses": np.array(losses), "ids": first["data"], **results}
