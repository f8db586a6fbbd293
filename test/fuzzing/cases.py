"""Tries mutated files in worker processes, under caps on memory and time."""

import dis
import functools
import pickle
import random
import resource
import signal
import struct
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from language import workers

ACCEPTED, REFUSED = "accepted", "refused"
_LONGEST_MESSAGE = 1500
_BATCH = 100
_SLIPS = (LookupError, TypeError, AttributeError, ArithmeticError, AssertionError, NameError)
_SLIPS += (RecursionError, MemoryError, struct.error)


class Caps(NamedTuple):
    seconds: float = 5  # of CPU time for a case, which other work on the machine does not use up
    mebibytes: int = 1024  # of address space, beyond a worker's at its start; 0 for no cap


class Outcome(NamedTuple):
    format: str
    number: int
    verdict: str  # ACCEPTED, REFUSED, or what went wrong
    seconds: float = 0


def case(name, format, seeds, number):
    """A seed, and its files with one of them changed."""
    rng = random.Random(f"{name} {number}")
    seed = rng.choice(seeds)
    file, data = list(seed.items())[format.file]
    while (changed := format.mutate(data, rng)) == data:
        pass
    return seed, seed | {file: changed}


def write(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / next(iter(files))


def verdict(format, seed, files, folder):
    try:
        result = format.read(write(files, folder))
    except format.error as error:
        return _judged(error, folder)
    except Exception as error:
        return _described(error)
    if format.may_give and not format.may_give(result, format.read(write(seed, folder))):
        return "the checksum let the damage pass"
    return ACCEPTED


def _judged(error, folder):
    if str(folder) not in str(error):
        return f"the error names no file: {_described(error)}"
    if len(str(error)) > _LONGEST_MESSAGE:
        return f"the error is too long: {_described(error)}"
    while error:
        if _is_slip(error):
            return f"the error only wraps {_described(error)}"
        error = error.__cause__ or error.__context__
    return REFUSED


def _is_slip(error):
    """Whether Python stumbled over the data, where a check should have refused it."""
    if not isinstance(error, _SLIPS) or not (trace := error.__traceback__):
        return False
    while trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_code[trace.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def _described(error):
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}: {error!s:.300}"


@functools.cache
def _prepared(table, root, caps):
    formats, seeds = table(), pickle.loads((root / "seeds").read_bytes())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if caps.mebibytes:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (caps.mebibytes << 20),) * 2)
    return formats, seeds


def _tried(table, root, caps, batch):
    (formats, seeds), (name, numbers), outcomes = _prepared(table, root, caps), batch, []
    with tempfile.TemporaryDirectory(dir=root) as folder:
        for number in numbers:
            start = time.process_time()
            (root / f"{name} {numbers.stop}").write_text(str(number))
            signal.setitimer(signal.ITIMER_PROF, caps.seconds)  # its signal ends native code too
            files = case(name, formats[name], seeds[name], number)
            found = verdict(formats[name], *files, Path(folder))
            outcomes.append(Outcome(name, number, found, time.process_time() - start))
    return outcomes


def outcomes(table, numbers, jobs, caps):
    """`table` gives the formats by name, and `numbers` has the range of cases for each to try."""
    batches = [
        (name, x[at : at + _BATCH])
        for name, x in numbers.items()
        for at in range(0, len(x), _BATCH)
    ]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "seeds").write_bytes(
            pickle.dumps({name: table()[name].seeds() for name in numbers})
        )
        work = functools.partial(_tried, table, root, caps)
        while batches:
            tried, batches = batches, []
            for (name, batch), result in workers.results(
                work, tried, jobs, 120 + 60 * caps.seconds
            ):
                if not isinstance(result, workers.Died):
                    yield from result
                    continue
                number = int((root / f"{name} {batch.stop}").read_text())
                is_late = result.reason.endswith(str(-signal.SIGPROF))
                yield Outcome(name, number, "it hung" if is_late else result.reason)
                rest = range(batch.start, number), range(number + 1, batch.stop)
                batches += [(name, each) for each in rest if each]
