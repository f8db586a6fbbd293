"""Prints the flags with which a C compiler finds `sporec.h` and `libsporec.so`."""

import argparse
import shlex
from pathlib import Path

from sporec_runtime._machine import native


def _main() -> None:
    parser = argparse.ArgumentParser("python -m sporec_runtime", description=__doc__)
    parser.add_argument("--cflags", action="store_true", help="for compiling")
    parser.add_argument("--libs", action="store_true", help="for linking")
    options = parser.parse_args()
    if not (options.cflags or options.libs):
        parser.error("give --cflags, --libs or both")
    # An editable install keeps what CMake built apart from the sources.
    folder = Path(native().__file__).parent
    cflags = [f"-I{folder}/include"] if options.cflags else []
    libs = [f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-lsporec"] if options.libs else []
    print(shlex.join(cflags + libs))


if __name__ == "__main__":
    _main()
