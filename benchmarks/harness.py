"""Inputs and the timing loop shared by the workload files. NumPy only."""

import json
import os
import resource
import statistics
import time
from pathlib import Path

import numpy as np

import spec

SECONDS = float(os.environ.get("BENCH_SECONDS", "3"))  # length of a timed window
TRIES = int(os.environ.get("BENCH_TRIES", "4"))  # windows to try while the machine is busy
QUIET = 0.1  # cores that other processes may use during a window


def features(row):
    return np.random.default_rng(0).standard_normal(spec.INPUT[row], dtype=np.float32)


def target(row):
    """Class labels, click labels or a regression target, whichever the row trains on."""
    rng, shape = np.random.default_rng(1), spec.INPUT[row]
    if row in ("lenet_train", "resnet50_train"):
        return rng.integers(10 if row == "lenet_train" else 1000, size=shape[0], dtype=np.int32)
    if row == "widedeep_train":
        return rng.integers(2, size=(shape[0], 1)).astype(np.float32)
    width = spec.LSTM_HIDDEN if row == "lstm_train" else shape[2]
    return rng.standard_normal((*shape[:2], width), dtype=np.float32)


def id_batches(count=16, exponent=1.05):
    """Zipf ids, hot rows scattered over the table. Steps cycle through the batches."""
    rng = np.random.default_rng(2)
    weights = np.arange(1, spec.VOCAB + 1) ** -exponent
    ranks = rng.choice(spec.VOCAB, (count, spec.ID_BATCH, spec.FIELDS), p=weights / weights.sum())
    return list(rng.permutation(spec.VOCAB).astype(np.int32)[ranks])


def _other_cpu_seconds():
    """CPU time used so far by everything except this process, hypervisor steal included."""
    with Path("/proc/stat").open() as stat:
        ticks = [int(t) for t in stat.readline().split()[1:9]]
    return (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _window(step, seconds, min_steps):
    """Returns (cores used by others, step times). Very slow steps may fall short of min_steps."""
    times, other, start = [], _other_cpu_seconds(), time.perf_counter()
    while time.perf_counter() - start < (seconds if len(times) >= min_steps else 5 * seconds):
        before = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - before)
    if not np.isfinite(np.asarray(result)).all():
        raise SystemExit("error: the step's result is not finite")
    return max(0.0, _other_cpu_seconds() - other) / (time.perf_counter() - start), times


def measure(step, params=None):
    """Times step(), which must force its result, and prints one line for run.py."""
    start = time.perf_counter()
    step()
    first = time.perf_counter() - start
    _window(step, SECONDS / 4, 2)
    windows = [_window(step, SECONDS, 5)]
    while windows[-1][0] > QUIET and len(windows) < TRIES and len(windows[-1][1]) > 1:
        windows.append(_window(step, SECONDS, 5))
    other, times = min(windows)
    rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        "\nRESULT",
        json.dumps(
            {
                "median_ms": 1e3 * statistics.median(times),
                "min_ms": 1e3 * min(times),
                "steps": len(times),
                "first_s": first,
                "rss_mib": rss,
                "params": params,
                "other_cores": other,
                "noisy": other > QUIET,
            }
        ),
        flush=True,
    )
