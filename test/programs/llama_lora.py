"""LLaMA blocks with RMSNorm, rotary embedding and grouped queries, tuned through LoRA."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, mint, nn, ops
from mindspore.experimental import optim


class RMSNorm(nn.Cell):
    def __init__(self, size, eps=1e-6):
        super().__init__()
        self.gamma, self.eps = Parameter(mint.ones(size)), eps

    def construct(self, x):
        variance = x.to(ms.float32).pow(2).mean(-1, keep_dims=True)
        return self.gamma * (x * ops.rsqrt(variance + self.eps)).type_as(x)


class LoraDense(nn.Dense):
    def __init__(self, cin, cout, rank=2):
        super().__init__(cin, cout, has_bias=False)
        self.lora_a = Parameter(ops.zeros((rank, cin), ms.float32))
        self.lora_b = Parameter(ops.zeros((cout, rank), ms.float32))

    def construct(self, x):
        return super().construct(x) + 0.5 * ops.dense(x, self.lora_b @ self.lora_a)


def rotate(x, cos, sin):
    x1, x2 = x.chunk(2, -1)
    return x * cos + ops.cat((-x2, x1), axis=-1) * sin


def repeat_kv(x, times):
    batch, heads, length, size = x.shape
    x = x[:, :, None, :, :].broadcast_to((batch, heads, times, length, size))
    return x.reshape(batch, heads * times, length, size)


class DecoderLayer(nn.Cell):
    def __init__(self, dim):
        super().__init__()
        self.input_norm, self.post_norm = RMSNorm(dim), RMSNorm(dim)
        self.q_proj, self.v_proj = LoraDense(dim, dim), LoraDense(dim, dim // 2)
        self.k_proj = nn.Dense(dim, dim // 2, has_bias=False)
        shapes = {"gate": (dim, 24), "up": (dim, 24), "down": (24, dim)}
        self.mlp = nn.CellDict({k: nn.Dense(*v, has_bias=False) for k, v in shapes.items()})

    def construct(self, x, cos, sin, mask):
        h, shape = self.input_norm(x), (*x.shape[:2], -1, 4)
        q, k, v = (f(h).view(shape).swapaxes(1, 2) for f in (self.q_proj, self.k_proj, self.v_proj))
        q, k, v = rotate(q, cos, sin), repeat_kv(rotate(k, cos, sin), 2), v.repeat_interleave(2, 1)
        weights = ops.softmax(mint.matmul(q, k.swapaxes(2, 3)) * 0.5 + mask, -1, dtype=ms.float32)
        x = x + ops.matmul(weights, v).swapaxes(1, 2).reshape_as(x)
        h = self.post_norm(x)
        return x + self.mlp["down"](ops.silu(self.mlp["gate"](h)) * self.mlp["up"](h))


class Llama(nn.Cell):
    def __init__(self, vocab, dim):
        super().__init__()
        self.embed_tokens = nn.Embedding(vocab, dim, padding_idx=0)
        self.layers = nn.CellList([DecoderLayer(dim) for _ in range(2)])
        self.norm, self.lm_head = RMSNorm(dim), nn.Dense(dim, vocab, has_bias=False)
        self.register_buffer("inv_freq", 1.0 / (100 ** (ops.arange(0, 4, 2).float() / 4)))

    def construct(self, ids):
        length = ids.shape[1]
        freqs = ops.outer(ops.arange(length, dtype=self.inv_freq.dtype), self.inv_freq)
        angles, x = ops.cat((freqs, freqs), axis=-1), self.embed_tokens(ids)
        mask = ops.full((length, length), -1e9, dtype=x.dtype).triu(diagonal=1)
        for layer in self.layers:
            x = layer(x, angles.cos(), angles.sin(), mask)
        return self.lm_head(self.norm(x)).float()


def run():
    ms.set_device("CPU")
    ms.manual_seed(0)
    rng = np.random.RandomState(27)
    model, ids = fill(Llama(13, 16), rng), ms.tensor(rng.randint(1, 13, (2, 6)), dtype=ms.int64)
    for name, param in model.parameters_and_names():
        param.requires_grad = "lora_" in name
    trainable = sum(param.numel() for param in model.trainable_params())
    frozen = sum(param.nbytes for param in model.untrainable_params())
    optimizer = optim.AdamW(model.trainable_params(), lr=0.01, eps=1e-4, weight_decay=0.1)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, (step + 1) / 2))

    def forward(ids):
        log_probs = ops.log_softmax(model(ids[:, :-1]), axis=-1)
        return -log_probs.gather_elements(2, ids[:, 1:].unsqueeze(-1)).squeeze(-1).mean()

    grad_fn, log = ms.value_and_grad(forward, None, optimizer.parameters), []
    for _ in range(3):
        loss, grads = grad_fn(ids)
        optimizer(grads)
        scheduler.step()
        log.append([float(loss), float(scheduler.get_last_lr()[0])])
        print(f"loss {loss.item():.4f}, perplexity {loss.exp().item():.2f}")
    sizes = np.array([trainable, frozen, len(model.state_dict())])
    return {"log": np.array(log), "sizes": sizes, "logits": model(ids)[:, -1].asnumpy()}
