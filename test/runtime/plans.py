"""Small plans for the runtime's tests, with kernels written in LLVM IR."""

import json
import os
import struct
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from sporec_runtime import host_architecture
from sporec_runtime.plan import Buffer, Copy, Kernel, Launch, Plan, Repeat, Space, TensorSpec

FIXTURES = Path(__file__).parent / "fixtures"
LONG_LOOP = 4_000_000  # steps, among which a run gives up its turn
HEADER = struct.Struct("<8sIQQ")

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


@cache
def object_code(text, architecture=None, reloc="pic"):
    """Compiles for a baseline CPU, so that LLVM calls out for what that lacks."""
    triple = f"{architecture or host_architecture()}-unknown-linux-gnu"
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(reloc=reloc, codemodel="small")
    module = llvm.parse_assembly(text)
    module.triple = triple
    module.verify()
    return machine.emit_object(module)


def kernel_text(body, buffers=2, globals_=""):
    """A kernel that runs `body` for each item %i, with its buffers as %b0, %b1 and so on."""
    loads = "\n".join(
        f"%p{n} = getelementptr ptr, ptr %buffers, i64 {n}\n%b{n} = load ptr, ptr %p{n}"
        for n in range(buffers)
    )
    return f"""{globals_}
    define void @kernel(ptr %buffers, i64 %begin, i64 %end, ptr %scratch) {{
    entry:
      {loads}
      br label %item
    item:
      %i = phi i64 [%begin, %entry], [%next, %latch]
      {body}
      br label %latch
    latch:
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %end
      br i1 %more, label %item, label %done
    done:
      ret void
    }}"""


def map_text(body, source="float", target="float", globals_=""):
    """A kernel that sets b1[i] to the %y which `body` makes of %x = b0[i]."""
    return kernel_text(
        f"""%from = getelementptr {source}, ptr %b0, i64 %i
        %x = load {source}, ptr %from
        {body}
        %to = getelementptr {target}, ptr %b1, i64 %i
        store {target} %y, ptr %to""",
        globals_=globals_,
    )


DOUBLE = map_text("%y = fmul float %x, 2.0")
ACCUMULATE = map_text(
    """%at = getelementptr float, ptr %b1, i64 %i
    %old = load float, ptr %at
    %y = fadd float %old, %x"""
)


def kernel(text, items, scratch_bytes=0):
    return Kernel("kernel", object_code(text), items, scratch_bytes)


def launch(position, *buffers):
    return Launch(position, buffers, "model.py:1")


def floats(*shape):
    return TensorSpec(shape, "float32")


def argument(at):
    return Buffer(Space.ARGUMENT, at)


def result(at):
    return Buffer(Space.RESULT, at)


def constant(at):
    return Buffer(Space.CONSTANT, at)


def arena(at):
    return Buffer(Space.ARENA, at)


def prepared(at):
    return Buffer(Space.PREPARED, at)


def plan(**fields):
    empty = dict.fromkeys(Plan.__dataclass_fields__, ())
    sizes = {"arena_bytes": 0, "prepared_bytes": 0, "sequences": 0, "task_list": b""}
    return Plan(**{**empty, **sizes, "architecture": host_architecture(), **fields})


def map_plan(text, count, source="float32", target="float32"):
    return plan(
        kernels=(kernel(text, count),),
        arguments=(TensorSpec((count,), source),),
        results=(TensorSpec((count,), target),),
        tasks=(launch(0, argument(0), result(0)),),
    )


def affine_plan(count):
    """Computes 4 * weight + x of the arguments (weight, x), through every space but constants."""
    return plan(
        kernels=(kernel(DOUBLE, count), kernel(ACCUMULATE, count)),
        arguments=(floats(count), floats(count)),
        parameters=(0,),
        results=(floats(count),),
        arena_bytes=64 + 4 * count,
        prepared_bytes=64 + 4 * count,
        setup=(launch(0, argument(0), arena(64)), launch(0, arena(64), prepared(64))),
        tasks=(
            Copy(argument(1), arena(0), 4 * count),
            launch(1, prepared(64), arena(0)),
            Copy(arena(0), result(0), 4 * count),
        ),
    )


def with_metadata(contents, change):
    """A well-formed file with other metadata, made from the documented format."""
    magic, version, _, size = HEADER.unpack_from(contents)
    end = HEADER.size + size
    text = json.dumps({**json.loads(contents[HEADER.size : end]), **change}).encode()
    rest = text + bytes(-(HEADER.size + len(text)) % 64) + contents[end + -end % 64 : -4]
    body = HEADER.pack(magic, version, HEADER.size + len(rest) + 4, len(text)) + rest
    return body + struct.pack("<I", zlib.crc32(body))


def counting_plan():
    """Adds 1 to its weight as often as its input says, and returns the weight before and after."""
    return plan(
        kernels=(kernel(ACCUMULATE, 1),),
        arguments=(floats(1), TensorSpec((), "int64")),
        parameters=(0,),
        updated=(0,),
        results=(floats(1),) * 2,
        constants=(struct.pack("f", 1),),
        tasks=(
            Copy(argument(0), result(0), 4),
            Repeat(argument(1), (launch(0, constant(0), argument(0)),)),
            Copy(argument(0), result(1), 4),
        ),
    )


def run_python(script, **variables):
    """Runs a script, which may import this module, in a new process."""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **variables}
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )


def output_of(script, **variables):
    process = run_python(script, **variables)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
