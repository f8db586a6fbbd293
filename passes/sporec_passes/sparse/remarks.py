"""Why a gradient is as large as its table, or its update as costly."""

from typing import NamedTuple

from sporec_dialects import Op, ops, source_of
from sporec_dialects.mlir import ir
from sporec_passes.remarks import Spelled, names_in, place_of


class Finding(NamedTuple):
    lookup: ir.Location
    cause: ir.Location
    text: str  # with a place for the lookup

    def spelled(self) -> Spelled:
        (file, line), rows = place_of(self.cause, self.lookup), "the rows"
        if source := source_of(self.lookup):
            rows += f" from {'line ' if source[0] == file else source[0] + ':'}{source[1]}"
        return file, line, self.text.format(rows)


_DENSE = "{} become a dense gradient, since "
RETURNED = _DENSE + "it is returned"
LEAVES_BODY = _DENSE + "it leaves a branch or a loop's step"
CARRIED = _DENSE + "a loop carries it"
MEETS_DENSE = _DENSE + "it meets a value that is computed for every row"
TOO_MANY = _DENSE + "they are too large a share of the table for rows to be faster"
OWN_COUNTS = _DENSE + "the ranks may look up different numbers of rows; a sparse lookup allows that"
MOVES_ALL = "{} stay rows, but the update changes all the others too, and so costs the whole table"


def needs_whole(op: Op) -> str:
    return (
        CARRIED if isinstance(op, ops.Scan | ops.While) else f"{_DENSE}'{op.name}' needs all of it"
    )


def is_of_a_gradient(location: ir.Location) -> bool:
    return "grad" in names_in(location)
