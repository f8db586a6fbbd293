"""Gets MindSpore's answers from a process of its own, which may crash."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from compatibility.lines import FOLDER

_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PYTHON = Path(os.environ.get("PEERS_HOME", _CACHE / "ms-peers")) / "mindspore/bin/python"


def run(*arguments, **options):
    """Runs MindSpore's Python, in a folder where it may leave its dumps."""
    settings = {"COMPARED_LIBRARY": "mindspore", "PYTHONPATH": str(FOLDER.parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            [PYTHON, *arguments],
            env=os.environ | settings,
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )


def answers(family, questions):
    """The outcome for each (expression, dtype, aspect). They are kept until the harness changes."""
    sources = [
        FOLDER / f"{family}.py",
        FOLDER.with_name("inputs.py"),
        FOLDER.with_name("running.py"),
    ]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.exists()))
    kept = _CACHE / "sporec-compatibility" / f"{family}-{digest.hexdigest()[:12]}.jsonl"
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.touch()
    while True:
        known = {tuple(q): answer for q, answer in map(json.loads, kept.read_text().splitlines())}
        if not (missing := [q for q in dict.fromkeys(questions) if q not in known]):
            return {question: known[question] for question in questions}
        size = kept.stat().st_size
        worker = run("-m", __name__, family, kept, input=json.dumps(missing))
        if kept.stat().st_size == size:
            raise RuntimeError(f"MindSpore did not start:\n{worker.stderr[-2000:]}")


def _serve(family, path):
    import faulthandler

    from compatibility.library import ms
    from compatibility.running import outcome

    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU", pynative_synchronize=True)
    with Path(path).open("a", buffering=1) as log:
        for question in json.load(sys.stdin):
            # The later line replaces this one, if the process lives to write it.
            print(json.dumps([question, {"error": "crash", "message": ""}]), file=log)
            faulthandler.dump_traceback_later(60, exit=True)
            print(json.dumps([question, outcome(family, *question)]), file=log)
    os._exit(0)  # its shutdown is slow


if __name__ == "__main__":
    _serve(*sys.argv[1:])
