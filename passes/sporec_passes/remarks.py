"""What passes have to say that is no fault."""

import warnings
from collections.abc import Iterable, Iterator

from sporec_dialects import source_of
from sporec_dialects.mlir import ir

Spelled = tuple[str, int, str]
"""A file, a line and a message."""


class Remark(UserWarning):
    """`ms-opt` prints it as a remark."""


def give(remarks: Iterable[Spelled]) -> None:
    for file, line, text in dict.fromkeys(remarks):
        warnings.warn_explicit(text, Remark, file, line)


def place_of(*locations: ir.Location) -> tuple[str, int]:
    """The file and line of the first that has them."""
    file, line, _ = next(filter(None, map(source_of, locations)), ("-", 0, 0))
    return file, line


def names_in(location: ir.Location) -> Iterator[str]:
    while isinstance(location, ir.NameLoc):
        yield location.name_str
        location = location.child_loc
