"""fastText on words and hashed bigrams, with sentences bucketed by length and padded."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.common.initializer import XavierUniform
from mindspore.dataset import text

CORPUS = [
    ("the team won", 0),
    ("shares fell after the bank report", 1),
    ("new chip ships", 2),
    ("the coach praised the young team", 0),
    ("bank shares rose", 1),
    ("the lab tested a new chip", 2),
    ("coach resigns", 0),
    ("a report on the lab", 2),
]
BUCKETS = 7


class FastText(nn.Cell):
    def __init__(self, vocab_size, width, classes):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width, padding_idx=0, embedding_table="normal")
        self.fc = nn.Dense(width, classes, weight_init=XavierUniform(1))
        self.sum, self.div, self.cast = ops.ReduceSum(), ops.RealDiv(), ops.Cast()

    def construct(self, tokens):
        present = self.cast(ops.NotEqual()(tokens, 0), ms.float32)
        total = self.sum(self.embedding(tokens) * ops.expand_dims(present, 2), 1)
        return self.fc(self.div(total, present.sum(axis=1, keepdims=True)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    words = sorted({word for line, _ in CORPUS for word in line.split()} - {"resigns"})
    vocab = text.Vocab.from_list(words, special_tokens=["<pad>", "<unk>"], special_first=True)
    size = len(vocab.vocab())

    def sentences():
        for line, label in CORPUS:
            yield np.array(line.split()), np.int32(label)

    def add_bigrams(ids):
        return np.concatenate([ids, size + (ids[:-1] * 31 + ids[1:]) % BUCKETS]).astype(np.int32)

    data = ds.GeneratorDataset(sentences, column_names=["tokens", "label"], shuffle=False)
    data = data.map(text.Lookup(vocab, unknown_token="<unk>"), input_columns=["tokens"])
    data = data.map(add_bigrams, input_columns=["tokens"]).bucket_batch_by_length(
        ["tokens"], [7, 13], [2, 2, 2], pad_info={"tokens": (None, 0)}
    )
    net = fill(FastText(size + BUCKETS, 6, 3), np.random.RandomState(108))
    rates = Tensor(nn.polynomial_decay_lr(0.3, 0.05, 8, 4, 2, 0.5), ms.float32)
    optimizer = nn.Adagrad(net.trainable_params(), learning_rate=rates)
    criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, criterion), optimizer)
    step.set_train()
    losses = [step(tokens, label).asnumpy() for _ in range(2) for tokens, label in data]
    accuracy, confusion = ms.train.Accuracy(), ms.train.ConfusionMatrix(3)
    widths = []
    for batch in data.create_dict_iterator(num_epochs=1):
        log_probs = ops.LogSoftmax(axis=1)(net(batch["tokens"]))
        accuracy.update(log_probs, batch["label"])
        confusion.update(ops.Argmax(axis=1)(log_probs), batch["label"])
        widths.append(batch["tokens"].shape[1])
    return {
        "losses": np.array(losses),
        "widths": np.array(widths),
        "accuracy": np.array(accuracy.eval()),
        "confusion": confusion.eval(),
        "table": net.embedding.embedding_table.asnumpy(),
        "ids": np.array(vocab.tokens_to_ids(["bank", "team"])),
    }
