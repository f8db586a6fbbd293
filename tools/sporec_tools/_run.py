"""`ms-run`: Python, with `import mindspore` giving sporec."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

_USAGE = "usage: ms-run SCRIPT [ARGS] | ms-run -m MODULE [ARGS]"
_HELP = f"""{_USAGE}

Runs a MindSpore program as `python` would. In it and in the processes that it starts,
`import mindspore` and its submodules give sporec."""


def main() -> None:
    match arguments := sys.argv[1:]:
        case ["-h" | "--help", *_]:
            print(_HELP)
            return
        case [] | ["-m"]:
            _fail(f"nothing to run ({_USAGE})")
        case ["-m", *_]:
            pass
        case [option, *_] if option.startswith("-"):
            _fail(f"unknown option '{option}' ({_USAGE})")
        case [script, *_]:
            try:
                Path(script).stat()
            except OSError as error:
                _fail(f"cannot open '{script}': {error.strerror}")

    # PYTHONPATH comes before an installed MindSpore, and child processes inherit it.
    folders = [str(Path(__file__).with_name("_alias")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    command = [sys.executable, *arguments]
    if "PMI_FD" in os.environ and os.environ.get("PMI_SIZE") != "1":
        _run_rank(command)
    os.execv(sys.executable, command)


def _run_rank(command: list[str]) -> NoReturn:
    """MPICH's `mpiexec` leaves the other ranks waiting if one fails before it has joined them."""
    signal.signal(signal.SIGINT, lambda *_: None)  # the script gets its own
    status = subprocess.call(command, close_fds=False)
    if status:
        if status < 0:
            cause = f"{signal.strsignal(-status)} (signal {-status})"
            print(f"ms-run: {_own_name()} died: {cause}", file=sys.stderr)
        status = status if status > 0 else 128 - status
        time.sleep(0.2)  # mpiexec drops the output that it has not read when the job ends
        with contextlib.suppress(OSError):  # if the ranks have parted, none is waiting
            os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    sys.exit(status)


def _own_name() -> str:
    rank, role = int(os.environ["PMI_RANK"]), os.environ.get("MS_ROLE")
    if not role and (servers := os.environ.get("MS_SERVER_NUM", "")).isdecimal():
        role = "MS_WORKER" if rank + int(servers) < int(os.environ["PMI_SIZE"]) else "MS_PSERVER"
    return f"rank {rank} ({role})" if role else f"rank {rank}"


def _fail(message: str) -> NoReturn:
    print(f"ms-run: error: {message}", file=sys.stderr)
    sys.exit(2)
