"""An encoder-decoder Transformer with padding and causal masks, warm-up and greedy decoding."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.nn.learning_rate_schedule import LearningRateSchedule

PAD, START = 0, 1


class Positions(nn.Cell):
    def __init__(self, width, longest=8):
        super().__init__()
        position = ops.arange(0, longest).astype(ms.float32).unsqueeze(1)
        rate = ops.exp(ops.arange(0, width, 2).float() * (-math.log(10000.0) / width))
        table = ops.zeros((longest, width), ms.float32)
        table[:, 0::2] = ops.sin(position * rate)
        table[:, 1::2] = ops.cos(position * rate)
        self.table = table.unsqueeze(0)

    def construct(self, x):
        return x + self.table[:, : x.shape[1]]


class Translator(nn.Cell):
    def __init__(self, words, width=8):
        super().__init__()
        self.width = width
        self.embed = nn.Embedding(words, width)
        self.positions = Positions(width)
        self.transformer = nn.Transformer(
            d_model=width,
            nhead=2,
            num_encoder_layers=1,
            num_decoder_layers=1,
            dim_feedforward=16,
            dropout=0.0,
            batch_first=True,
        )
        self.project = nn.Dense(width, words)

    def construct(self, source, target):
        length = target.shape[1]
        future = ops.triu(ops.ones((length, length), ms.float32), diagonal=1).bool()
        out = self.transformer(
            self.positions(self.embed(source) * math.sqrt(self.width)),
            self.positions(self.embed(target) * math.sqrt(self.width)),
            tgt_mask=future,
            src_key_padding_mask=source.equal(PAD),
            tgt_key_padding_mask=target == PAD,
            memory_key_padding_mask=ops.equal(source, PAD),
        )
        return self.project(out)


class Warmup(LearningRateSchedule):
    def __init__(self, peak, steps):
        super().__init__()
        self.peak, self.steps = peak, steps

    def construct(self, global_step):
        step = ops.cast(global_step + 1, ms.float32)
        return self.peak * ops.minimum(step / self.steps, ops.rsqrt(step / self.steps))


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(28)
    model = fill(Translator(10), rng)
    source, target = rng.randint(2, 10, (2, 3, 5)).astype(np.int32)
    source[0, 3:], target[1, 4:], target[:, 0] = PAD, PAD, START
    source, target = Tensor.from_numpy(source), Tensor.from_numpy(target)
    loss_fn = nn.CrossEntropyLoss(ignore_index=PAD)
    optimizer = nn.Momentum(model.trainable_params(), Warmup(0.05, 2), 0.9)

    def forward(source, target):
        logits = model(source, target[:, :-1])
        return loss_fn(logits.view(-1, logits.shape[-1]), target[:, 1:].reshape(-1))

    grad_fn = ops.value_and_grad(forward, None, optimizer.parameters)
    model.set_train()
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(source, target)
        optimizer(ops.clip_by_global_norm(grads, 2.0))
        losses.append(loss.item())
    model.set_train(False)
    decoded = ops.full((3, 1), START, dtype=ms.int32)
    for _ in range(3):
        logits = model(source, decoded)[:, -1, :]
        decoded = ops.cat([decoded, logits.argmax(-1, keepdims=True).to(ms.int32)], axis=1)
    chances, words = ops.topk(ops.softmax(logits, -1), 3)
    return {
        "losses": np.array(losses),
        "decoded": decoded.asnumpy(),
        "chances": chances.asnumpy(),
        "words": words.asnumpy(),
    }
