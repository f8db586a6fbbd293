"""A GRU translator with additive attention, in primitives, under a clipping train-step cell."""

import mindspore.common.dtype as mstype
import mindspore.ops.composite as C
import mindspore.ops.functional as F
import mindspore.ops.operations as P
import numpy as np
from _seeded import fill
from mindspore import context, nn
from mindspore.common.parameter import ParameterTuple
from mindspore.common.tensor import Tensor

clip_grad = C.MultitypeFuncGraph("clip_grad")


@clip_grad.register("Number", "Tensor")
def _clip_grad(limit, grad):
    return nn.ClipByNorm()(grad, F.cast(F.tuple_to_array((limit,)), F.dtype(grad)))


class Translator(nn.Cell):
    def __init__(self, words, hidden):
        super().__init__()
        self.source = nn.Embedding(words, hidden)
        self.target = nn.Embedding(words, hidden, use_one_hot=True)
        self.encoder = nn.GRU(hidden, hidden, bidirectional=True)
        self.bridge = nn.Dense(2 * hidden, hidden, activation="tanh")
        self.energy = nn.Dense(3 * hidden, hidden)
        self.score = nn.Dense(hidden, 1, has_bias=False)
        self.decoder = nn.GRUCell(3 * hidden, hidden)
        self.out = nn.Dense(hidden, words)
        self.transpose, self.tile, self.expand = P.Transpose(), P.Tile(), P.ExpandDims()
        self.concat, self.stack, self.squeeze = P.Concat(axis=-1), P.Stack(1), P.Squeeze(1)
        self.softmax, self.log_softmax, self.tanh = P.Softmax(), P.LogSoftmax(axis=1), P.Tanh()
        self.bmm = P.BatchMatMul()

    def construct(self, source, target):
        memory, last = self.encoder(self.transpose(self.source(source), (1, 0, 2)))
        memory = self.transpose(memory, (1, 0, 2))
        state = self.bridge(self.concat((last[0], last[1])))
        blocked = F.cast(P.Equal()(source, 0), mstype.float32) * -1e4
        outputs = ()
        for t in range(F.shape(target)[1]):
            query = self.tile(self.expand(state, 1), (1, F.shape(memory)[1], 1))
            energy = self.score(self.tanh(self.energy(self.concat((query, memory)))))
            weights = self.softmax(P.Squeeze(2)(energy) + blocked)
            summary = self.squeeze(self.bmm(self.expand(weights, 1), memory))
            state = self.decoder(self.concat((self.target(target[:, t]), summary)), state)
            outputs += (self.log_softmax(self.out(state)),)
        return self.stack(outputs)


class WithLoss(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net
        self.onehot, self.sum = P.OneHot(), P.ReduceSum()
        self.on, self.off = Tensor(1.0, mstype.float32), Tensor(0.0, mstype.float32)

    def construct(self, source, target):
        scores, labels = self.net(source, target[:, :-1]), target[::, 1::]
        picked = self.sum(scores * self.onehot(labels, scores.shape[-1], self.on, self.off), -1)
        counted = P.Cast()(P.NotEqual()(labels, 0), mstype.float32)
        return P.RealDiv()(self.sum(P.Neg()(picked) * counted, ()), self.sum(counted) + 1e-5)


class TrainStep(nn.Cell):
    def __init__(self, network, optimizer, sens=1.0):
        super().__init__(auto_prefix=False)
        self.network = network
        self.network.set_grad()
        self.network.add_flags(defer_inline=True)
        self.weights = ParameterTuple(network.trainable_params())
        self.optimizer, self.sens = optimizer, sens
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)
        self.hyper_map = C.HyperMap()

    def construct(self, source, target):
        loss = self.network(source, target)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), self.sens)
        grads = self.grad(self.network, self.weights)(source, target, sens)
        grads = self.hyper_map(F.partial(clip_grad, 0.1), grads)
        return F.depend(loss, self.optimizer(grads))


def run():
    context.set_context(mode=context.GRAPH_MODE, device_target="CPU", save_graphs=False)
    rng = np.random.RandomState(7)
    net = fill(Translator(9, 4), rng)
    source, target = rng.randint(1, 9, (3, 5)), rng.randint(1, 9, (3, 4))
    source[1, 3:] = target[2, 3:] = 0
    source, target = Tensor(source, mstype.int32), Tensor(target, mstype.int32)
    rates = Tensor(np.array([0.1, 0.3, 0.2], np.float32))
    step = TrainStep(WithLoss(net), nn.Momentum(net.trainable_params(), rates, 0.9)).set_train()
    losses = np.stack([step(source, target).asnumpy() for _ in range(3)])
    words, best = P.ArgMaxWithValue(axis=2)(net.set_train(False)(source, target[:, :2]))
    return {"losses": losses, "words": words.asnumpy(), "best": best.asnumpy()}
