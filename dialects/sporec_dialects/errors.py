"""What goes wrong in an op or a module, and where in the user's program."""

from sporec_dialects.mlir import ir


class OpError(Exception):
    """An op was given operands or attributes that its type rule refuses."""


class ShapeError(OpError, ValueError, RuntimeError):
    """MindSpore raises a ValueError for some ops' bad shapes, and a RuntimeError for others'."""


class DTypeError(OpError, TypeError):
    pass


class BoundsError(RuntimeError, IndexError, ValueError):
    """An index that is data lies outside its axis. MindSpore's kernels raise each base."""


class IRError(Exception):
    """A pass cannot handle the op at `location`."""

    def __init__(self, location: ir.Location, message: str) -> None:
        source = source_of(location)
        super().__init__(f"{source[0]}:{source[1]}: {message}" if source else message)
        self.location = location
        self.message = message


class NoKernelError(IRError):
    """The target has no kernel for an op, or none at its dtype."""


class NoRoomError(IRError):
    """The target's memory cannot hold the program."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ShapeError(message)


ON_HOST = "CPU"
"""A name in the location of an op that the user put on the host, within its public op's."""


def is_on_host(location: ir.Location) -> bool:
    while isinstance(location, ir.NameLoc):
        if location.name_str == ON_HOST:
            return True
        location = location.child_loc
    return False


def line_of(location: ir.Location) -> str:
    """The user's "file:line", or nothing."""
    return ":".join(map(str, (source_of(location) or ())[:2]))


def source_of(location: ir.Location) -> tuple[str, int, int] | None:
    """The file, line and column under the names (Cell, public op, "grad") of a location."""
    while isinstance(location, ir.NameLoc):
        location = location.child_loc
    if isinstance(location, ir.FileLineColLoc):
        return location.filename, location.start_line, location.start_col
    return None
