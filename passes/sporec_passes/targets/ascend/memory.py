"""Gives every buffer its offset. Those of the arena share memory where streams and loops allow.

The largest is placed first, each in the gap that fits it best.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from sporec_dialects import IRError
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import GUARDS, Buffer, Task, TaskList
from sporec_dialects.errors import NoRoomError
from sporec_dialects.mlir import ir
from sporec_passes.targets.ascend.streams import COMPUTE
from sporec_runtime.ascend.hardware import room_for
from sporec_runtime.ascend.model import Space

_Life = tuple[int, int]
"""The first and the last task of the compute streams during which something may be in use."""


def is_weight(x: Buffer) -> bool:
    return Space(x.space).is_weight


def room_of(x: Buffer) -> int:
    return room_for(x.type.nbytes)


def with_offsets(model: TaskList, most_bytes: int) -> TaskList:
    buffers, lives = model.all_buffers(), _lives(model)
    rows = [row for task in model.tasks if isinstance(task.op, t.Hccl) for row in _rows(task)]
    in_rows = {x for row in rows for x in row}
    rows += [[x] for x in lives if x not in in_rows]
    for on_host in (False, True):
        lasting = [x for x in buffers if x.on_host == on_host and x not in lives]
        # The host's weights stay in their own arrays, and so come after all that takes memory.
        last = [x for x in lasting if on_host and x.space == "weight"]
        first = [x for x in lasting if not (on_host and x.space == "weight")]
        start = _in_turn(sorted(first, key=lambda x: not is_weight(x)), 0)
        end = _shared([row for row in rows if row[0].on_host == on_host], lives, start)
        _in_turn(last, end)
        if not on_host and end > most_bytes:
            raise _too_large(lasting, [x for x in buffers if not x.on_host], start, end, most_bytes)
    return model


def _too_large(
    lasting: list[Buffer], all_: list[Buffer], start: int, end: int, most: int
) -> IRError:
    def size(count: int) -> str:
        power = min(max((count.bit_length() - 1) // 10, 1), 3)
        return f"{count / 1024**power:.2f} {' KMG'[power]}iB"

    weights = sum(room_of(x) for x in lasting if is_weight(x))
    return NoRoomError(
        ir.Location.current,
        f"the model needs {size(end)} of device memory, but the limit is {size(most)}: "
        f"{size(weights)} for weights, {size(start - weights)} for inputs and results, and "
        f"{size(end - start)} for the rest. Its largest tensor is {max(all_, key=room_of).type}",
    )


def _rows(collective: Task) -> Iterator[list[Buffer]]:
    a, b, c, d = collective.outputs[-GUARDS:]
    yield [a, *collective.inputs, b]
    yield [c, *collective.outputs[:-GUARDS], d]


def _in_turn(buffers: Sequence[Buffer], start: int) -> int:
    for x in buffers:
        x.offset, start = start, start + room_of(x)
    return start


def _windows(model: TaskList) -> list[_Life]:
    """A task of another stream may run from the last that it waits for, to the first that waits."""
    tasks = model.tasks
    is_main = [model.streams[task.stream] == COMPUTE for task in tasks]
    firsts, since, sent = [], Counter[int](), dict[int, int]()
    for at, task in enumerate(tasks):
        if isinstance(task.op, t.Recv):
            since[task.stream] = max(since[task.stream], sent[task.op.id])
        firsts.append(at if is_main[at] else since[task.stream])
        if isinstance(task.op, t.Send):
            sent[task.op.id] = firsts[-1]
        elif isinstance(task.op, t.StreamActive):
            since[task.op.id] = firsts[-1]
    lasts, until, awaited = [], dict[int, int](), dict[int, int]()
    for at, task in reversed([*enumerate(tasks)]):
        if isinstance(task.op, t.Send):
            until[task.stream] = min(until.get(task.stream, len(tasks)), awaited[task.op.id])
        lasts.append(at if is_main[at] else until.get(task.stream, len(tasks)))
        if isinstance(task.op, t.Recv):
            awaited[task.op.id] = lasts[-1]
    return [*zip(firsts, reversed(lasts), strict=True)]


def _lives(model: TaskList) -> dict[Buffer, _Life]:
    """What a loop takes from outside lasts until the loop's end."""
    lives: dict[Buffer, _Life] = {}
    for task, (first, last) in zip(model.tasks, _windows(model), strict=True):
        for x in (x for x in task.buffers if x.space == "arena"):
            old = lives.get(x, (first, last))
            lives[x] = min(old[0], first), max(old[1], last)
    places: dict[int, int] = {}
    for at, task in enumerate(model.tasks):
        if isinstance(task.op, t.LabelSet):
            places[task.op.id] = at
        for head in (places[label] for label in task.labels if label in places):
            lives |= {
                x: (first, at) for x, (first, last) in lives.items() if first < head <= last < at
            }
    return lives


def _shared(rows: list[list[Buffer]], lives: dict[Buffer, _Life], start: int) -> int:
    """Places each row's buffers back to back, from `start` on. Returns the end of them all."""
    placed, count = np.zeros((4, sum(map(len, rows))), np.int64), 0
    for row in sorted(rows, key=lambda row: -sum(map(room_of, row))):
        firsts, lasts, begins, ends = placed[:, :count]
        lows, highs, shift = [[start - 1]], [[start]], 0  # of the offsets that the row cannot have
        for x in row:
            meets = (firsts <= lives[x][1]) & (lives[x][0] <= lasts)
            lows.append(begins[meets] - shift - room_of(x))
            highs.append(ends[meets] - shift)
            shift += room_of(x)
        _in_turn(row, _best_gap(np.concatenate(lows), np.concatenate(highs), start))
        for x in row:
            placed[:, count] = *lives[x], x.offset, x.offset + room_of(x)
            count += 1
    return int(placed[3].max(initial=start))


def _best_gap(lows: np.ndarray, highs: np.ndarray, start: int) -> int:
    """The start of the shortest run that lies within none of some open intervals."""
    order = lows.argsort(kind="stable")
    begins = np.maximum.accumulate(np.maximum(highs[order], start))
    slack = lows[order][1:] - begins[:-1]
    fitting = np.flatnonzero(slack >= 0)
    return int(begins[fitting[slack[fitting].argmin()]] if fitting.size else begins[-1])
