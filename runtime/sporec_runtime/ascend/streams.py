"""How streams start, wait and jump. The verifier and the simulator each choose which goes next."""

from collections.abc import Callable
from typing import Generic, TypeVar

from sporec_runtime.ascend.model import Kind, Model, Task, TaskListError

Stamp = TypeVar("Stamp")
"""What a stream knows of the past, which an event or a start hands on: a time, or a clock."""


class Streams(Generic[Stamp]):
    def __init__(self, model: Model, origin: Stamp, later: Callable[[Stamp, Stamp], Stamp]) -> None:
        self._model, self._later = model, later
        self.stamps = [origin] * len(model.streams)
        self.running: dict[int, int] = {}  # the place of each one's next task, the newest last
        self._sent: dict[int, Stamp] = {}
        for stream in model.heads:
            self._start(stream, 0, origin, "the launch")

    def _next(self, stream: int) -> Task:
        return self._model.by_stream[stream][self.running[stream]]

    def ready(self) -> list[int]:
        """Those that can go on; none once all have ended."""
        waits = ((stream, self._next(stream)) for stream in self.running)
        found = [s for s, x in waits if x.kind != Kind.Recv or x.targets[0] in self._sent]
        if self.running and not found:
            waiting = ", ".join(str(self._next(stream)) for stream in self.running)
            raise TaskListError(f"deadlock: no Send can come for {waiting}")
        if not self.running and self._sent:
            raise TaskListError(f"the launch ends, and nothing waited for event {min(self._sent)}")
        return found

    def begin(self, stream: int) -> tuple[Task, Stamp]:
        task = self._next(stream)
        if task.kind == Kind.Recv:
            self.stamps[stream] = self._later(self.stamps[stream], self._sent.pop(task.targets[0]))
        return task, self.stamps[stream]

    def end(self, task: Task, stamp: Stamp, choice: int | None) -> None:
        """`choice` is which of its targets a switch or a jump takes. With None it just goes on."""
        stream = task.stream
        self.stamps[stream] = stamp
        self.running[stream] += 1
        jumps = task.is_jump and choice is not None
        if jumps or self.running[stream] == len(self._model.by_stream[stream]):
            del self.running[stream]
        if task.kind == Kind.Send:
            if task.targets[0] in self._sent:
                raise TaskListError(f"{task} comes again before its Recv")
            self._sent[task.targets[0]] = stamp
        elif task.is_jump and choice is not None:
            self._start(*self._model.labels[task.targets[choice]], stamp, task)
        elif task.kind == Kind.StreamActive or (task.kind == Kind.StreamSwitch and choice == 0):
            self._start(task.targets[0], 0, stamp, task)

    def _start(self, stream: int, place: int, stamp: Stamp, cause: object) -> None:
        if stream in self.running:
            raise TaskListError(f"{cause} starts stream {stream}, which is still running")
        self.stamps[stream] = self._later(self.stamps[stream], stamp)
        self.running[stream] = place
