"""Workers, prefetching, resuming and profiles."""

import copy
import gc
import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

import sporec as ms
import sporec.dataset as ds
from sporec.common import seed
from sporec.dataset import _workers, config, transforms, vision

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 12, 12, 3), np.uint8)
WAYS = {
    "threads": {"num_parallel_workers": 3},
    "processes": {"num_parallel_workers": 3, "python_multiprocessing": True},
}


@pytest.fixture(autouse=True)
def usual_settings(monkeypatch):
    monkeypatch.setattr(seed, "_source", type(seed._source)())
    monkeypatch.setattr(config._Settings, "is_debugging", False)
    monkeypatch.setattr(_workers, "_QUICK_SECONDS", 0)  # so that small rows get threads too


def numbers(count=30):
    return ds.NumpySlicesDataset(np.arange(count), "a", shuffle=False)


def images():
    return ds.NumpySlicesDataset(IMAGES, "image")


def epochs(dataset, count=1):
    iterator = dataset.create_tuple_iterator(output_numpy=True)
    return [row[0].tolist() for _ in range(count) for row in iterator]


def augmenting():
    return [vision.RandomCrop(8, 2), transforms.RandomApply([vision.CutOut(3)])]


@pytest.mark.parametrize("own", [[], [np.flipud]], ids=["ours", "a user's"])
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_workers_change_neither_the_order_nor_the_draws(way, own):
    ms.set_seed(3)
    shared = epochs(images().map([*augmenting(), *own], **way).batch(4), 2)
    ms.set_seed(3)
    config.set_debug_mode(True)
    assert shared == epochs(images().map([*augmenting(), *own]).batch(4), 2)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_seed_also_fixes_what_a_function_draws_from_global_generators(way):
    def noisy(a):
        time.sleep(int(a) % 3 / 1000)
        return np.random.random() + random.random()

    runs = []
    for _ in range(2):
        config.set_seed(1)
        runs.append(epochs(numbers().map(noisy, **way), 2))
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 60


def test_draws_are_new_for_each_iterator_and_each_use_of_a_transform():
    ms.set_seed(0)
    crop, pairs = vision.RandomCrop(4), ds.NumpySlicesDataset((IMAGES, IMAGES), ["a", "b"])
    views = pairs.map(crop, "a").map(crop, "b")
    assert epochs(views.project("a")) != epochs(views.project("a"))
    assert not all(np.array_equal(a.asnumpy(), b.asnumpy()) for a, b in views)
    in_step = pairs.map(vision.RandomCrop(4), "a").map(vision.RandomCrop(4), "b")
    for _ in range(2):
        assert all(np.array_equal(a.asnumpy(), b.asnumpy()) for a, b in in_step)
    part = epochs(views.split([20, 20], False)[0], 2)
    assert part[:20] != part[20:]


def test_workers_run_at_the_same_time():
    meeting = threading.Barrier(3, timeout=20)
    met = numbers(3).map(lambda a: (a, meeting.wait())[0], num_parallel_workers=3)
    assert epochs(met) == [0, 1, 2]


def test_a_generators_workers_are_other_processes():
    class Source:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return index, os.getpid()

    rows = ds.GeneratorDataset(Source(), ["a", "pid"], num_parallel_workers=2, shuffle=False)
    assert epochs(rows) == [*range(8)]
    assert os.getpid() not in epochs(rows.project("pid"))


def test_rows_are_made_while_the_reader_is_away_but_only_so_many():
    made, is_ahead = [], threading.Event()

    def source():
        for number in range(1000):
            made.append(number)
            if number == 10:
                is_ahead.set()
            yield number

    before = set(threading.enumerate())
    iterator = iter(ds.GeneratorDataset(source, "a"))
    next(iterator)
    assert made == [0]
    next(iterator)
    assert is_ahead.wait(20)
    del iterator
    gc.collect()
    assert len(made) <= 2 + config.get_prefetch_size()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("way", [{}, *WAYS.values()], ids=["one", *WAYS])
def test_an_exception_in_a_worker_reaches_the_caller_after_the_rows_before_it(way):
    class Local(Exception):  # which cannot be pickled
        pass

    def check(a):
        if a == 17:
            raise Local("row seventeen is bad")
        return a

    seen, line = [], check.__code__.co_firstlineno + 2
    with pytest.raises(RuntimeError, match=rf"^map failed at .*py:{line}: Local: row seventeen"):
        seen.extend(int(a) for (a,) in numbers().map(check, **way).map(np.abs, **way))
    assert seen == [*range(17)]


@pytest.mark.parametrize("way", [{}, *WAYS.values()], ids=["one", *WAYS])
def test_a_stray_stop_iteration_is_an_error_and_drops_no_row(way):
    with pytest.raises(RuntimeError, match=r"map failed at .*pipelines.py.*StopIteration"):
        epochs(numbers().map(lambda a: next(x for x in [a] if x != 3), **way))


def test_processes_draw_anew_from_every_generator_in_every_row_epoch_and_stage():
    def make():
        ms.set_seed(0)
        own = np.random.default_rng(0), np.random.RandomState(1), random.Random(2)

        def draws(before):
            new = [*(x.random() for x in (*own, np.random, random)), float(ms.ops.rand(1))]
            return np.append(before[1:] if before.ndim else [], [0, *new])

        rows = numbers(4).map(draws, **WAYS["processes"]).map(draws, **WAYS["processes"])
        return np.array(epochs(rows, 2))

    drawn = make()
    assert len(np.unique(drawn[drawn != 0])) == 4 * 2 * 2 * 6
    np.testing.assert_array_equal(make(), drawn)


def test_a_dataset_that_is_used_twice_draws_twice():
    once = ds.NumpySlicesDataset(IMAGES, "image", shuffle=False).map(vision.RandomCrop(4))
    twice = epochs(copy.deepcopy(once + once))
    assert twice[:40] != twice[40:]


def test_an_iterator_left_behind_takes_no_rows_from_a_source_with_a_position():
    class Source:
        def __iter__(self):
            self.left = [*range(40)]
            return self

        def __next__(self):
            time.sleep(0.001)
            if not self.left:
                raise StopIteration
            return self.left.pop(0)

    rows = ds.GeneratorDataset(Source(), "a")
    left_behind = iter(rows)
    next(left_behind), next(left_behind)
    assert epochs(rows) == [*range(40)]
    with pytest.raises(RuntimeError, match="a later pass has restarted the source"):
        list(left_behind)


def test_a_worker_that_dies_is_an_error():
    dying = numbers().map(lambda a: os.kill(os.getpid(), signal.SIGKILL), **WAYS["processes"])
    with pytest.raises(RuntimeError, match="a worker process died"):
        epochs(dying)


def test_workers_end_with_a_parent_that_is_killed():
    script = """if True:
        import os, sporec.dataset as ds
        rows = ds.GeneratorDataset(range(999), "a", num_parallel_workers=2)
        next(iterator := iter(rows))
        os.kill(os.getpid(), 9)"""
    # Its output stays open for as long as any worker lives.
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=60, check=False
    )
    assert done.returncode == -9


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_corrupt_sample_names_its_file_in_a_later_stage(tmp_path, way):
    (folder := tmp_path / "кошки").mkdir()
    for name in "abc":
        Image.fromarray(IMAGES[0]).save(folder / f"{name}.JPG")
    (folder / "b.JPG").write_bytes(b"not an image")
    rows = ds.ImageFolderDataset(tmp_path).shuffle(2).map(np.copy, **way).rename("image", "x")
    with pytest.raises(RuntimeError, match=r"(?s)cannot decode.*кошки/b\.JPG"):
        epochs(rows.map(vision.Decode()))


PIPELINES = {
    "seeking": lambda: images().map(augmenting()).batch(6),
    "buffered": lambda: images().map(augmenting()).shuffle(8).filter(np.any).batch(6),
    "repeated": lambda: images().repeat(2).map(augmenting()).batch(12),
    "cut": lambda: images().repeat().map(augmenting()).batch(6).take(7),
    "streamed": lambda: ds.GeneratorDataset(lambda: iter(IMAGES), "a").map(augmenting()).batch(6),
}


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.parametrize("step", [3, 7, 12])
def test_a_resumed_pipeline_goes_on_with_the_same_rows(make, step):
    ms.set_seed(4)
    whole = epochs(make(), 3)
    ms.set_seed(4)
    (resumed := make()).set_init_step(step)
    assert epochs(resumed, 3 - step // 7) == whole[step:]


def test_resuming_does_not_read_the_rows_that_it_passes():
    read = []
    rows = numbers().map(lambda a: (read.append(int(a)), a)[1]).batch(5)
    rows.set_init_step(10)
    assert epochs(rows) == [[*range(20, 25)], [*range(25, 30)]]
    assert read == [*range(20, 30)]


def test_a_profile_names_the_slowest_stage(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def taking(seconds, name):
        def wait(a):
            clock[0] += seconds
            return a

        wait.__name__ = name
        return wait

    rows = numbers().map(taking(0.004, "decode"), num_parallel_workers=4)
    profile = rows.map([taking(0.0005, "crop"), taking(0.001, "blur")]).batch(5).profile(4)
    assert [x.seconds for x in profile.stages] == pytest.approx([0, 0.08, 0.03, 0])
    assert profile.slowest.name == "map(crop, blur)"
    assert "5.000  18.2%             blur" in str(profile)
    assert str(profile).endswith("The slowest stage is map(crop, blur)")
