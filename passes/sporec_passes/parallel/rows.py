"""One line of a report."""

from dataclasses import dataclass, field

from sporec_dialects.tensors import Ints


@dataclass(eq=False)
class Row:
    """An argument, a result, or a call of a public op."""

    name: str
    source: str
    strategy: tuple[Ints, ...]
    memory: int = 0
    """The bytes that a device keeps for it throughout a step."""
    bytes_moved: float = 0
    inputs: dict[int, float] = field(default_factory=dict)
    """The bytes that move on the way from each of the rows that it reads, by their numbers."""

    @property
    def strategy_text(self) -> str:
        return " ".join(f"({','.join(map(str, slices))})" for slices in self.strategy)


def size_text(count: float) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"
