"""Runs a page's blocks in order, in a process that does nothing else."""

import contextlib
import doctest
import io
import os
import subprocess
import warnings
from pathlib import Path

from manual.pages import ROOT, blocks_of

# A block of MLIR that is no file must verify, or fail as its comments expect.
COMMANDS = {"sh": ["bash", "-euo", "pipefail"], "mlir": ["ms-opt", "--verify-diagnostics"]}


def run_page(page, folder, environment):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    log = os.open("log", os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__"}
    for block in blocks_of(page):
        if block.why_not_run:
            continue
        place = f"{page}:{block.line}"
        print(f"Running {place}", flush=True)
        printed = run_block(block, names)
        if block.output is not None:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            is_shown = doctest.OutputChecker().check_output(block.output, printed, flags)
            assert is_shown, f"{place} printed:\n{printed}\nbut the page shows:\n{block.output}"


def run_block(block, names):
    if block.file:
        Path(block.file).write_text(block.code)
        return ""
    if block.language == "python":
        return run_python(block, names)
    assert block.language in COMMANDS, f"cannot run a block of the language {block.language!r}"
    Path("block").write_text(block.code)
    return subprocess.check_output([*COMMANDS[block.language], "block"], text=True)


def run_python(block, names):
    # A trace reads its function's source from the file. The lines keep the page's numbers.
    source = Path(f"example_{block.line}.py").resolve()
    source.write_text("\n" * (block.line - 1) + block.code)
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        exec(compile(source.read_text(), source, "exec"), names)
    return printed.getvalue()
