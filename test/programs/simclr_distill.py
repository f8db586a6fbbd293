"""Contrastive pretraining with a custom LARS optimizer, then distillation into a student."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.nn.optim.optimizer import Optimizer, opt_init_args_register

_lars = ops.MultitypeFuncGraph("lars")


@_lars.register("Function", "Tensor", "Tensor", "Tensor", "Tensor", "Tensor", "Bool")
def _lars_update(apply, rate, momentum, grad, weight, moment, adapt):
    if adapt:
        grad = grad * 0.05 * ops.norm(weight) / (ops.norm(grad) + 1e-6)
    return ops.depend(True, apply(weight, moment, rate, grad, momentum))


class Lars(Optimizer):
    @opt_init_args_register
    def __init__(self, params, learning_rate, momentum=0.9, weight_decay=0.0):
        super().__init__(learning_rate, params, weight_decay)
        self.momentum = Tensor(momentum, ms.float32)
        self.moments = self.parameters.clone(prefix="moments", init="zeros")
        self.adapt = tuple(param.ndim > 1 for param in self.parameters)
        self.opt = ops.ApplyMomentum()

    def construct(self, gradients):
        gradients = self.scale_grad(self.decay_weight(gradients))
        update = ops.partial(_lars, self.opt, self.get_lr(), self.momentum)
        self.assignadd(self.global_step, self.global_step_increase_tensor)
        return self.hyper_map(update, gradients, self.parameters, self.moments, self.adapt)


class NTXent(nn.Cell):
    def __init__(self, encoder, batch, temperature=0.5):
        super().__init__()
        self.encoder, self.batch, self.temperature = encoder, batch, temperature
        self.others = Tensor(~np.eye(2 * batch, dtype=bool))

    def construct(self, view1, view2):
        z = ops.L2Normalize(-1, epsilon=1e-12)(self.encoder(ops.concat((view1, view2))))
        similarity = ops.MatMul(False, True)(z, z) / self.temperature
        upper = ops.diagonal(similarity, self.batch)
        positives = ops.concat((upper, similarity.diagonal(-self.batch)))
        return (ops.log((similarity.exp() * self.others).sum(1)) - positives).mean()


class Distill(nn.Cell):
    def __init__(self, teacher, student, temperature=2.0):
        super().__init__()
        self.teacher, self.student, self.temperature = teacher, student, temperature
        self.kl, self.cosine = nn.KLDivLoss(reduction="batchmean"), nn.CosineEmbeddingLoss()

    def construct(self, x):
        wanted, got = ops.stop_gradient(self.teacher(x)), self.student(x)
        soft = self.kl(
            ops.log_softmax(got / self.temperature), ops.softmax(wanted / self.temperature)
        )
        return soft * self.temperature**2 + self.cosine(got, wanted, got.new_ones(x.shape[0]))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(40)
    teacher = nn.SequentialCell(nn.Flatten(), nn.Dense(16, 12), nn.CELU(), nn.Dense(12, 5))
    student = nn.SequentialCell(nn.Flatten(), nn.Dense(16, 5), nn.Softsign())
    images = Tensor(randn(rng, 4, 1, 4, 4))
    views = images.flip((3,)), ops.rot90(images, 1, (2, 3)) * 0.8 + 0.1
    optimizer = Lars(fill(teacher, rng).trainable_params(), [0.3, 0.2, 0.1], weight_decay=1e-4)
    pretrain = nn.TrainOneStepCell(NTXent(teacher, 4), optimizer).set_train()
    contrastive = [pretrain(*views).asnumpy() for _ in range(3)]
    for param in teacher.set_train(False).get_parameters():
        param.requires_grad = False
    fill(student, rng).update_parameters_name("student.")
    distill = Distill(teacher, student)
    step = nn.TrainOneStepCell(distill, nn.ASGD(distill.trainable_params(), learning_rate=0.1))
    distilled = [step(images).asnumpy() for _ in range(3)]
    return {
        "contrastive": np.array(contrastive),
        "distilled": np.array(distilled),
        "features": student(images).asnumpy(),
    }
