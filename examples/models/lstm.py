"""A bidirectional LSTM that tells whether a review is favourable."""

from mindspore import nn, ops


class Sentiment(nn.Cell):
    def __init__(self, words, width=300, hidden=100, layers=2):
        super().__init__()
        self.words = nn.Embedding(words, width, embedding_table="XavierUniform")
        self.lstm = nn.LSTM(width, hidden, layers, batch_first=True, bidirectional=True)
        self.head = nn.Dense(4 * hidden, 2)

    def construct(self, ids):
        states, _ = self.lstm(self.words(ids))
        return self.head(ops.cat((states[:, 0], states[:, -1]), 1))
