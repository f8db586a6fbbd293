"""The Ascend 910, as far as it is published. Each buffer is the smaller of its and the 910B1's."""

CORES = 32
L0A_BYTES = L0B_BYTES = 64 << 10
L0C_BYTES, UB_BYTES = 128 << 10, 192 << 10
POOL_BYTES = 30 << 30

MOST_STREAMS, MOST_TASKS = 1024, 1010  # of a model, and of a stream
MOST_KERNELS, MOST_COLLECTIVES = 350, 5  # of a stream

CYCLES_PER_SECOND = 1e9
CUBE_MACS, VECTOR_BYTES = 16**3, 256  # of a core in a cycle; twice as many MACs in int8
HBM_RATE, HCCS_RATE, ROCE_RATE = 1.2e12, 3 * 240e9 / 8, 100e9 / 8  # bytes a second

BLOCK = 512


def room_for(size: int) -> int:
    """The bytes that a tensor takes. A kernel may touch 32 beyond its end."""
    return -(-(size + 32) // BLOCK) * BLOCK
