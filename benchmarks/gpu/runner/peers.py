"""The same work in PyTorch's eager mode, and so in cuBLAS and cuDNN. No step waits for the card."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import spec
import torch_workloads
from runner.archive import Case
from sporec_runtime import gpu

Step = Callable[[], Any]
_DEVICE = "cpu" if gpu.is_simulating() else "cuda"
_MEMORY_BOUND = {
    "add": torch.add,
    "gelu": F.gelu,
    "transpose": lambda x: x.T.contiguous(),
    "row-sum": lambda x: x.sum(1),
    "column-sum": lambda x: x.sum(0),
    "softmax": lambda x: x.softmax(-1),
    "layer-norm": lambda x, gamma, beta: F.layer_norm(x, gamma.shape, gamma, beta),
}


def _tensor(x: np.ndarray) -> torch.Tensor:
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16).to(_DEVICE)
    return torch.from_numpy(x).to(_DEVICE)


def matmul(layout: str, *stored: torch.Tensor) -> Step:
    a, b = (x.T if letter == "t" else x for x, letter in zip(stored, layout, strict=True))
    multiply = torch._int_mm if a.dtype == torch.int8 else torch.mm
    return lambda: multiply(a, b)


def memory_bound(name: str, *inputs: torch.Tensor) -> Step:
    return lambda: _MEMORY_BOUND[name](*inputs)


def conv(stride: int, x: torch.Tensor, w: torch.Tensor) -> Step:
    x, w = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
    w = w.contiguous(memory_format=torch.channels_last)
    return lambda: F.conv2d(x, w, None, stride, w.shape[-1] // 2).permute(0, 2, 3, 1)


def attention(*inputs: torch.Tensor) -> Step:
    return lambda: F.scaled_dot_product_attention(*inputs)


def _table() -> torch.Tensor:
    return (0.01 * torch.randn(spec.VOCAB, spec.EMBED, device=_DEVICE)).requires_grad_()


def _sparse_adam(ids: torch.Tensor, rows: torch.Tensor) -> Step:
    optimizer, ids = torch.optim.SparseAdam([weight := _table()], spec.LR), ids.long().view(1, -1)

    def step() -> None:
        weight.grad = torch.sparse_coo_tensor(ids, rows, weight.shape, check_invariants=False)
        optimizer.step()

    return step


def row(name: str, layout: torch.memory_format, x: torch.Tensor, y: torch.Tensor) -> Step:
    if name == "sparse_adam":
        return _sparse_adam(x, y)
    net = torch_workloads.MODELS[name]().to(_DEVICE)
    if x.dim() == 4:
        net, x = net.to(memory_format=layout), x.to(memory_format=layout)
    if name.endswith("_infer"):
        net.eval()
        return torch.inference_mode()(lambda: net(x))
    weights, optim, table = list(net.parameters()), torch.optim, None
    loss, optimizers = F.mse_loss, [optim.Adam(weights, spec.LR, fused=True)]
    if name == "widedeep_train":
        loss, table, x = F.binary_cross_entropy_with_logits, _table(), x.long()
        optimizers.append(optim.SparseAdam([table], spec.LR))
    elif name == "bert_train":
        optimizers = [optim.AdamW(weights, spec.LR, weight_decay=spec.WEIGHT_DECAY, fused=True)]
    elif name != "lstm_train":
        loss, y = F.cross_entropy, y.long()
        optimizers = [optim.SGD(weights, spec.LR, spec.MOMENTUM, fused=True)]

    def step() -> None:
        features = x if table is None else F.embedding(x, table, sparse=True).flatten(1)
        loss(net(features), y).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return step


def steps_for(case: Case, arguments: list[np.ndarray]) -> tuple[dict[str, Step], Any]:
    """Each way to do the case, and the answer if that is to be the same as ours."""
    kind, *options = case["peer"]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = case["tf32"]
    torch.backends.cudnn.benchmark = kind == "conv"  # for a network, that takes many seconds
    if kind != "row":
        kinds = {f.__name__: f for f in (matmul, memory_bound, conv, attention)}
        answer = (step := kinds[kind](*options, *map(_tensor, arguments)))().cpu()
        if answer.dtype == torch.bfloat16:
            return {"torch": step}, answer.view(torch.int16).numpy().view(arguments[0].dtype)
        return {"torch": step}, answer.numpy()
    layouts = {"torch": torch.contiguous_format}
    layouts |= {"torch-nhwc": torch.channels_last} if arguments[0].ndim == 4 else {}
    inputs = [*map(_tensor, arguments[:2])]
    steps = {name: row(*options, layout, *inputs) for name, layout in layouts.items()}
    for step in steps.values():
        step()
    return steps, None


def warm_up() -> str:
    """Reads its libraries from the disk, which is slow the first time, and gives its version."""
    x = torch.ones(8, 8, 8, 8, device=_DEVICE, requires_grad=True)
    F.conv2d(x @ x, x).sum().backward()
    torch.optim.SGD([x], 0.1).step()
    return str(torch.__version__)
