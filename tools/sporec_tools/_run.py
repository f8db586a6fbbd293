"""`ms-run`: Python, with `import mindspore` giving sporec."""

import os
import sys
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
    os.execv(sys.executable, [sys.executable, *arguments])


def _fail(message: str) -> NoReturn:
    print(f"ms-run: error: {message}", file=sys.stderr)
    sys.exit(2)
