"""What the other tests leave out, for `check_runtime.py`: mostly threads that meet."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from compiler.programs import HOST, run_op
from runtime.plans import affine_plan, argument, counting_plan, floats, result
from sporec_dialects import ops
from sporec_runtime import Program, launch_count, load, save
from sporec_runtime.plan import Call

COUNT = 1 << 18  # so that a file is mapped
WEIGHT, X = np.arange(COUNT, dtype=np.float32), np.ones(COUNT, np.float32)


def at_once(*works):
    with ThreadPoolExecutor(len(works)) as pool:
        for future in [pool.submit(work) for work in works]:
            future.result()


@pytest.mark.parametrize("values", [1, 5, 2**62])
def test_threads_share_the_sort_of_one_line(values):
    x = np.random.default_rng(0).integers(values, size=100_003)
    order = run_op(ops.ArgSort(0, False, len(x)), x, target=replace(HOST, threads=5))
    assert np.array_equal(order, np.argsort(x, kind="stable"))


def test_models_come_and_go_while_their_files_are_overwritten(tmp_path):
    def serve(name):
        for _ in range(6):
            save(path := tmp_path / name, affine_plan(COUNT), {0: WEIGHT}, 0)
            model, brief = load(path), load(path)
            assert model.is_mapped

            def ask(model=model):
                for _ in range(3):
                    assert np.array_equal(model(X), 4 * WEIGHT + X)

            del brief
            at_once(ask, ask, lambda path=path: path.write_bytes(b""))
            assert not model.is_mapped

    at_once(lambda: serve("first.spx"), lambda: serve("second.spx"))


def test_runs_that_stand_aside_meet_runs_that_grow_the_arena():
    base = affine_plan(1000)
    spec, buffers = (floats(1000),), (argument(1), result(0))
    call = Call("count", json.dumps({}), spec, spec, buffers)
    counting = Program(counting_plan())

    def count(payload, arrays):
        _, total = counting.run([np.zeros(1, np.float32), np.array(2000)])
        assert total == 2000
        return arrays

    shared = Program(replace(base, tasks=(call, *base.tasks)), {"count": count})

    def call_back():
        for step in range(30):
            (y,) = shared.run([WEIGHT[:1000] + step, X[:1000]], step)
            assert np.array_equal(y, 4 * (WEIGHT[:1000] + step) + 1)

    def grow():
        for size in range(1, COUNT, COUNT // 7):
            before = launch_count()
            assert len(Program(affine_plan(size)).time([WEIGHT[:size], X[:size]])) == 1
            assert launch_count() > before

    at_once(call_back, call_back, call_back, grow)
