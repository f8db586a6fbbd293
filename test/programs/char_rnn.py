"""A character language model with truncated backpropagation, clipping and greedy writing."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops

TEXT = "a red hen ran and a tan hare ate near the shed then the hen sat and rested"


class CharModel(nn.Cell):
    def __init__(self, size):
        super().__init__()
        self.size = size
        self.rnn = nn.RNN(size, 12, num_layers=2, nonlinearity="tanh")
        self.out = nn.Dense(12, size)

    def construct(self, tokens, state):
        y, state = self.rnn(ops.one_hot(tokens.T, self.size, Tensor(1.0), Tensor(0.0)), state)
        return self.out(y.reshape(-1, y.shape[-1])), state


def run():
    rng = np.random.RandomState(10)
    letters = sorted(set(TEXT))
    corpus = Tensor([letters.index(c) for c in TEXT[:72]], ms.int32).reshape(3, -1)
    net = fill(CharModel(len(letters)), rng)
    optimizer = nn.SGD(net.trainable_params(), 0.5)

    def forward(x, y, state):
        logits, state = net(x, state)
        return ops.cross_entropy(logits, y.T.reshape(-1)), state

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    state, perplexity = ops.zeros((2, 3, 12)), []
    for i in range(0, 20, 5):
        (loss, state), grads = grad_fn(corpus[:, i : i + 5], corpus[:, i + 1 : i + 6], state)
        state = ops.stop_gradient(state)
        optimizer(ops.clip_by_global_norm(grads, 0.5))
        perplexity.append(loss.exp().asnumpy())
    written, memory = [letters.index("h")], ops.zeros((2, 1, 12))
    for _ in range(5):
        logits, memory = net(Tensor([written[-1:]], ms.int32), memory)
        written.append(int(logits.argmax(axis=1)[0]))
    return {
        "perplexity": np.array(perplexity),
        "state": state.asnumpy(),
        "written": np.array(written),
        "logits": logits.asnumpy(),
    }
