"""Good files of each format. A seed maps names to contents, and its reader gets the first name."""

import functools
import gzip
import json
import re
import shlex
import struct
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import sporec as ms
from fuzzing import readers
from fuzzing.mutations import field
from runtime import plans
from sporec import nn
from sporec._parallel import strategy_files
from sporec._parallel.slices import Placement
from sporec._records import framed
from sporec.train import _ckpt
from sporec_runtime import _spx, host_architecture, save
from sporec_runtime.plan import TensorMap

TESTS = Path(__file__).parents[1]
_X = np.float32([[1, 2, 3, 4]])


def _stored(*paths):
    return {Path(path).name: (TESTS / path).read_bytes() for path in paths}


def _written(name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return _stored(path)


class _Halving(nn.Cell):
    """Its gradient has each kind of task."""

    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(_X, "weight")

    def halved(self, x):
        while x.sum() > 1:
            x = x * x / 2
        return x

    def construct(self, x):
        print("x", x)
        return {"y": (ms.grad(self.halved)(x) if x[0, 0] > 0 else x * self.weight, None)}


def _compiled(target):
    return _written("model.spx", ms.compile(_Halving(), _X, target=target).save)


@functools.cache
def cpu_models():
    prepared = _written("model.spx", lambda path: save(path, plans.affine_plan(4), {0: _X[0]}, 0))
    versions = (1, 2) if host_architecture() == "x86_64" else ()
    return [
        prepared,
        _compiled("cpu"),
        *(_stored(plans.FIXTURES / f"version{n}.spx") for n in versions),
    ]


@functools.cache
def gpu_models():
    plan, weights, outputs, *_ = _spx.read(path := plans.FIXTURES / "version3.spx")
    sizes = (*plan.kernels[0].buffer_bytes[:-1], 16)
    maps = (TensorMap(len(sizes) - 1, 0, "int8", (16, 1), (16,), (128, 1), 128),)
    plan = replace(plan, kernels=(replace(plan.kernels[0], buffer_bytes=sizes, tensor_maps=maps),))
    mapped = _written("model.spx", lambda path: save(path, plan, weights, outputs))
    return [_stored(path), mapped, _compiled("gpu")]


@functools.cache
def ascend_models():
    return [_stored(plans.FIXTURES / "version4.spx"), _compiled("ascend")]


def models():
    return cpu_models() + gpu_models() + ascend_models()


def _checkpoint(with_checksum):
    values = {"weight": _X, "step": np.array(7), "name": "é", "none": np.zeros((0, 2), np.float16)}
    placements = {"weight": Placement((2, 2), ((1,), (0,)), (2, 8), 3)}
    return _written("x.ckpt", lambda path: _ckpt.write(path, values, with_checksum, placements))


def checkpoints():
    return [_checkpoint(with_checksum=False), _stored("library/checkpoints/tiny.ckpt")]


def checkpoints_with_checksums():
    return [_checkpoint(with_checksum=True)]


def mindirs():
    folder = TESTS / "interchange/mindir/recorded"
    weights = {"split_variables/data_0": (folder / "split_variables/data_0").read_bytes()}
    small = [path for path in sorted(folder.glob("*.mindir")) if path.stat().st_size < 20_000]
    return [_stored(path) | (weights if "split" in path.name else {}) for path in small]


def mindrecords():
    stems = [f"readers/fixtures/{name}.mindrecord" for name in ("rows", "ours")]
    return [_stored(stem, f"{stem}.db") for stem in stems]


def _records():
    def example(n):
        lists = {b"data": (0x0A, b"ab" * n), b"score": (0x12, struct.pack("f", n))}
        lists[b"ids"] = 0x1A, bytes([n, 2, 3])
        features = {name: field(tag, field(0x0A, x)) for name, (tag, x) in lists.items()}
        entries = (field(0x0A, name) + field(0x12, x) for name, x in features.items())
        return field(0x0A, b"".join(field(0x0A, entry) for entry in entries))

    return b"".join(framed(example(n)) for n in (1, 2, 3))


def tfrecords():
    return [{"rows.tfrecord": _records()}]


def packed_tfrecords():
    return [
        {"rows.GZIP": gzip.compress(_records(), mtime=0)},
        {"rows.ZLIB": zlib.compress(_records())},
    ]


def rank_tables():
    def server(*ranks):
        devices = [
            {"device_id": n % 2, "device_ip": f"192.0.2.{n}", "rank_id": str(n)} for n in ranks
        ]
        return {"server_id": f"server{ranks[0]}", "device": devices}

    table = {"version": "1.0", "status": "completed", "server_count": "2"}
    return [
        {"ranks.json": json.dumps(table | {"server_list": [server(2, 3), server(0, 1)]}).encode()}
    ]


def strategies():
    def ours(path):
        weight = ms.Parameter(_X, "weight")
        weight._placement = Placement((2, 2, 2), ((2, 0), (1,)), (4, 8), 0)
        report = SimpleNamespace(
            devices=8, strategies={"MatMul-0": (((2, 4), (4, 1)), ((0,), (1, 2)))}
        )
        strategy_files.extend(path, report, [weight])

    return [_written("strategy.ckpt", ours), _stored("parallel/mindspore_strategy.ckpt")]


def _command(text, arguments):
    return {"input.mlir": text, "arguments": "\n".join(arguments).encode()}


def _lit_tests(pattern):
    """Each part of each test, with the passes of its first command."""
    for path in sorted((TESTS / "lit").glob(pattern)):
        text = path.read_bytes()
        words = shlex.split(re.search(rb"RUN: ([^|\\\n]*)", text)[1].decode())
        passes = [word for word in words if word.startswith("--ms-")]
        for part in text.split(b"// -----"):
            if (part := re.sub(rb"(?m)^ *//.*\n", b"", part)).strip():
                yield _command(part, passes)


def _lowered(seed, stage, following):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input.mlir")).write_bytes(seed["input.mlir"])
        return _command(readers.ms_opt([str(path), stage]), following)


def modules():
    (loop,), (fused, *_) = _lit_tests("ascend/labels.mlir"), _lit_tests("passes/fuse.mlir")
    stages = {
        "--ms-fuse": ["--ms-to-cpu"],
        "--ms-to-cpu": [],
        "--ms-to-gpu": [],
        "--ms-ascend-formats": ["--ms-to-ascend"],
        "--ms-ascend-tasks": ["--ms-to-ascend"],
        "--ms-to-ascend": ["--emit-assembly"],
    }
    later = [_lowered(seed, *step) for seed in (loop, fused) for step in stages.items()]
    return [*_lit_tests("passes/*"), *_lit_tests("ascend/*"), *_lit_tests("verify/*"), *later * 4]


def commands():
    text = b"""
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = "ms.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    lines = [
        "--ms-autodiff=wrt=0 --ms-simplify --cse --mlir-timing -o out.mlir",
        "'--ms-vmap=over=0 size=8' --ms-fuse --emit-bytecode --mlir-print-ir-after-all",
        "'--ms-partition=devices=2 search=data_parallel memory=4096 buckets=1,2 report=x.txt'",
        "'--pass-pipeline=builtin.module(ms-simplify,func.func(cse,canonicalize{max-iterations=2}))'",
        "'--ms-ascend-memory=memory=65536 sink=true' --split-input-file --mlir-print-debuginfo",
        "'--ms-to-gpu=arch=\"sm_90\" tf32' --ms-lower-fake-quant=mode=float",
    ]
    return [_command(text, shlex.split(line)) for line in lines]
