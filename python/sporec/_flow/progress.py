"""Where one call of a rewritten function stands."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from sporec import _trees
from sporec._flow.places import Missing
from sporec._sites import Site
from sporec.common.tensor import Tensor


class Jump(IntEnum):
    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3
    RAISE = 4


_LEAVING = frozenset({Jump.RETURN, Jump.RAISE})


class Progress:
    """Under a condition on a tensor, a jump is noted here, and the code after it is skipped."""

    def __init__(self, shared: Sequence[str] | None = None) -> None:
        self.jump: Any = Jump.NONE.value  # or a run-time number
        self.jumps = frozenset({Jump.NONE})  # those that it may be
        self.value: Any = Missing.UNUSED  # what is returned
        self.returned_at: Site | None = None
        self.depth = 0  # of open bodies
        self.shared = shared  # the function's nonlocal variables

    def set_jump(self, jump: Any, among: Iterable[Jump]) -> None:
        self.jumps = frozenset(among)
        self.jump = min(self.jumps).value if len(self.jumps) == 1 else jump

    @property
    def has_left(self) -> bool:
        """Whether nothing can read the function's variables any more, not even a closure."""
        if not self.jumps <= _LEAVING:
            return False
        _, structure = _trees.flatten(self.value, lambda x: isinstance(x, Tensor))
        return not any(map(callable, _trees.constants(structure)))
