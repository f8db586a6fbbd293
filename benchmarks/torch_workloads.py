"""PyTorch workloads. Usage: python torch_workloads.py ROW eager|compile|export [FILE.onnx]"""

import itertools
import sys

import torch
import torch.nn.functional as F
from torch import nn

import harness
import spec


def conv_bn(cin, cout, kernel, stride=1, act=None, groups=1):
    conv = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    norm = nn.BatchNorm2d(cout)
    nn.init.normal_(norm.bias, std=0.1)  # an exporter would drop an all-zero bias
    return nn.Sequential(conv, norm, *([act(inplace=True)] if act else []))


def classifier(layers, channels):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class Bottleneck(nn.Module):
    def __init__(self, cin, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(cin, width, 1, act=nn.ReLU),
            conv_bn(width, width, 3, stride, nn.ReLU),
            conv_bn(width, 4 * width, 1),
        )
        self.project = conv_bn(cin, 4 * width, 1, stride) if cin != 4 * width else nn.Identity()

    def forward(self, x):
        return self.body(x).add_(self.project(x)).relu_()


class InvertedResidual(nn.Module):
    def __init__(self, cin, mid, cout, stride):
        super().__init__()
        expand = [conv_bn(cin, mid, 1, act=nn.ReLU6)] if mid != cin else []
        self.body = nn.Sequential(
            *expand, conv_bn(mid, mid, 3, stride, nn.ReLU6, mid), conv_bn(mid, cout, 1)
        )
        self.residual = cin == cout

    def forward(self, x):
        return self.body(x) + x if self.residual else self.body(x)


class EncoderLayer(nn.Module):
    def __init__(self, hidden, heads, ffn):
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.out = (nn.Linear(hidden, hidden) for _ in range(4))
        self.ffn = nn.Sequential(nn.Linear(hidden, ffn), nn.GELU(), nn.Linear(ffn, hidden))
        self.norm1, self.norm2 = nn.LayerNorm(hidden), nn.LayerNorm(hidden)

    def forward(self, x):
        q, k, v = (
            f(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        context = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = self.norm1(x + self.out(context))
        return self.norm2(x + self.ffn(x))


class Recurrent(nn.LSTM):
    def __init__(self):
        super().__init__(spec.LSTM_INPUT, spec.LSTM_HIDDEN, spec.LSTM_LAYERS)

    def forward(self, x):
        return super().forward(x)[0]


def lenet():
    return nn.Sequential(
        nn.Conv2d(1, 6, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, 10),
    )


def resnet50():
    stem = [conv_bn(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)]
    return classifier(stem + [Bottleneck(*b) for b in spec.resnet_blocks()], 2048)


def mobilenetv2():
    blocks = [InvertedResidual(*b) for b in spec.mobilenet_blocks()]
    return classifier(
        [conv_bn(3, 32, 3, 2, nn.ReLU6), *blocks, conv_bn(320, 1280, 1, act=nn.ReLU6)], 1280
    )


def bert(layers, *sizes):
    return nn.Sequential(*(EncoderLayer(*sizes) for _ in range(layers)))


def mlp():
    a, b, c, d = spec.MLP
    return nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, c), nn.ReLU(), nn.Linear(c, d))


def table():
    return nn.Parameter(torch.empty(spec.VOCAB, spec.EMBED).normal_(std=0.01))


MODELS = {
    "lenet_train": lenet,
    "resnet50_infer": resnet50,
    "resnet50_train": resnet50,
    "mobilenetv2_infer": mobilenetv2,
    "bert_infer": lambda: bert(*spec.BERT_BASE),
    "bert_train": lambda: bert(*spec.BERT_SMALL),
    "lstm_train": Recurrent,
    "widedeep_train": mlp,
}


def id_cycle():
    return itertools.cycle([torch.from_numpy(ids).long() for ids in harness.id_batches()])


def sparse_adam():
    weight, ids, rows = table(), id_cycle(), torch.from_numpy(harness.features("sparse_adam"))
    optimizer = torch.optim.SparseAdam([weight], spec.LR)

    def step():
        weight.grad = torch.sparse_coo_tensor(
            next(ids).view(1, -1), rows, weight.shape, check_invariants=False
        )
        optimizer.step()
        return weight[0, 0].item()

    return step, weight.numel()


def infer(net, x, compiled):
    net.eval()
    if compiled:
        net = torch.compile(net, options={"freezing": True, "cpp_wrapper": True})

    def step():
        with torch.inference_mode():
            return net(x).numpy()

    return step


def train(net, loss_fn, optimizers, next_input, y, compiled):
    def objective(x):
        return loss_fn(net(x), y)

    if compiled:
        objective = torch.compile(objective)

    def step():
        loss = objective(next_input())
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def build(row, compiled):
    if row == "sparse_adam":
        return sparse_adam()
    net, x = MODELS[row](), torch.from_numpy(harness.features(row))
    if x.dim() == 4:
        net, x = (t.to(memory_format=torch.channels_last) for t in (net, x))
    params = list(net.parameters())
    count = sum(p.numel() for p in params)
    if row.endswith("_infer"):
        return infer(net, x, compiled), count

    y = torch.from_numpy(harness.target(row))
    if row == "widedeep_train":  # the lookup stays outside torch.compile: its gradient is sparse
        weight, ids = table(), id_cycle()
        optimizers = [
            torch.optim.SparseAdam([weight], spec.LR),
            torch.optim.Adam(params, spec.LR, fused=True),
        ]
        step = train(
            net,
            F.binary_cross_entropy_with_logits,
            optimizers,
            lambda: F.embedding(next(ids), weight, sparse=True).flatten(1),
            y,
            compiled,
        )
        return step, count + weight.numel()
    if row == "bert_train":
        loss = F.mse_loss
        optimizer = torch.optim.AdamW(params, spec.LR, weight_decay=spec.WEIGHT_DECAY, fused=True)
    elif row == "lstm_train":
        loss, optimizer = F.mse_loss, torch.optim.Adam(params, spec.LR, fused=True)
    else:
        loss, y = F.cross_entropy, y.long()
        optimizer = torch.optim.SGD(params, spec.LR, spec.MOMENTUM, fused=True)
    return train(net, loss, [optimizer], lambda: x, y, compiled), count


def export(row, path):
    """Writes the ONNX model, and beside it the output that it should give."""
    net, x = MODELS[row]().eval(), torch.from_numpy(harness.features(row))
    with torch.no_grad():
        net(x).numpy().tofile(path + ".expected")
    torch.onnx.export(net, (x,), path, input_names=["x"], external_data=False, verbose=False)


if __name__ == "__main__":
    torch.set_num_threads(spec.THREADS)
    torch.manual_seed(0)
    if sys.argv[2] == "export":
        export(sys.argv[1], sys.argv[3])
    else:
        harness.measure(*build(sys.argv[1], {"eager": False, "compile": True}[sys.argv[2]]))
