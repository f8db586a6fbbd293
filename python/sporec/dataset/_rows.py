"""A row is a tuple with one array for each column. A dict of arrays may stand for an array."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from sporec._sites import is_ours
from sporec_dialects.tensors import Array

Row = tuple[Any, ...]
Rows = Iterator[Row]

_T = TypeVar("_T")
_LIBRARIES = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]


class _Sourced(tuple[Any, ...]):
    origin: str


def from_file(origin: object, row: Row) -> Row:
    """A row that remembers its file, for the errors of later stages to name."""
    sourced = _Sourced(row)
    sourced.origin = str(origin)
    return sourced


def _origins(rows: Sequence[Row]) -> str:
    return ", ".join(dict.fromkeys(row.origin for row in rows if isinstance(row, _Sourced)))


def side_by_side(rows: Sequence[Row]) -> Row:
    joined: Row = sum(rows, ())
    return from_file(origins, joined) if (origins := _origins(rows)) else joined


def naming_files(rows: Sequence[Row], work: Callable[..., _T], *arguments: Any) -> _T:
    try:
        return work(*arguments)
    except Exception as error:
        if origins := _origins(rows):
            error.add_note(f"in the {'row' if len(rows) == 1 else 'rows'} from {origins}")
        raise


def changed_row(change: Callable[[Row], Row], row: Row) -> Row:
    if not isinstance(row, _Sourced):
        return change(row)
    return from_file(row.origin, naming_files([row], change, row))


def each_array(convert: Callable[..., Any], *cells: Any) -> Any:
    if isinstance(cells[0], dict):
        return {key: each_array(convert, *(cell[key] for cell in cells)) for key in cells[0]}
    return convert(*cells)


def _copied(value: Any) -> Array:
    array = np.asarray(value).copy()
    if array.dtype == object:
        raise TypeError(f"a column holds numbers or strings, not {value!r:.60}")
    return array


def as_row(values: Any, names: Sequence[str]) -> Row:
    """Copies, so that no later stage writes to what the user keeps."""
    values = as_tuple(values)
    if len(values) != len(names):
        raise ValueError(f"got {len(values)} values for the columns {list(names)}")
    return tuple([each_array(_copied, value) for value in values])


def as_tuple(values: Any) -> Row:
    return values if isinstance(values, tuple) else (values,)


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    for name in wanted:
        if name not in names:
            raise RuntimeError(f"there is no column '{name}' among {list(names)}")
    return [names.index(name) for name in wanted]


class Replacement:
    """Puts the results of a function in the place of the columns that it took.

    If their number differs, the results come first in the row.
    """

    def __init__(self, names: list[str], inputs: list[str], outputs: list[str]) -> None:
        self.outputs = outputs or inputs
        self.taken = positions(inputs, names)
        fresh = range(len(names), len(names) + len(self.outputs))
        if len(fresh) == len(inputs):
            moved = dict(zip(self.taken, fresh, strict=True))
            self._order = [moved.get(place, place) for place in range(len(names))]
        else:
            self._order = [*fresh, *(p for p in range(len(names)) if p not in self.taken)]
        self.names = list(self.merge(tuple(names), tuple(self.outputs)))
        if len(set(self.names)) < len(self.names):
            raise RuntimeError(f"the names of columns must differ, got {self.names}")

    def merge(self, row: Row, results: Row) -> Row:
        both = row + results
        return tuple([both[place] for place in self._order])


class PipelineError(RuntimeError):
    """A stage failed on a row. The original error is its cause."""


@contextmanager
def reported_as(stage: str) -> Iterator[None]:
    try:
        yield
    except PipelineError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if _is_users(f.filename)]
        place = f" at {frames[0].filename}:{frames[0].lineno}" if frames else ""
        cause = f"{type(error).__name__}: {error}"
        notes = "".join(f"\n  {note}" for note in getattr(error, "__notes__", ()))
        raise PipelineError(f"{stage} failed{place}: {cause}{notes}") from error


def _is_users(file: str) -> bool:
    """It is neither sporec's nor a library's."""
    return not (is_ours(file) or file.startswith(("<frozen", *_LIBRARIES)))
