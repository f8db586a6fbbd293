"""BERT pretraining on masked words and next sentences, with Lamb, warm-up and clipping."""

import mindspore.common.dtype as mstype
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, context, nn
from mindspore import log as logger
from mindspore.common.initializer import TruncatedNormal, initializer
from mindspore.nn.learning_rate_schedule import LearningRateSchedule, PolynomialDecayLR, WarmUpLR
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

clip_grad = C.MultitypeFuncGraph("clip_grad")


@clip_grad.register("Number", "Tensor")
def _clip_grad(limit, grad):
    return nn.ClipByNorm()(grad, F.cast(F.tuple_to_array((limit,)), F.dtype(grad)))


class BertLearningRate(LearningRateSchedule):
    def __init__(self, rate, warmup_steps, decay_steps):
        super().__init__()
        self.warmup_lr = WarmUpLR(rate, warmup_steps)
        self.decay_lr = PolynomialDecayLR(rate, 0.0, decay_steps, power=1.0)
        self.warmup_steps = Tensor(np.array([warmup_steps]).astype(np.float32))

    def construct(self, global_step):
        warm = P.Cast()(P.Greater()(self.warmup_steps, global_step), mstype.float32)
        return (1.0 - warm) * self.decay_lr(global_step) + warm * self.warmup_lr(global_step)


class BertPreTraining(nn.Cell):
    def __init__(self, vocab, width, length):
        super().__init__()
        self.vocab, self.width, self.length = vocab, width, length
        normal = TruncatedNormal(0.02)
        self.words = Parameter(initializer(normal, [vocab, width]))
        self.positions = Parameter(initializer(normal, [16, width]), name="positions")
        self.types = nn.Embedding(2, width, use_one_hot=True, embedding_table=normal)
        self.query, self.value = nn.Dense(width, width), nn.Dense(width, width)
        self.key = nn.Dense(width, width, has_bias=False).to_float(mstype.float32)
        self.transform = nn.Dense(width, width, weight_init=normal, activation="gelu")
        self.pooler = nn.Dense(width, 2, activation="tanh")
        self.layernorm = nn.LayerNorm((width,))
        self.output_bias = Parameter(initializer("zero", vocab))
        self.gather, self.log_softmax = P.Gather(), nn.LogSoftmax(axis=-1)

    def construct(self, ids, types, mask, masked_at, masked_ids, is_next):
        x = self.gather(self.words, ids, 0) + self.types(types)
        x = P.Add()(x, P.Slice()(self.positions, (0, 0), (self.length, self.width)))
        scores = P.BatchMatMul(transpose_b=True)(self.query(x), self.key(x)) * self.width**-0.5
        adder = P.Sub()(F.tuple_to_array((1.0,)), F.cast(P.ExpandDims()(mask, 1), scores.dtype))
        x = self.layernorm(x + P.BatchMatMul()(nn.Softmax()(scores - 1e4 * adder), self.value(x)))
        batch = F.shape(x)[0]
        first = P.Squeeze(axis=1)(P.StridedSlice()(x, (0, 0, 0), (batch, 1, self.width), (1, 1, 1)))
        offsets = F.reshape(F.tuple_to_array(F.make_range(batch)) * self.length, (-1, 1))
        picked = self.gather(F.reshape(x, (-1, self.width)), (masked_at + offsets).view(-1), 0)
        logits = P.MatMul(transpose_b=True)(self.transform(picked), self.words)
        log_probs = self.log_softmax(P.BiasAdd()(logits, self.output_bias))
        targets = F.one_hot(masked_ids.view(-1), self.vocab, Tensor(1.0), Tensor(0.0))
        word_loss = P.ReduceMean()(P.Neg()(P.ReduceSum()(log_probs * targets, (-1,))))
        return word_loss + F.nll_loss(self.log_softmax(self.pooler(first)), is_next)


class Lamb(nn.Lamb):
    """Spells out the update, for which MindSpore has no CPU kernel."""

    def construct(self, gradients):
        rate = self.get_lr()
        self.assignadd(self.global_step, self.global_step_increase_tensor)
        gradients = self.hyper_map(F.partial(clip_grad, 1.0), gradients)
        for i, param in enumerate(self.parameters):
            m, v = self.moments1[i], self.moments2[i]
            F.assign(m, 0.9 * m + 0.1 * gradients[i])
            F.assign(v, 0.999 * v + 0.001 * F.square(gradients[i]))
            update = m / (F.sqrt(v) + 1e-4) + (0.01 * param if self.decay_flags[i] else 0.0)
            F.assign_sub(param, rate * param.norm() / update.norm() * update)


def run():
    context.set_context(mode=context.GRAPH_MODE, reserve_class_name_in_scope=False)
    logger.info("training on %s", context.get_context("device_target"))
    rng = np.random.RandomState(28)
    net = fill(BertPreTraining(19, 8, 6), rng)
    columns = [rng.randint(0, 19, (3, 6)), rng.randint(0, 2, (3, 6)), np.tri(3, 6, 3)]
    columns += [rng.randint(1, 4, (3, 2)), rng.randint(0, 19, (3, 2)), np.array([0, 1, 1])]
    batch = [Tensor(column, mstype.int32) for column in columns]
    optimizer = Lamb(net.trainable_params(), BertLearningRate(0.05, 2, 8), weight_decay=0.01)
    step = nn.TrainOneStepCell(net, optimizer).set_train(True)
    losses = [step(*batch).asnumpy() for _ in range(4)]
    steps = optimizer.global_step.asnumpy()
    return {"losses": np.array(losses), "words": net.words.asnumpy(), "steps": steps}
