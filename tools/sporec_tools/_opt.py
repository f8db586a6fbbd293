"""`ms-opt`: the command line, its input and its output."""

import argparse
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from sporec_dialects.text import BYTECODE_MAGIC
from sporec_passes import passes
from sporec_tools._diagnostics import mismatches
from sporec_tools._driver import Driver, Source
from sporec_tools._ops import descriptions
from sporec_tools._pipeline import PipelineError
from sporec_tools._plugins import PluginError, load_plugin

_MARKER = b"// -----"
_SWITCHES = {
    "list-ops": "list the ops of the ms dialect, with their attributes and rules",
    "list-passes": "list sporec's passes and their options",
    "split-input-file": "process the parts between '// -----' lines separately",
    "verify-diagnostics": "check diagnostics against comments such as 'expected-error {{text}}'",
    "allow-unregistered-dialect": "accept ops of unknown dialects",
    "emit-bytecode": "write MLIR bytecode",
    "emit-assembly": "write the assembly that --ms-to-cpu leads to, or the PTX of --ms-to-gpu",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-local-scope": "print attributes and locations in place, without aliases",
    "mlir-print-ir-after-all": "print the module to stderr after each pass",
    "mlir-timing": "print the time of each pass to stderr",
}
_OPTIONS = ("help", "pass-pipeline", "load-plugin", *_SWITCHES)


def main() -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):  # end quietly, as a filter should
        signal.signal(number, signal.SIG_DFL)
    options = _parse_options(sys.argv[1:])
    try:
        for path in options.load_plugin:
            load_plugin(path, reserved=("o", "h", *_OPTIONS))
    except PluginError as error:
        _fail(str(error))
    if options.list_ops:
        _list_ops()
        return 0
    if options.list_passes:
        _list_passes()
        return 0
    try:
        return 0 if _process(options) else 1
    except PipelineError as error:
        _fail(str(error))
    except re.error as error:
        _fail(f"bad regular expression in an expected diagnostic: {error}")
    except OSError as error:
        _fail(f"{error.filename or options.o}: {error.strerror}")


def _fail(message: str) -> NoReturn:
    sys.exit(f"ms-opt: error: {message:.1000}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail(message)


def _parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="ms-opt",
        usage="ms-opt [FILE] [--PASS[=OPTIONS]]... [options]",
        description="Runs sporec's passes and MLIR's on a module, in the order given.",
    )
    parser.add_argument("file", nargs="?", default="-", help="text or bytecode (default: stdin)")
    parser.add_argument("-o", default="-", metavar="FILE", help="the output (default: stdout)")
    parser.add_argument(
        "--pass-pipeline",
        action="append",
        default=[],
        metavar="TEXT",
        help="such as 'builtin.module(ms-simplify,func.func(cse))'",
    )
    parser.add_argument(
        "--load-plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run a Python file that registers rewrite rules",
    )
    for name, summary in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=summary)
    options = parser.parse_args([_normalised(argument) for argument in arguments])
    if options.emit_bytecode and (options.emit_assembly or options.split_input_file):
        _fail("--emit-bytecode goes with neither --emit-assembly nor --split-input-file")
    return options


def _normalised(argument: str) -> str:
    """Accepts one dash or two, as LLVM's tools do, and makes a pass into a pipeline."""
    if not argument.startswith("-") or not argument.strip("-"):
        return argument
    name, equals, value = argument.lstrip("-").partition("=")
    if name in ("o", "h"):
        return f"-{name}{equals}{value}"
    if name in _OPTIONS:
        return f"--{name}{equals}{value}"
    return f"--pass-pipeline={name}{{{value}}}"


def _list_ops() -> None:
    for op in descriptions():
        print(f"  {op.name:<24} {op.summary}")
        for label, text in (("python", op.call), ("role", op.role), ("rules", ", ".join(op.rules))):
            if text:
                print(f"      {label:<20} {text}")


def _list_passes() -> None:
    for name, own in sorted(passes().items()):
        print(f"  --{name:<22} {own.summary}")
        for option, summary in own.options.items():
            print(f"      {option:<20} {summary}")
    print("MLIR's own passes, such as --canonicalize and --cse, run by their usual names.")


def _process(options: argparse.Namespace) -> bool:
    driver = Driver(options)
    outputs, succeeded = [], True
    for source in _sources(options):
        output, diagnostics = driver.run(source)
        if options.verify_diagnostics:
            text = source.contents.decode(errors="replace")
            diagnostics = mismatches(source.name, text, diagnostics)
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)
        succeeded &= not any(diagnostic.severity == "error" for diagnostic in diagnostics)
        outputs.append(output or b"")
    if options.mlir_timing:
        _print_timing(driver.seconds)

    joined = (_MARKER + b"\n").join(outputs)
    if options.o == "-":
        sys.stdout.buffer.write(joined)
        sys.stdout.buffer.flush()
    elif succeeded:
        Path(options.o).write_bytes(joined)
    return succeeded


def _sources(options: argparse.Namespace) -> Iterator[Source]:
    if options.file == "-":
        whole = Source("<stdin>", sys.stdin.buffer.read(), is_file=False)
    else:
        path = Path(options.file)
        whole = Source(options.file, path.read_bytes(), path.is_file())
    if not options.split_input_file or whole.contents.startswith(BYTECODE_MAGIC):
        yield whole
        return
    lines_before = 0
    for part in re.split(rb"(?m)^[ \t]*" + _MARKER + rb"[ \t\r]*$", whole.contents):
        # Blank lines in front keep the line numbers those of the whole input.
        yield Source(whole.name, b"\n" * lines_before + part, is_file=False)
        lines_before += part.count(b"\n")


def _print_timing(seconds: dict[str, float]) -> None:
    total = sum(seconds.values())
    print("Execution time report\n  ----Wall Time----  ----Name----", file=sys.stderr)
    for name, spent in [*seconds.items(), ("Total", total)]:
        print(f"  {spent:8.4f} ({spent / total:6.1%})  {name}", file=sys.stderr)
