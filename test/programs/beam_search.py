"""A GRU language model decoded by batched beam search, with a length penalty and nucleus mask."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops

VOCAB, WIDTH, BEAMS, PAD, END = 9, 10, 3, 0, 1


class LanguageModel(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCAB, WIDTH)
        self.cell = nn.GRUCell(WIDTH, WIDTH)
        self.output = nn.Dense(WIDTH, VOCAB)

    def construct(self, token, state):
        state = self.cell(self.embedding(token), state)
        return 3 * self.output(state), state


def beam_search(model, prompts, steps):
    batch = prompts.shape[0]
    sequences = prompts.repeat_interleave(BEAMS, 0).unsqueeze(1)
    state = ops.zeros((batch * BEAMS, WIDTH), ms.float32)
    scores = ops.full((batch, BEAMS), -1e9, dtype=ms.float32)
    scores[:, 0] = 0
    finished = ops.zeros(batch * BEAMS, dtype=ms.bool_)
    only_pad = Tensor([0.0] + [-1e9] * (VOCAB - 1)).broadcast_to((batch * BEAMS, VOCAB))
    base = ops.arange(batch)[:, None] * BEAMS
    while sequences.shape[1] <= steps and not finished.all():
        logits, state = model(sequences[:, -1], state)
        seen = logits.gather_elements(1, sequences)
        logits = ops.tensor_scatter_elements(
            logits, sequences, ops.where(seen < 0, seen * 1.3, seen / 1.3), axis=1
        )
        logits[:, PAD] = -float("inf")
        log_probs = ops.select(
            finished[:, None].tile((1, VOCAB)), only_pad, ops.log_softmax(logits, -1)
        )
        scores, flat = ops.topk((scores.view(-1, 1) + log_probs).view(batch, -1), BEAMS, dim=1)
        flat = flat.long()
        parents = (ops.div(flat, VOCAB, rounding_mode="floor") + base).flatten()
        tokens = (flat % VOCAB).view(-1).to(sequences.dtype)
        sequences = ops.concat([sequences[parents], tokens[:, None]], axis=-1)
        state = state.index_select(0, parents)
        finished = ops.logical_or(ops.gather(finished, parents, 0), tokens == END)
    lengths = sequences.ne(PAD).sum(-1).view(batch, BEAMS)
    scores, order = ops.sort(scores / ((5.0 + lengths) / 6.0) ** 0.6, axis=1, descending=True)
    return sequences[(order + base).view(-1)].view(batch, BEAMS, -1), scores, lengths


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(109)
    model = fill(LanguageModel(), rng)
    text = Tensor([[2, 3, 4, 5, 1], [6, 7, 1, 0, 0], [8, 4, 3, 1, 0]], ms.int32)
    optimizer = nn.SGD(model.trainable_params(), 0.2)

    def forward_fn(tokens):
        state, outputs = ops.zeros((len(tokens), WIDTH)), []
        for token in tokens[:, :-1].unbind(1):
            logits, state = model(token, state)
            outputs.append(logits)
        logits = ops.stack(outputs, 1).reshape(-1, VOCAB)
        return ops.cross_entropy(logits, tokens[:, 1:].reshape(-1), ignore_index=PAD)

    grad_fn, losses = ms.value_and_grad(forward_fn, None, model.trainable_params()), []
    for _ in range(4):
        loss, grads = grad_fn(text)
        optimizer(grads)
        losses.append(loss.asnumpy())
    sequences, scores, lengths = beam_search(model, text[:2, 0], 6)
    ranked, _ = ops.softmax(model(text[:, 0], ops.zeros((3, WIDTH)))[0] / 0.7).sort(descending=True)
    nucleus = ranked.masked_fill(ranked.cumsum(axis=-1) - ranked > 0.8, 0.0)
    return {
        "losses": np.array(losses),
        "sequences": sequences.asnumpy(),
        "scores": scores.asnumpy(),
        "lengths": lengths.asnumpy(),
        "nucleus": (nucleus / nucleus.sum(-1, keepdims=True)).asnumpy(),
    }
