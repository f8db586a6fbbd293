"""Runs the cases beside MindSpore, and prints each difference that is not a listed one."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from compatibility import judging, lines, peer

_COMPILES = {
    "none": lambda dtype, is_first: False,
    "first": lambda dtype, is_first: is_first,
    "all": lambda dtype, is_first: True,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=lines.families())
    parser.add_argument("-k", default="", help="only the cases that hold this text")
    parser.add_argument("--compiled", choices=_COMPILES, default="none", help="dtypes to compile")
    parser.add_argument("--record", action="store_true", help="save the answers for pytest")
    options = parser.parse_args()
    if options.record and options.k:
        parser.error("--record takes whole families")
    count = compared = failed = listed = 0
    for family in options.families:
        cases = [case for case in lines.read(family) if options.k in case.ours]
        answers = peer.answers(family, [q for case in cases for q in judging.questions(case)])
        if options.record:
            judging.record(family, cases, answers)
        for case in cases:
            if faults := judging.faults(case, answers, _COMPILES[options.compiled]):
                rest = [fault.partition(":")[0] for fault in faults[2:]]
                print(case, *faults[:2], *[f"also {', '.join(rest)}"] * bool(rest), sep="\n    ")
            count, failed, listed = count + 1, failed + bool(faults), listed + bool(case.reason)
            compared += len(judging.answered(case, answers))
    print(f"{count} cases, {compared} comparisons: {failed} fail, {listed} differ on purpose")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
