"""Runs the kernels of random programs between guard pages. Any fault is a failure."""

import argparse
import sys
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from compiler.test_ops import ROWS
from sanitizers.cases import KINDS, run_case
from sanitizers.guarding import guarding


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument(
        "--count", type=int, default=len(ROWS), help="of each kind; by default, one for each op"
    )
    options, failures = parser.parse_args(), 0
    for kind in options.kinds:
        with guarding() as tally:
            for seed in range(options.seed, options.seed + options.count):
                try:
                    run_case(kind, seed)
                except Exception:
                    failures += 1
                    print(f"FAILED: --kinds {kind} --seed {seed} --count 1", flush=True)
                    traceback.print_exc(-3)
        print(f"{kind}: {tally}", flush=True)
    print(f"{failures} of {options.count * len(options.kinds)} programs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
