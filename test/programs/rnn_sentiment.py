"""Review sentiment: a vocabulary lookup in the dataset, given word vectors and a two-layer LSTM."""

import math

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import nn, ops
from mindspore.common.initializer import HeUniform, Uniform

WORDS = ["a", "film", "plot", "dull", "fine", "great", "slow", "not", "very", "cast"]


class Sentiment(nn.Cell):
    def __init__(self, vectors, hidden, pad):
        super().__init__()
        count, width = vectors.shape
        table = ms.Tensor(vectors)
        self.embedding = nn.Embedding(count, width, embedding_table=table, padding_idx=pad)
        self.rnn = nn.LSTM(width, hidden, num_layers=2, bidirectional=True, batch_first=True)
        bias = Uniform(1 / math.sqrt(hidden * 2))
        self.fc = nn.Dense(hidden * 2, 1, weight_init=HeUniform(math.sqrt(5)), bias_init=bias)

    def construct(self, tokens):
        _, (hidden, _) = self.rnn(self.embedding(tokens))
        return self.fc(ops.concat((hidden[-2, :, :], hidden[-1, :, :]), axis=1))


def run():
    rng = np.random.RandomState(6)
    reviews = [
        (rng.choice([*WORDS, "rare"], rng.randint(3, 9)).tolist(), [int(rng.randint(2))])
        for _ in range(12)
    ]
    vocab = ds.text.Vocab.from_list(WORDS, special_tokens=["<unk>", "<pad>"], special_first=False)
    pad = vocab.tokens_to_ids("<pad>")
    lookup = ds.text.Lookup(vocab, unknown_token="<unk>")
    data = ds.GeneratorDataset(reviews, column_names=["text", "label"], shuffle=False)
    data = data.map(
        operations=[lookup, ds.transforms.PadEnd([6], pad_value=pad)], input_columns=["text"]
    )
    data = data.map(operations=[ds.transforms.TypeCast(ms.float32)], input_columns=["label"])
    train_set, valid_set = data.split([0.75, 0.25], randomize=False)
    train_set, valid_set = train_set.batch(3, drop_remainder=True), valid_set.batch(3)

    model = Sentiment(randn(rng, len(vocab.vocab()), 5), 4, pad)
    fill(model.rnn, rng)
    fill(model.fc, rng)
    loss_fn = nn.BCEWithLogitsLoss(reduction="mean")
    optimizer = nn.Adam(model.trainable_params(), learning_rate=0.01, eps=1e-4)
    grad_fn = ms.value_and_grad(lambda x, y: loss_fn(model(x), y), None, optimizer.parameters)

    model.set_train()
    losses = []
    for batch in train_set.create_tuple_iterator(num_epochs=1):
        loss, grads = grad_fn(*batch)
        optimizer(grads)
        losses.append(loss.asnumpy())

    model.set_train(False)
    tokens, labels = next(valid_set.create_tuple_iterator(num_epochs=1))
    right = ops.round(ops.sigmoid(model(tokens))) == labels
    sentence = ms.Tensor(vocab.tokens_to_ids(["not", "a", "great", "film"]), ms.int32)
    return {
        "losses": np.stack(losses),
        "tokens": tokens.asnumpy(),
        "accuracy": right.astype(ms.float32).mean().asnumpy(),
        "sentence": model(sentence.expand_dims(0)).asnumpy(),
        "vectors": model.embedding.embedding_table.asnumpy(),
    }
