"""Where a pipeline's time goes."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sporec.dataset._rows import Row, Rows


@dataclass
class Stage:
    name: str
    workers: int = 1
    seconds: float = 0  # without those of the stages before it
    parts: list["Stage"] = field(default_factory=list)  # the transforms of a map


class Profile:
    """The stages from the source on, as they ran in one thread."""

    def __init__(self) -> None:
        self.rows = 0
        self._stages: dict[object, Stage] = {}
        self._counted = 0.0

    @property
    def stages(self) -> list[Stage]:
        return list(reversed(self._stages.values()))

    @property
    def slowest(self) -> Stage:
        """The one that holds the others up, even if its workers share its time evenly."""
        return max(self.stages, key=lambda stage: stage.seconds / stage.workers)

    def __str__(self) -> str:
        total = sum(stage.seconds for stage in self.stages)

        def line(stage: Stage, workers: object, name: str) -> str:
            milliseconds = stage.seconds * 1000 / max(self.rows, 1)
            return f"{milliseconds:9.3f} {stage.seconds / total:6.1%} {workers:>8}  {name}"

        lines = ["   ms/row  share  workers  stage"]
        for stage in self.stages:
            lines.append(line(stage, stage.workers, stage.name))
            lines += [line(x, "", f"  {x.name}") for x in stage.parts if len(stage.parts) > 1]
        return "\n".join([*lines, f"The slowest stage is {self.slowest.name}"])

    def _stage(self, owner: object, name: str, workers: int) -> Stage:
        return self._stages.setdefault(owner, Stage(name, workers))

    def _timed_rows(self, stage: Stage, produce: Callable[[], Iterable[Row]]) -> Rows:
        def all_rows() -> Rows:
            yield from produce()

        rows = all_rows()
        while True:
            start, counted = time.perf_counter(), self._counted
            row = next(rows, None)
            own = time.perf_counter() - start - (self._counted - counted)
            stage.seconds += own
            self._counted += own
            if row is None:
                return
            yield row

    def _timed_parts(self, owner: object, transforms: list[Any]) -> list[Callable[..., Any]]:
        def timed(part: Stage, transform: Callable[..., Any]) -> Callable[..., Any]:
            def run(*values: Any) -> Any:
                start = time.perf_counter()
                result = transform(*values)
                part.seconds += time.perf_counter() - start
                return result

            return run

        stage = self._stages[owner]
        stage.parts = stage.parts or [Stage(name_of(x)) for x in transforms]
        return list(map(timed, stage.parts, transforms))


def name_of(transform: Any) -> str:
    return str(getattr(transform, "__name__", type(transform).__name__))
