"""A loaded model shares its file with other processes, and itself among threads."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runtime.plans import LONG_LOOP, affine_plan, argument, counting_plan, launch, output_of
from sporec_runtime import load, save

COUNT = 1 << 20
WEIGHT, X = np.arange(COUNT, dtype=np.float32), np.ones(COUNT, np.float32)


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.spx", affine_plan(COUNT), {0: WEIGHT}, 0)
    return tmp_path / "model.spx"


def mapped_bytes(path):
    """The bytes of the file that are in memory, and those of them that were copied on a write."""
    _, found, rest = Path("/proc/self/smaps").read_text().partition(str(path))
    words = rest.split()
    return (
        [1024 * int(words[words.index(x) + 1]) for x in ("Rss:", "Anonymous:")] if found else None
    )


def test_kernels_read_the_files_own_pages_until_the_model_goes(path):
    model = load(path)
    assert np.array_equal(model(X), 4 * WEIGHT + X)
    resident, copied = mapped_bytes(path)
    assert model.is_mapped
    assert resident >= WEIGHT.nbytes
    assert copied == 0
    del model
    assert mapped_bytes(path) is None


@pytest.mark.parametrize(
    ("change", "stays_mapped"),
    [
        (lambda path: path.write_bytes(b""), False),
        (lambda path: subprocess.run(["cp", __file__, path], check=True), False),
        (lambda path: path.unlink(), True),
        (lambda path: save(path, affine_plan(COUNT), {0: X}, 0), True),
    ],
    ids=["truncated", "copied over", "removed", "saved over"],
)
def test_the_file_may_change_during_runs(path, change, stays_mapped):
    models = [load(path), load(path)]
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change, path)
        while not changing.done():
            assert np.array_equal(models[0](X), 4 * WEIGHT + X)
        changing.result()
    for model in models:
        assert np.array_equal(model(X), 4 * WEIGHT + X)
        assert model.is_mapped == stays_mapped


def test_a_file_that_is_open_for_writing_is_copied(path):
    with path.open("r+b") as file:
        model = load(path)
        file.write(bytes(WEIGHT.nbytes))
    assert not model.is_mapped
    assert np.array_equal(model(X), 4 * WEIGHT + X)


def test_updates_reach_no_file_and_outlast_it(path):
    base = affine_plan(COUNT)
    training = replace(base, updated=(0,), tasks=(*base.tasks, launch(1, argument(1), argument(0))))
    save(path, training, {0: WEIGHT}, 0)
    model, contents = load(path), path.read_bytes()
    model(X)
    assert model.is_mapped
    assert path.read_bytes() == contents
    path.write_bytes(b"")
    assert np.array_equal(model(X), 4 * (WEIGHT + X) + X)


def test_a_damaged_weight_is_refused_and_its_file_let_go(path):
    with path.open("r+b") as file:
        file.seek(WEIGHT.nbytes // 2)
        file.write(b"oops")
    with pytest.raises(ValueError, match="its checksum does not match"):
        load(path)
    assert mapped_bytes(path) is None


def test_threads_that_share_a_checksum_miss_no_part_of_the_file(tmp_path):
    save(path := tmp_path / "large.spx", affine_plan(4 * COUNT), {0: np.tile(WEIGHT, 4)}, 0)
    script = f"""
import pathlib, sporec_runtime
path = pathlib.Path({str(path)!r})
sporec_runtime.load(path)
whole = path.read_bytes()
for at in range(999, len(whole), len(whole) // 5):
    path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    try:
        sporec_runtime.load(path)
    except ValueError as error:
        print(error)
"""
    assert output_of(script, SPOREC_NUM_THREADS="3").count("checksum does not match") == 5


def test_a_forked_child_shares_the_file_and_survives_its_change(path):
    script = f"""
import os, numpy as np, sporec_runtime
model, x = sporec_runtime.load({str(path)!r}), np.ones({COUNT}, np.float32)
expected = model(x)
if os.fork():
    os.wait()
else:
    print(model.is_mapped)
    os.truncate({str(path)!r}, 0)
print(model.is_mapped, np.array_equal(model(x), expected))"""
    assert output_of(script).splitlines() == ["True", "False True", "False True"]


def test_each_thread_gets_its_own_results(path):
    model = load(path)
    with ThreadPoolExecutor(8) as pool:
        right = pool.map(lambda n: np.array_equal(model(n * X), 4 * WEIGHT + n), range(48))
    assert all(right)


def test_threads_that_update_weights_run_one_at_a_time(tmp_path):
    save(tmp_path / "count.spx", counting_plan(), {0: np.float32([0])}, (0, 1))
    model = load(tmp_path / "count.spx")
    with ThreadPoolExecutor(3) as pool:
        spans = np.sort([*pool.map(model, [np.int64(LONG_LOOP)] * 3)], axis=None)
    assert (spans / LONG_LOOP).tolist() == [0, 1, 1, 2, 2, 3]
