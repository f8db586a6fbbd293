"""What the schedules assume of each architecture."""

from typing import NamedTuple

SHARED_SPACE = 3  # the number of that address space
SHARED_ALIGNMENT = 1024  # of its start: after so many bytes a swizzle repeats


class Card(NamedTuple):
    processors: int
    shared_bytes: int  # of a block


# Code for sm_80 also runs on sm_86 and sm_89, which have less shared memory than an A100.
CARDS = {
    "sm_80": Card(108, 99 << 10),
    "sm_90": Card(132, 227 << 10),
    "sm_90a": Card(132, 227 << 10),
}
