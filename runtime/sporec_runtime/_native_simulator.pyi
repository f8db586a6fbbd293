from collections.abc import Sequence

class Fault(RuntimeError): ...

class TensorMap:
    def __init__(
        self,
        buffer: int,
        offset: int,
        element_bytes: int,
        sizes: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        /,
    ) -> None: ...

class Kernel:
    def __init__(
        self,
        symbol: str,
        code: bytes,
        blocks: int,
        threads: int,
        shared_bytes: int,
        buffer_bytes: Sequence[int],
        maps: Sequence[TensorMap],
        /,
    ) -> None: ...
    def run(
        self, buffers: Sequence[int], counts_conflicts: bool, /
    ) -> tuple[tuple[int, int], tuple[int, int]]:
        """Returns the accesses and conflicts in the main loop, and those elsewhere."""
