"""The one source of randomness, which is a pure function."""

from collections.abc import Callable
from typing import Any

from sporec_dialects.lanes import Lanes
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import U32, U64, Array, DType

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


class RandomBits(Elementwise, name="random_bits"):
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011). A u64 holds two words, the first low."""

    accepts = frozenset({U64})
    cost = 100
    is_serial = True

    def evaluate(self, key: Array, counter: Array) -> Array:
        bits: Array = _threefry(key, counter, lambda x, dtype: x.astype(dtype))
        return bits

    def varies_with(self, position: int) -> bool:
        return False

    def lower(self, key: Lanes, counter: Lanes) -> Lanes:
        bits: Lanes = _threefry(key, counter, lambda x, dtype: x.cast(dtype))
        return bits


def _threefry(key: Any, counter: Any, cast: Callable[[Any, DType], Any]) -> Any:
    """On arrays and lanes alike."""
    keys = [cast(key, U32), cast(key >> 32, U32)]
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    low, high = cast(counter, U32) + keys[0], cast(counter >> 32, U32) + keys[1]
    for block in range(5):
        for rotation in _ROTATIONS[block % 2]:
            low = low + high
            high = ((high << rotation) | (high >> (32 - rotation))) ^ low
        low, high = low + keys[(block + 1) % 3], high + keys[(block + 2) % 3] + (block + 1)
    return (cast(high, U64) << 32) | cast(low, U64)
