"""Makes every driver call of the runtime on a card, with PTX that no compiler wrote.

    python test/gpu/check_driver.py [CHECK ...]

It needs sporec_runtime's Python files, numpy and cuda-bindings, and uses PyTorch if that has CUDA.
"""

import gc
import importlib.util
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from sporec_runtime import Program, gpu
from sporec_runtime import plan as p

BLOCKS, THREADS = 4, 64
SIZE = BLOCKS * THREADS
SPEC, X = p.TensorSpec((SIZE,), "float32"), np.arange(SIZE, dtype=np.float32)
INPUT, RESULT = p.Buffer(p.Space.ARGUMENT, 0), p.Buffer(p.Space.RESULT, 0)
ARENA = p.Buffer(p.Space.ARENA, 0)

PTX = """.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 1024 .b8 tile[];
.visible .entry NAME(.param .u64 from, .param .u64 to) {
  .reg .pred %p; .reg .b32 %r<4>; .reg .b64 %a<4>; .reg .f32 %x;
  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;
  mad.lo.u32 %r0, %r0, %r1, %r2; mul.wide.u32 %a2, %r0, 4;
  ld.param.u64 %a0, [from]; add.u64 %a0, %a0, %a2;
  ld.param.u64 %a1, [to]; add.u64 %a1, %a1, %a2;
  ld.global.f32 %x, [%a0];
  BODY
  add.f32 %x, %x, 0f3F800000;
  st.global.f32 [%a1], %x;
  ret;
}
"""


def kernel(name, body="", shared=0):
    """Each adds 1."""
    code = PTX.replace("NAME", name).replace("BODY", body).encode()
    return p.DeviceKernel(name, code, BLOCKS, shared, THREADS, (4 * SIZE, 4 * SIZE))


ADD_ONE = kernel("add_one")
THROUGH_SHARED = kernel(
    "through_shared",
    """mov.u32 %r3, tile; mad.lo.u32 %r3, %r2, 4, %r3;
    st.volatile.shared.f32 [%r3+65536], %x; ld.volatile.shared.f32 %x, [%r3+65536];""",
    shared=80 << 10,
)
FAIL_IF_NEGATIVE = kernel(
    "fail_if_negative", "setp.lt.f32 %p, %x, 0f00000000; @%p mov.u64 %a1, 16;"
)

# All threads wait for the block's floats, which one of them loads as two lines of halves.
THROUGH_TMA = kernel(
    "through_tma",
    """.reg .b32 %s<6>; mov.u32 %s0, tile; add.u32 %s1, %s0, 1024;
    setp.eq.u32 %p, %r2, 0; @%p mbarrier.init.shared.b64 [%s1], 1;
    fence.mbarrier_init.release.cluster; bar.sync 0;
    mov.u64 %a3, map; cvta.param.u64 %a3, %a3; mov.u32 %s2, 0; shr.u32 %s3, %r0, 5;
    @%p mbarrier.arrive.expect_tx.shared.b64 _, [%s1], 256;
    @%p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
        [%s0], [%a3, {%s2, %s3}], [%s1];
    WAIT: mbarrier.try_wait.parity.shared.b64 %p, [%s1], 0; @!%p bra WAIT;
    shr.u32 %s4, %r2, 5; shl.b32 %s4, %s4, 2; xor.b32 %s4, %s4, %r2;
    mad.lo.u32 %s5, %s4, 4, %s0; ld.shared.f32 %x, [%s5];""",
    shared=1032,
)
THROUGH_TMA = replace(
    THROUGH_TMA,
    code=THROUGH_TMA.code.replace(b"sm_80", b"sm_90").replace(
        b".u64 to)", b".u64 to, .param .align 64 .b8 map[128])"
    ),
    tensor_maps=(p.TensorMap(0, 0, "float16", (64, SIZE // 32), (128,), (64, 2), 128),),
)


def chain(*kernels):
    """Launch n stands at line n of model.py."""
    distinct, buffers = [*dict.fromkeys(kernels)], [INPUT, *[ARENA] * (len(kernels) - 1), RESULT]
    tasks = tuple(
        p.Launch(distinct.index(each), tuple(buffers[at : at + 2]), f"model.py:{at + 1}")
        for at, each in enumerate(kernels)
    )
    return p.Plan(
        "sm_80", (), tuple(distinct), (SPEC,), (), (), (SPEC,), (), 4 * SIZE, 0, (), tasks
    )


def same(found, expected):
    np.testing.assert_array_equal(found, expected)


def error_of(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        print("   ", error)
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


def check_copies():
    """More than the ring of pinned memory holds."""
    values = np.arange(11 << 20, dtype=np.int32)
    same(gpu.asarray(values).copy().numpy(), values)


def check_shared_memory():
    program = Program(chain(ADD_ONE, THROUGH_SHARED, ADD_ONE))
    for _ in range(3):
        same(program.run([X])[0], X + 3)


def check_tensor_maps():
    """In launches and in a graph, with an input that moves."""
    if gpu.current().driver.capability < (9, 0):
        print("    skipped: the card has no TMA")
        return
    program = Program(replace(chain(THROUGH_TMA, ADD_ONE, THROUGH_TMA), architecture="sm_90"))
    for step, x in enumerate([gpu.asarray(X + step) for step in range(4)]):
        same(program.run([x])[0], X + step + 3)


def check_replay():
    """Every run has new addresses, and none is waited for until the last has been submitted."""
    program = Program(chain(*[ADD_ONE] * 1000), device_results=True)
    inputs = [gpu.asarray(X + step) for step in range(22)]
    results = [program.run([x])[0] for x in inputs[:2]]
    began = time.perf_counter()
    results += [program.run([x])[0] for x in inputs[2:]]
    print(f"    {(time.perf_counter() - began) / 20 * 1e6:.0f} µs to submit 1,000 kernels")
    for step, result in enumerate(results):
        same(result.numpy(), X + step + 1000)


def check_branches():
    plan = chain(ADD_ONE, ADD_ONE)
    branch = p.Branch(p.Buffer(p.Space.ARGUMENT, 1), plan.tasks, (p.Copy(INPUT, RESULT, 4 * SIZE),))
    program = Program(replace(plan, arguments=(SPEC, p.TensorSpec((), "bool")), tasks=(branch,)))
    for flag in (True, False, True):
        same(program.run([X, np.array(flag)])[0], X + 2 * flag)


def check_threads():
    program = Program(chain(*[ADD_ONE] * 4))
    with ThreadPoolExecutor(4) as pool:
        for step, (result,) in enumerate(pool.map(lambda n: program.run([X + n]), range(40))):
            same(result, X + step + 4)


def check_times():
    spans = Program(chain(*[ADD_ONE] * 3)).time([X])
    times = [moment for span in spans for moment in (span.start, span.end)]
    assert len(spans) == 3 and times == sorted(times) and 0 < times[-1] < 1e9, times
    print(f"    copies reach {gpu.copy_rate(gpu.current(), 1 << 25) / 1e9:.0f} GB/s")


def check_dlpack():
    array = gpu.asarray(X)
    back = gpu.from_dlpack(gpu.to_dlpack(array))
    assert back.address == array.address
    del array
    gpu.asarray(-X)  # which must not get that memory
    same(back.numpy(), X)


def check_pytorch():
    if (
        not importlib.util.find_spec("torch")
        or not (torch := __import__("torch")).cuda.is_available()
    ):
        print("    skipped: no PyTorch with CUDA")
        return
    program = Program(chain(*[ADD_ONE] * 1000), device_results=True)
    for step in range(3):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            x = torch.zeros(SIZE, device="cuda")
            torch.cuda._sleep(50_000_000)
            x += torch.from_numpy(X).pin_memory().to("cuda", non_blocking=True) + step
            borrowed = gpu.from_dlpack(x)
            assert borrowed.address == x.data_ptr()
            (result,) = program.run([borrowed])
            y = torch.from_dlpack(gpu.to_dlpack(result, stream.cuda_stream))
            same(y.cpu().numpy(), X + step + 1000)
    table = torch.arange(24.0, device="cuda").reshape(4, 6)
    for view in (table.T, table[:, ::2], table.ravel()[1:], table[:0], table > 3, table.half()):
        same(gpu.from_dlpack(view).numpy(), view.cpu().numpy())


def check_errors():
    huge = replace(chain(ADD_ONE, ADD_ONE), arena_bytes=1 << 42)
    assert "smaller batch" in error_of(MemoryError, Program(huge).run, [X])
    broken = Program(chain(replace(ADD_ONE, code=b".version 8.0\n.target sm_80\nnonsense")))
    assert "add_one of model.py:1: " in error_of(ValueError, broken.run, [X])
    greedy = Program(chain(replace(ADD_ONE, scratch_bytes=1 << 20)))
    assert "bytes of shared memory" in error_of(ValueError, greedy.run, [X])
    gc.collect()
    same(Program(chain(ADD_ONE)).run([X])[0], X + 1)


def fault_in_the_first_run():
    program = Program(chain(ADD_ONE, FAIL_IF_NEGATIVE, ADD_ONE))
    message = error_of(RuntimeError, program.run, [X - 9])
    assert "ILLEGAL_ADDRESS in the kernel fail_if_negative of model.py:2;" in message
    assert error_of(RuntimeError, program.run, [X]) == message


def fault_in_a_replay():
    program = Program(chain(ADD_ONE, FAIL_IF_NEGATIVE, ADD_ONE))
    same(program.run([X])[0], X + 3)
    message = error_of(RuntimeError, program.run, [X - 9])
    assert "one of 3 launches, from the kernel add_one of model.py:1 to" in message


def check_faults():
    """Each ends its process's use of the card."""
    for name in ("fault_in_the_first_run", "fault_in_a_replay"):
        subprocess.run([sys.executable, __file__, name], check=True)


def main(names):
    driver, failures = gpu.current().driver, 0
    if not names:
        print(f"{driver.name}: {gpu.architecture()}, {driver.gflops:.0f} GFLOP/s")
    for name in names or [name for name in globals() if name.startswith("check_")]:
        print(name, flush=True)
        try:
            globals()[name]()
        except Exception:
            traceback.print_exc()
            failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
