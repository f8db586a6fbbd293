"""A server's life: it holds its rows, and applies each step once every worker has pushed."""

import functools
import importlib
import json
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _lazy
from sporec._compiling import jit
from sporec._servers.messages import Create, Key, Pull, Push
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops._updating import update
from sporec_dialects.tensors import Array
from sporec_runtime._mpi import Post

_FEWEST_ROWS = (
    64  # of a compiled step. Counts are rounded up to powers of two, so few are compiled.
)


def serve(post: Post) -> None:
    """Returns when all workers have ended."""
    server = _Server(post)
    while len(server.ended) < len(post.workers):
        server.take(*post.receive())
    post.finish()


class _Server:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._tensors: dict[Key, Parameter] = {}
        self._pushes: dict[Key, dict[int, deque[Push]]] = {}
        self._declared: dict[Key, tuple[object, str]] = {}
        self._pulls: dict[int, Pull] = {}
        self._step = functools.cache(self._step)  # type: ignore[method-assign]
        self.ended: set[int] = set()

    def take(self, worker: int, message: object) -> None:
        match message:
            case Create():
                self._create(worker, message)
            case Pull():
                self._pulls[worker] = message
            case Push(key):
                queues = self._pushes.setdefault(key, {w: deque() for w in self._post.workers})
                queues[worker].append(message)
                if all(queues.values()):
                    self._apply([queue.popleft() for queue in queues.values()])
            case _:
                self.ended.add(worker)
        self._answer()
        self._check_progress()

    def _create(self, worker: int, message: Create) -> None:
        key, name, type_, data, box = message
        own = f"worker {self._post.workers.index(worker)} has {name} of {type_}"
        first, words = self._declared.setdefault(key, ((name, type_), own))
        if first != (name, type_):
            raise RuntimeError(
                f"the workers put different weights on the servers: {words}, and {own}"
            )
        if data is not None:
            array = np.asarray(data(box) if callable(data) else data, order="C")
            self._tensors[key] = Parameter(0, name)
            self._tensors[key]._term = Term.of(array, is_weight=True)

    def _answer(self) -> None:
        for worker, (key, rows) in list(self._pulls.items()):
            if key in self._tensors and not any(q[worker] for q in self._pushes.values()):
                table = _lazy.value_of(self._tensors[key])
                self._post.send(worker, table.copy() if rows is None else table[rows])
                del self._pulls[worker]

    def _check_progress(self) -> None:
        """Raises if some push can never be applied, since a worker has ended or waits itself."""
        stalled, number = self.ended | self._pulls.keys(), self._post.workers.index
        is_deadlock = bool(self._pulls) and len(stalled) == len(self._post.workers)
        for key, queues in self._pushes.items():
            early = next((worker for worker, queue in queues.items() if queue), None)
            for late in (w for w, queue in queues.items() if early is not None and not queue):
                if early is not None and (late in self.ended or is_deadlock):
                    what = "has ended" if late in self.ended else "waits for something else"
                    name = self._tensors[key].name if key in self._tensors else "a weight"
                    raise RuntimeError(
                        f"{queues[early][0].where}: worker {number(early)} has changed {name}, "
                        f"but worker {number(late)} {what}: all must take the same steps"
                    )
        if is_deadlock:
            raise RuntimeError("a worker reads a weight that worker 0 never gave to set_param_ps")

    def _apply(self, pushes: Sequence[Push]) -> None:
        first = pushes[0]
        tensor = self._tensors[first.key]
        for number, push in enumerate(pushes):
            is_same = push.rule or np.array_equal(push.gradient, first.gradient, equal_nan=True)
            if push.rule != first.rule or not is_same:
                raise RuntimeError(
                    f"{push.where}: workers 0 and {number} change {tensor.name} differently. The "
                    "servers average gradients for a built-in optimizer; other writes must be equal"
                )
        if not first.rule:
            tensor.set_data(first.gradient)
        elif tensor.size:
            arrays = [*first.scalars, *_mean_gradient(pushes)]
            self._step(json.dumps(first.rule))(*(Tensor._of(Term.of(x)) for x in arrays))

    def _step(self, description: str) -> Callable[..., None]:
        """The compiled update, which takes the scalars and then the gradient's parts."""
        fields = json.loads(description)
        rule = getattr(importlib.import_module(fields["module"]), fields["name"])
        tensors = [self._tensors[x["key"]] for x in fields["operands"] if "key" in x]

        def step(*given: Tensor) -> None:
            held, remaining, operands = iter(tensors), iter(given), list[Any]()
            for operand in fields["operands"]:
                match operand:
                    case {"key": _}:
                        operands.append(next(held))
                    case {"number": number}:
                        operands.append(number)
                    case {"gradient": "rows"}:
                        operands.append(RowTensor(given[-2], given[-1], tensors[0].shape))
                    case {"gradient": "dense"}:
                        operands.append(given[-1])
                    case _:
                        operands.append(next(remaining))
            update(rule, *operands, **fields["attributes"])

        compiled: Callable[..., None] = jit(step, dynamic=1, fullgraph=True)
        return compiled


def _mean_gradient(pushes: Sequence[Push]) -> list[Array]:
    """Dense, or as indices and rows. The workers' order is fixed, and so are the bits."""
    parts, share = [push.gradient for push in pushes], 1 / len(pushes)
    with np.errstate(all="ignore"):
        if pushes[0].rows is None:
            return [functools.reduce(np.add, parts) * share]
        count = sum(map(len, parts))
        spare = max(1 << (count - 1).bit_length(), _FEWEST_ROWS) - count
        lists = [*(push.rows for push in pushes if push.rows is not None), np.full(spare, -1)]
        values = np.concatenate([*parts, np.zeros((spare, *parts[0].shape[1:]), parts[0].dtype)])
        return [np.concatenate(lists), np.multiply(values, share, out=values)]
