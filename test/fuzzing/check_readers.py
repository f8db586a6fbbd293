"""Gives the readers mutated files. Each must be read, or refused with a short error."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).parents[1]))

from fuzzing import cases
from fuzzing.formats import FORMATS, table


def _options():
    parser, caps = argparse.ArgumentParser(description=__doc__), cases.Caps()
    parser.add_argument("--count", type=int, default=10_000, help="shared among the formats")
    parser.add_argument("--first", type=int, default=0, help="the seed of each format's first case")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=[*FORMATS], metavar="NAME")
    parser.add_argument("--seconds", type=float, default=caps.seconds, help="of CPU, for a case")
    parser.add_argument(
        "--memory",
        type=int,
        default=caps.mebibytes,
        help="MiB for a worker; 0, as ASan needs, lifts the cap",
    )
    parser.add_argument("--keep", type=Path, help="a folder for the files that fail")
    return parser.parse_args()


def main():
    options = _options()
    total = sum(FORMATS[name].share for name in options.formats)
    counts = {name: -(-options.count * FORMATS[name].share // total) for name in options.formats}
    numbers = {name: range(options.first, options.first + n) for name, n in counts.items()}
    found = cases.outcomes(
        table, numbers, options.jobs, cases.Caps(options.seconds, options.memory)
    )
    tallies, failures = defaultdict(Counter), []
    for outcome in tqdm(found, total=sum(counts.values()), disable=None, leave=False):
        name, number, verdict, seconds = outcome
        is_proper = verdict in (cases.ACCEPTED, cases.REFUSED)
        tallies[name].update({verdict if is_proper else "failed": 1, "seconds": seconds})
        if not is_proper:
            failures.append(outcome)
            tqdm.write(f"{name} {number}: {verdict!a}")
    seeds = {name: FORMATS[name].seeds() for name in {x.format for x in failures if options.keep}}
    for name, number, *_ in failures if options.keep else ():
        _, files = cases.case(name, FORMATS[name], seeds[name], number)
        cases.write(files, options.keep / f"{name}-{number}")
    columns = cases.ACCEPTED, cases.REFUSED, "failed", "seconds"
    print(f"{'':18}", *(f"{column:>9}" for column in columns))
    for name, tally in [
        *((x, tallies[x]) for x in counts),
        ("all", sum(tallies.values(), Counter())),
    ]:
        print(f"{name:18}", *(f"{tally[column]:9.0f}" for column in columns))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
