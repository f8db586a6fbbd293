"""Text recognition: convolutions, a BiLSTM over the columns, CTC loss and best-path decoding."""

import itertools

import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, context, nn
from mindspore.common import dtype as mstype
from mindspore.nn.wrap.cell_wrapper import TrainOneStepCell, WithLossCell
from mindspore.ops import operations as P

BATCH, COLUMNS, LETTERS, LENGTH = 2, 6, 5, 3


class CRNN(nn.Cell):
    def __init__(self, hidden=4):
        super().__init__()
        self.pad = nn.Pad(paddings=((0, 0), (0, 0), (1, 1), (1, 1)), mode="CONSTANT")
        self.conv1 = nn.Conv2d(1, 3, 3, pad_mode="valid", has_bias=True)
        self.pool1 = P.MaxPool(kernel_size=2, strides=2, pad_mode="valid")
        self.conv2 = nn.Conv2d(3, 6, (3, 1), pad_mode="same")
        self.norm = nn.BatchNorm2d(6, eps=1e-4, momentum=0.9, moving_var_init=1)
        self.pool2 = nn.MaxPool2d(kernel_size=(4, 1), stride=(4, 1))
        self.rnn = nn.LSTM(input_size=6, hidden_size=hidden, bidirectional=True)
        self.h = Tensor(np.zeros((2, BATCH, hidden), np.float32))
        self.c = Tensor(np.zeros((2, BATCH, hidden), np.float32))
        self.weight = Parameter(Tensor(np.zeros((LETTERS + 1, 2 * hidden)), mstype.float32))
        self.bias = Parameter(np.zeros(LETTERS + 1, np.float32), name="bias")
        self.relu, self.squeeze, self.transpose = P.ReLU(), P.Squeeze(axis=2), P.Transpose()
        self.matmul, self.bias_add = P.MatMul(transpose_b=True), P.BiasAdd()
        self.reshape = P.Reshape()

    def construct(self, x):
        x = self.pool1(self.relu(self.conv1(self.pad(x))))
        x = self.pool2(self.relu(self.norm(self.conv2(x))))
        x, _ = self.rnn(self.transpose(self.squeeze(x), (2, 0, 1)), (self.h, self.c))
        x = self.matmul(self.reshape(x, (COLUMNS * BATCH, -1)), self.weight)
        return self.reshape(self.bias_add(x, self.bias), (COLUMNS, BATCH, -1))


class TextLoss(nn.LossBase):
    def __init__(self):
        super().__init__()
        self.lengths = Parameter(
            Tensor([COLUMNS] * BATCH, mstype.int32), name="lengths", requires_grad=False
        )
        self.places = Tensor(list(itertools.product(range(BATCH), range(LENGTH))), mstype.int64)
        self.ctc = P.CTCLoss(ctc_merge_repeated=True)

    def construct(self, logits, labels):
        loss, _ = self.ctc(logits, self.places, P.Reshape()(labels, (-1,)), self.lengths)
        return self.get_loss(loss)


def run():
    context.set_context(mode=context.GRAPH_MODE)
    rng = np.random.RandomState(11)
    net = fill(CRNN(), rng)
    images = Tensor(randn(rng, BATCH, 1, 8, 2 * COLUMNS))
    labels = Tensor([[0, 3, 3], [4, 1, 2]], mstype.int32)
    rates = nn.dynamic_lr.piecewise_constant_lr([2, 3], [0.02, 0.01])
    optimizer = nn.SGD(net.trainable_params(), learning_rate=rates, momentum=0.9, nesterov=True)
    step = TrainOneStepCell(WithLossCell(net, TextLoss()), optimizer)
    step.set_train()
    losses = np.stack([step(images, labels).asnumpy() for _ in range(3)])
    net.set_train(False)
    scores = nn.LogSoftmax(axis=2)(net(images))
    each = nn.CTCLoss(blank=LETTERS, reduction="none")(scores, labels, (6, 5), (3, 2))
    paths = P.Argmax(axis=2)(scores).asnumpy()
    text = [[k for k, _ in itertools.groupby(path) if k != LETTERS] for path in paths.T]
    return {
        "losses": losses,
        "scores": scores.asnumpy(),
        "each": each.asnumpy(),
        "text": np.array(["".join("abcde"[k] for k in line) for line in text]),
    }
