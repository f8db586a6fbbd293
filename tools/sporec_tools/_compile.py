"""`ms-compile`: a model's file becomes a `.spx`."""

import argparse
import os
import signal
import sys
import warnings
from pathlib import Path

from sporec_runtime._commands import Command
from sporec_runtime._container import _MAGIC

_MOST_THREADS = 1024  # as in the runtime


def main() -> int:
    command = _command()
    options = command.parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.showwarning = lambda message, *_, **__: _say(f"ms-compile: warning: {message}")
    with command.running():
        _compile(options)
    return 0


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _command() -> Command:
    parser = Command(
        prog="ms-compile",
        description="Compiles a model to a .spx file, which sporec_runtime and ms-serve run.",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx, .mindir or .mlir file")
    add("-o", "--output", type=Path, metavar="OUT.spx", help="default: MODEL, ending in .spx")
    add(
        "--input-shape",
        action="append",
        default=[],
        metavar="NAME=SIZES",
        help="an input's shape, as input_ids=1,128, or a dimension's size, as batch_size=1; "
        "may be repeated",
    )
    add("--target", type=str.lower, choices=("cpu", "gpu", "ascend"), help="default: cpu")
    add(
        "--arch",
        help="another machine: x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64, or a GPU's "
        "sm_80, sm_90 or sm_90a (default: native)",
    )
    add("--features", default="", metavar="A,B", help="its further CPU features, as avx2,fma")
    add("--threads", type=int, metavar="N", help="how many threads the work is split for")
    add("--float", action="store_true", help="compute a quantized model in floats")
    add("-q", "--quiet", action="store_true", help="print no summary")
    return parser


def _compile(options: argparse.Namespace) -> None:
    if options.threads is not None and not 1 <= options.threads <= _MOST_THREADS:
        raise ValueError(f"--threads needs 1 to {_MOST_THREADS}, got {options.threads}")
    _show(f"[1/3] Reading {options.model}")
    # These take a second, for which help and a mistyped option need not wait.
    import numpy as np

    import sporec_runtime
    from sporec import load, nn
    from sporec._executable import Executable
    from sporec._scopes import NeedsValues
    from sporec_tools._input_shapes import settled_shapes
    from sporec_tools._machines import machine
    from sporec_tools._summary import summary

    target = machine(options.target, options.arch, options.features, options.threads)
    graph = load(options.model)
    output = options.output or options.model.with_suffix(".spx")
    _check_output(output, options.model)
    shapes = settled_shapes(graph.inputs, options.input_shape)
    examples = [
        np.broadcast_to(np.zeros((), x.dtype), shape)
        for x, shape in zip(graph.inputs, shapes, strict=True)
    ]
    is_integer = graph.is_quantized and not options.float
    _show(f"[2/3] Compiling for {target.architecture}")  # a long one goes on to show a bar
    try:
        saved = Executable(nn.GraphCell(graph), examples, is_integer, target)._saved()
    except TypeError as error:
        if not isinstance(error.__context__, NeedsValues):
            raise
        raise ValueError(
            f"the model's shapes depend on its data, but those of a .spx are fixed; load and "
            f"nn.GraphCell can run it\n  {error.__context__}"
        ) from None
    _show(f"[3/3] Writing {output}")
    sporec_runtime.save(output, *saved)
    if not options.quiet:
        print(summary(output, graph, is_integer))


def _show(step: str) -> None:
    if sys.stderr.isatty():
        _say(step)


def _check_output(output: Path, model: Path) -> None:
    """Before the work. A slip must cost neither the model nor a file of its weights."""
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no such folder")
    if not os.access(output.parent, os.W_OK):
        raise ValueError(f"{output}: its folder cannot be written")
    if not output.exists():
        return
    if output.samefile(model):
        raise ValueError(f"{output}: the output would replace the model")
    if not output.is_file():
        raise ValueError(f"{output}: it is not a regular file")
    with output.open("rb") as file:
        if output.suffix != ".spx" and not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise ValueError(f"{output}: it exists and is no .spx file, so it is not replaced")


if __name__ == "__main__":
    sys.exit(main())
