"""`ms-serve`: the command line, and the model that it names."""

import argparse
import asyncio
import importlib.util
import io
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sporec_runtime
from sporec_runtime._commands import Command

_SOURCES = (".onnx", ".mindir", ".mlir")
_COMPILER = "sporec_tools"
_MIB, _DEFAULT_MIB, _MOST_MIB = 1 << 20, 16, 2047  # protobuf stops at 2 GiB


def main() -> int:
    command = _command()
    options = command.parse_args()
    if options.print_proto:
        print(Path(__file__).with_name("ms_service.proto").read_text(), end="")
        return 0
    if options.model is None:
        command.error("the following arguments are required: MODEL")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model may print, and a log should keep up
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    with command.running():
        _serve(options)
    return 0


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"needs {least} to {most}, got {text!r}")
        return int(text)

    return number


def _command() -> Command:
    parser = Command(prog="ms-serve", description="Serves a model over gRPC, as MSService.")
    add = parser.add_argument
    add("model", nargs="?", type=Path, metavar="MODEL", help="a .spx, or what ms-compile takes")
    add("--host", default="127.0.0.1", help="default: %(default)s, which is this machine alone")
    add("--port", type=_between(0, 65535), default=5500, help="0 picks one (default: %(default)s)")
    add(
        "--max-request-mib",
        type=_between(1, _MOST_MIB),
        metavar="N",
        help=f"default: {_DEFAULT_MIB}, or twice the size of the model's inputs if that is more",
    )
    waiting = "how many requests may wait while one runs (default: %(default)s)"
    add("--max-queue", type=_between(0, 1 << 20), default=64, metavar="N", help=waiting)
    grace = "how long a shutdown waits for requests in flight (default: %(default)s)"
    add("--grace", type=_between(1, 86400), default=30, metavar="SECONDS", help=grace)
    add("--print-proto", action="store_true", help="print the .proto file for clients, and exit")
    add = parser.add_argument_group("as in ms-compile, for a model that is no .spx").add_argument
    add("--input-shape", action="append", default=[], metavar="NAME=SIZES")
    add("--target", metavar="{cpu,gpu,ascend}")
    add("--float", action="store_true")
    return parser


def _serve(options: argparse.Namespace) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or a client's mistakes would fill the log
    try:
        from sporec_runtime._serving import protocol, server
    except ModuleNotFoundError:
        package = "sporec" if importlib.util.find_spec(_COMPILER) else "sporec-runtime"
        raise ImportError(f"it needs grpcio and protobuf: pip install '{package}[serve]'") from None
    address = server.free_address(options.host, options.port)  # before a long compile
    model = _loaded(options)
    for role, specs in (("input", model.inputs), ("output", model.results)):
        protocol.check_carried(specs, f"{options.model}: {role}")
        if (size := sum(map(protocol.size_of, specs))) >= _MOST_MIB * _MIB:
            raise ValueError(
                f"{options.model}: its {role}s take {size} bytes; a message holds 2 GiB"
            )
        for number, spec in enumerate(specs):
            print(f"{role} {number}: {spec.dtype}{list(spec.shape)}")
    needed = sum(map(protocol.size_of, model.inputs))
    mib = options.max_request_mib or min(max(_DEFAULT_MIB, -(-2 * needed // _MIB)), _MOST_MIB)
    if mib * _MIB <= needed:
        raise ValueError(f"--max-request-mib {mib} admits no request: inputs take {needed} bytes")
    print(f"A request may take {mib} MiB, and {options.max_queue} may wait")
    limits = server.Limits(mib * _MIB, options.max_queue, options.grace)
    asyncio.run(server.serve(model, address, options.port, limits))


def _loaded(options: argparse.Namespace) -> Any:
    passed = [f"--input-shape={x}" for x in options.input_shape] + ["--float"] * options.float
    passed += [f"--target={options.target}"] if options.target else []
    if options.model.suffix.lower() not in _SOURCES:
        if passed:
            raise ValueError(f"{options.model} is compiled already, so {passed[0]} cannot apply")
        return sporec_runtime.load(options.model)
    if not importlib.util.find_spec(_COMPILER):
        raise ValueError(
            f"{options.model}: the runtime alone serves a .spx, which ms-compile makes"
        )
    # In a process of its own, so that the server keeps none of the compiler's memory.
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.spx")
        command = [sys.executable, "-P", "-m", f"{_COMPILER}._compile", "-q", "-o", str(path)]
        if (status := subprocess.call([*command, *passed, "--", str(options.model)])) < 0:
            raise RuntimeError(f"ms-compile died: {signal.strsignal(-status)}")
        return sporec_runtime.load(path) if not status else sys.exit(status)
