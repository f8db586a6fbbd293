"""Checks generated programs: numpy against both modes, three targets and several ranks."""

import argparse
import functools
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).parents[1]))

from language import workers
from language.checker import Difference, Report, check
from language.generator import FEATURES, generate
from language.shrinking import shrunk
from language.ways import WAYS, every_way, ways_for

_THREADS = (1, 2, 3)  # which a process keeps, and so each has a third of the seeds


def _checked(options, seed):
    start, program = time.process_time(), generate(seed)
    ways = options.ways or (every_way if options.every_way else ways_for)(program)
    return check(program, ways), program.features, time.process_time() - start


def _results(seeds, options):
    task = functools.partial(_checked, options)
    for at, threads in enumerate(_THREADS):
        own = [seed for seed in seeds if seed % len(_THREADS) == at]
        with mock.patch.dict(os.environ, SPOREC_NUM_THREADS=str(threads)):
            yield from workers.results(task, own, options.jobs, options.timeout)


def _smallest(kind, seconds, seed):
    program = shrunk(generate(seed), kind, seconds)
    return program, check(program, [kind.partition(":")[0]]).differences


def _described(seed, differences, options):
    program, kind = generate(seed), differences[0].kind
    if options.shrink and kind != "worker":
        task = functools.partial(_smallest, kind, options.shrink)
        ((_, result),) = workers.results(task, [seed], 1, options.shrink + options.timeout)
        if not isinstance(result, workers.Died):
            program, differences = result
    how = "a Cell" if program.is_cell else "jit"
    lines = [f"{kind}: {detail}" for kind, detail in differences]
    return "\n".join([f"\n=== seed {seed} ({program.dtype}, {how})", program.source, *lines])


def _print_counts(title, counts):
    print(f"{title}:")
    for name, count in counts.most_common():
        print(f"{count:8} {name}")


def _options(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of --first and --count")
    parser.add_argument(
        "--ways", nargs="+", choices=WAYS, help="by default, PyNative and one that the seed chooses"
    )
    parser.add_argument("--every-way", action="store_true")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one program")
    parser.add_argument("--shrink", type=float, default=10, help="seconds to shrink each failure")
    options = parser.parse_args(argv)
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    return options


def main(argv=None):
    options = _options(argv)
    seeds = options.seeds or range(options.first, options.first + options.count)
    totals, fallbacks, discards, ways, refusals = (Counter() for _ in range(5))
    features = Counter(dict.fromkeys(sorted(FEATURES), 0))
    finished, failed = _results(seeds, options), []
    interval = 0.1 if sys.stderr.isatty() else 60
    for seed, result in tqdm(finished, total=len(seeds), unit="program", mininterval=interval):
        if isinstance(result, workers.Died):
            result = Report([Difference("worker", result.reason)]), (), 0
        report, used, seconds = result
        totals.update(seconds=seconds, inputs=report.inputs, paths=report.paths)
        totals.update(eager=bool(report.fallbacks), unchecked=not report.inputs)
        features.update(used)
        ways.update(report.ways)
        refusals.update(report.refusals)
        fallbacks.update({re.sub(r"<program \d+>:\d+: |\d+", "", r) for r in report.fallbacks})
        discards.update(report.discards)
        if report.differences:
            failed.append(seed)
            tqdm.write(_described(seed, report.differences, options))
            sys.stdout.flush()

    _print_counts("programs with each feature", features)
    _print_counts("programs that ran in each way", ways)
    _print_counts(f"an Ascend refused {refusals.total()}, which ran on the CPU instead", refusals)
    _print_counts(f"{totals['eager']} programs ran eagerly, in whole or in part", fallbacks)
    _print_counts(f"{discards.total()} inputs were discarded", discards)
    print(
        f"{len(seeds)} programs ({totals['unchecked']} with no input to check) on "
        f"{totals['inputs']} inputs and {totals['paths']} paths, "
        f"{totals['seconds'] / len(seeds):.2f} s of CPU each"
    )
    print(f"{len(failed)} differ: seeds {sorted(failed)}" if failed else "no difference")
    return int(bool(failed) or not totals["inputs"])


if __name__ == "__main__":
    sys.exit(main())
