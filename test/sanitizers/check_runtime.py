"""Runs the runtime's tests under ASan and UBSan, and under TSan. Any report is a failure.

Needs GCC, and `pip install cmake pybind11 nlohmann-json`. It builds into `build/sanitizers`.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sanitizers.builds import ROOT, Build

FOLDER, SOURCES = ROOT / "build" / "sanitizers", ROOT / "runtime" / "src"
BUILDS = {
    "address": Build(
        FOLDER / "address",
        ("address", "undefined", "float-cast-overflow"),
        "libasan.so",
        ("_native", "_native_simulator"),
        "--coverage",
    ),
    # A simulated kernel has one thread, whose fibers TSan could not follow.
    "thread": Build(FOLDER / "thread", ("thread",), "libtsan.so", ("_native",)),
}
REPORTS_OF_FAULTS = {
    "address": {"overrun": "heap-buffer-overflow", "misalignment": "ubsan_handle_type_mismatch"},
    "thread": {"race": "data race"},
}
_SHARED = ["test/runtime", "test/sanitizers/workloads.py", "test/process/test_shared_functions.py"]
TESTS = {
    "address": [
        *_SHARED,
        "test/compiler/test_lines.py",
        "test/compiler/test_ops.py::test_value[lgamma]",
        "test/gpu/test_simulator.py",
        "test/gpu/test_warpgroups.py::test_bytes[int8]",
        "test/gpu/test_warpgroups.py::test_the_simulator_finds_a_seeded_fault",
        "test/gpu/test_warpgroups.py::test_a_box_is_swizzled_and_filled_with_zeros",
        "test/gpu/test_warpgroups.py::test_a_warpgroups_barrier_orders_only_its_own_threads",
    ],
    "thread": _SHARED,
}
MUTATIONS = [
    *("test/fuzzing/check_readers.py", "--count", "3000", "--memory", "0"),
    *("--formats", "spx", "spx-c", "plan", "plan-c", "elf", "elf-c"),
]
LEAST_SHARE_RUN = 0.7  # of each file's lines


def missed_faults(build, reports_of_faults):
    """Each library must be this build's, and must report a fault in its own code."""
    for library in ("sporec", *build.modules):
        for fault, expected in reports_of_faults.items():
            planted = build.python(
                "test/sanitizers/planted.py", fault, library, capture_output=True, text=True
            )
            report = build.take_reports()
            if not planted.stdout.startswith(str(build.package)):
                yield f"{library} is not the instrumented one: {planted.stdout}{planted.stderr}"
            elif not (planted.returncode and expected in report and "sorting.cpp" in report):
                yield f"a planted {fault} in {library} was not reported: {planted.stderr}{report}"


def failures_of(build, *arguments):
    if status := build.python(*arguments).returncode:
        yield f"python {' '.join(arguments)} ended with {status}"
    if report := build.take_reports():
        yield report


def unreached_files(build):
    notes = list(build.objects.rglob("*.gcno"))
    command = ["gcov", "--json-format", "--stdout", *notes]
    units = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
    lines, lines_run = defaultdict(set), defaultdict(set)
    for unit in units:
        for file in json.loads(unit)["files"]:
            if (path := Path(file["file"])).is_relative_to(SOURCES):
                lines[path] |= {line["line_number"] for line in file["lines"]}
                lines_run[path] |= {line["line_number"] for line in file["lines"] if line["count"]}
    total, total_run = (sum(map(len, each.values())) for each in (lines, lines_run))
    print(f"The tests ran {total_run} of {total} lines, in {len(lines)} files.")
    if not total:
        yield f"gcov found no lines of {SOURCES}"
    for path, numbers in lines.items():
        if len(lines_run[path]) < LEAST_SHARE_RUN * len(numbers):
            yield f"the tests ran only {len(lines_run[path])} of {len(numbers)} lines of {path}"


def failures(name, jobs):
    build = BUILDS[name]
    print(f"Building with {', '.join(build.sanitizers)}", flush=True)
    build.make(jobs)
    yield from missed_faults(build, REPORTS_OF_FAULTS[name])
    for counts in build.objects.rglob("*.gcda"):
        counts.unlink()
    quiet = ["-q", "--capture=sys", "--tb=short", "-pno:faulthandler", "-pno:cacheprovider"]
    yield from failures_of(build, "-m", "pytest", *quiet, *TESTS[name])
    if name == "address":
        yield from failures_of(build, *MUTATIONS)
        yield from unreached_files(build)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BUILDS, help="one of the two builds")
    parser.add_argument("--jobs", type=int, default=1, help="compilers that run at once")
    options = parser.parse_args()
    names = [options.only] if options.only else BUILDS
    found = [failure for name in names for failure in failures(name, options.jobs)]
    print(*found, sep="\n\n")
    print("FAILED" if found else "Each planted fault was reported, and nothing else.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
