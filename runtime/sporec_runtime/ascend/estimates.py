"""How long a task would take at the hardware's published rates. No device has confirmed any."""

import json
import math

from sporec_runtime.ascend import hardware, ranks
from sporec_runtime.ascend.model import GUARDS, Kind, Model, Task


def seconds_of(task: Task, model: Model) -> float:
    """Optimistic: nothing is published on launches, the AI CPU or the link to the host."""
    if task.kind == Kind.HCCL:
        return _ring_seconds(task, model)
    moved = sum(model.tensors[at].size for at in task.inputs + task.outputs) - task.skipped_bytes
    cycles = max(task.cube_cycles, task.vector_cycles) / max(task.blocks, 1)
    return max(cycles / hardware.CYCLES_PER_SECOND, moved / hardware.HBM_RATE)


def _ring_seconds(task: Task, model: Model) -> float:
    fields = json.loads(task.payload)
    members = math.prod(fields["mesh"][axis] for axis in fields["axes"])
    rows = task.inputs, task.outputs[:-GUARDS]
    whole = max(sum(model.tensors[at].size for at in row) for row in rows)
    rounds = 2 if fields["op"] == "all_reduce" else 1
    table = ranks.from_environment()
    rate = hardware.ROCE_RATE if table and len({*table.servers}) > 1 else hardware.HCCS_RATE
    return float(rounds * whole * (members - 1) / members / rate)
