from collections.abc import Sequence

class Fault(RuntimeError): ...

class Kernel:
    def __init__(
        self,
        symbol: str,
        code: bytes,
        blocks: int,
        threads: int,
        shared_bytes: int,
        buffer_bytes: Sequence[int],
        /,
    ) -> None: ...
    def run(
        self, buffers: Sequence[int], counts_conflicts: bool, /
    ) -> tuple[tuple[int, int], tuple[int, int]]:
        """Returns the accesses and conflicts in the main loop, and those elsewhere."""
