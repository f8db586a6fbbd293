"""The thread count is fixed for a process, so each of these runs a new one."""

import math
import os

import pytest

from runtime.plans import output_of, run_python
from sporec_runtime._native import cpu_quota

PRELUDE = '''
import os, threading, time
from pathlib import Path
import numpy as np
from plans import *
from sporec_runtime import Program, thread_count

def counter(items, launches=1):
    """Adds argument 0 to argument 1, once for each launch."""
    return Program(plan(
        kernels=(kernel(ACCUMULATE, items),), arguments=(floats(items),) * 2, updated=(1,),
        tasks=(launch(0, argument(0), argument(1)),) * launches))

def count(items, launches=1):
    total = np.zeros(items, np.float32)
    counter(items, launches).run([np.ones(items, np.float32), total])
    assert (total == launches).all(), total

def meeting(parties):
    """Each item waits for `parties` arrivals, then gives its scratch's address and last word."""
    text = kernel_text(f"""
        atomicrmw add ptr %b0, i64 1 seq_cst
        br label %wait
      wait:
        %arrived = load atomic i64, ptr %b0 seq_cst, align 8
        %all = icmp sge i64 %arrived, {parties}
        br i1 %all, label %report, label %wait
      report:
        %last = getelementptr i8, ptr %scratch, i64 99992
        %word = load i64, ptr %last
        store i64 1, ptr %last
        %address = getelementptr [2 x i64], ptr %b1, i64 %i, i64 0
        %contents = getelementptr [2 x i64], ptr %b1, i64 %i, i64 1
        store ptr %scratch, ptr %address
        store i64 %word, ptr %contents""")
    items = thread_count()
    return Program(plan(
        kernels=(kernel(text, items, 100000),), arguments=(TensorSpec((), "int64"),), updated=(0,),
        results=(TensorSpec((items, 2), "int64"),), tasks=(launch(0, argument(0), result(0)),)))

def meet():
    until(lambda: set(worker_states()) <= {"S"})  # or one might steal another's only item
    return meeting(thread_count()).run([np.zeros((), np.int64)])[0].T

def worker_states():
    stats = [path.read_text().split() for path in Path("/proc/self/task").glob("*/stat")]
    return [fields[2] for fields in stats if fields[1] == "(sporec-worker)"]

def until(condition):
    while not condition():
        time.sleep(0.001)
'''


def run(script, threads):
    return output_of(PRELUDE + script, SPOREC_NUM_THREADS=str(threads))


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_every_item_runs_once_in_each_launch(threads):
    script = """
for items in (0, 1, 2, 3, 15, 17, 190, 1009, 100_003):
    count(items, launches=300)
print(thread_count())"""
    assert run(script, threads) == str(threads)


def test_threads_work_at_once_each_with_its_own_zeroed_scratch():
    script = """
addresses, words = meet()
print(len(set(addresses)), any(addresses % 64), any(words), all(meet()[1]))"""
    assert run(script, 3) == "3 False False True"


def test_a_stalled_threads_share_is_stolen():
    script = '''
text = kernel_text("""
    %is_first = icmp eq i64 %i, 0
    br i1 %is_first, label %wait, label %mark
  wait:
    %second = getelementptr i32, ptr %b0, i64 1
    %seen = load atomic i32, ptr %second seq_cst, align 4
    %ready = icmp ne i32 %seen, 0
    br i1 %ready, label %mark, label %wait
  mark:
    %own = getelementptr i32, ptr %b0, i64 %i
    store atomic i32 1, ptr %own seq_cst, align 4""", buffers=1)
marks = np.zeros(4, np.int32)
Program(plan(kernels=(kernel(text, 4),), arguments=(TensorSpec((4,), "int32"),), updated=(0,),
             tasks=(launch(0, argument(0)),))).run([marks])
print(marks)'''
    assert run(script, 2) == "[1 1 1 1]"


def test_workers_sleep_when_idle_and_wake_again():
    script = """
count(1)
print(worker_states())
for _ in range(3):
    meet()
    until(lambda: worker_states() == ["S", "S"])"""
    assert run(script, 3) == "[]"


def test_a_run_releases_the_gil():
    script = """
arrivals = np.zeros((), np.int64)
thread = threading.Thread(target=meeting(2).run, args=([arrivals],))
thread.start()
until(lambda: arrivals == 1)
arrivals += 1
thread.join()
print("released")"""
    assert run(script, 1) == "released"


def test_fork_and_exit_while_another_thread_runs():
    script = """
busy, arguments = counter(1000, 50), [np.ones(1000, np.float32), np.zeros(1000, np.float32)]
def keep_running():
    while True:
        busy.run(arguments)
meet()
threading.Thread(target=keep_running, daemon=True).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        os._exit(len(set(meet()[0])))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="", flush=True)"""
    assert run(script, 3) == "33333"


def test_subnormals_are_kept_on_every_thread():
    script = """
x = np.full(100_000, 1e-42, np.float32)
program = Program(map_plan(DOUBLE, len(x)))
print(all(np.array_equal(program.run([x])[0].view(np.int32), 2 * x.view(np.int32))
          for _ in range(100)))"""
    assert run(script, 2) == "True"


def test_the_default_is_the_cores_this_process_may_use():
    script = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(thread_count())"
    assert run(script, "") == "1"
    usable = math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota("")))
    assert run("print(thread_count())", "") == str(usable)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/docker/unseen",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_the_groups_above(control_groups, groups, files, expected):
    assert cpu_quota(control_groups(groups, files)) == expected


@pytest.mark.parametrize("value", ["0", "-2", "two", "2.5", "1025", "9" * 30])
def test_a_bad_thread_count_is_an_error(value):
    process = run_python(PRELUDE + "count(4)", SPOREC_NUM_THREADS=value)
    assert process.stderr.splitlines()[-1] == (
        f"ValueError: SPOREC_NUM_THREADS must be a whole number from 1 to 1024, not '{value}'"
    )
