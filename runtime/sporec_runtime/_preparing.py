"""Runs a plan's setup when it is saved, so that kernels can read their weights from the file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from sporec_runtime._arrays import dtype_named
from sporec_runtime._machine import host_architecture, host_features
from sporec_runtime._program import Program
from sporec_runtime.plan import Buffer, Call, Copy, Launch, Plan, Space, Task, TensorSpec, walk

_MOST_INTEGER_GROWTH = 1.1


def should_prepare(plan: Plan, weights: Mapping[int, np.ndarray]) -> bool:
    """Whether a CPU's setup runs on this machine, and gives the same before every run."""
    return (
        bool(plan.setup)
        and plan.architecture == host_architecture()
        and host_features().issuperset(plan.features)
        and all(isinstance(task, Launch | Copy) for task in plan.setup)
        and _used(plan.setup, Space.ARGUMENT) <= weights.keys() - plan.updated
        and not _widens_integers(plan, weights)
    )


def prepare(
    plan: Plan, weights: Mapping[int, np.ndarray]
) -> tuple[Plan, dict[int, np.ndarray], np.ndarray]:
    """The plan without its setup, its weights, and the bytes that the setup wrote.

    The weights and constants that only the setup read keep their positions, and become empty.
    """
    spent_weights, spent_constants = _spent(plan, Space.ARGUMENT), _spent(plan, Space.CONSTANT)
    rest = replace(
        plan,
        setup=(),
        arguments=_emptied(plan, spent_weights),
        constants=tuple(b"" if at in spent_constants else x for at, x in enumerate(plan.constants)),
    )
    empties = {at: _empty(plan.arguments[at]) for at in spent_weights}
    return rest, {**weights, **empties}, _run_setup(plan, weights)


def _widens_integers(plan: Plan, weights: Mapping[int, np.ndarray]) -> bool:
    """A model is quantized to be small, which packing for some CPUs would undo."""
    spent = [weights[at] for at in _spent(plan, Space.ARGUMENT)]
    is_integer = any(x.dtype in (np.int8, np.uint8) for x in spent)
    return is_integer and plan.prepared_bytes > _MOST_INTEGER_GROWTH * sum(x.nbytes for x in spent)


def _run_setup(plan: Plan, weights: Mapping[int, np.ndarray]) -> np.ndarray:
    size = plan.prepared_bytes
    setup_alone = replace(
        plan,
        arguments=_emptied(plan, set(range(len(plan.arguments))) - set(weights)),
        updated=(),
        results=(TensorSpec((size,), "uint8"),),
        sequences=0,
        tasks=(Copy(Buffer(Space.PREPARED, 0), Buffer(Space.RESULT, 0), size),),
    )
    arguments = [weights.get(at, _empty(spec)) for at, spec in enumerate(plan.arguments)]
    return Program(setup_alone).run(arguments)[0]


def _spent(plan: Plan, space: Space) -> set[int]:
    return _used(plan.setup, space) - _used(plan.tasks, space)


def _used(tasks: Iterable[Task], space: Space) -> set[int]:
    buffers = (
        x
        for task in walk(tasks)
        for x in (task.buffers if isinstance(task, Launch | Call) else vars(task).values())
    )
    return {x.at for x in buffers if isinstance(x, Buffer) and x.space == space}


def _emptied(plan: Plan, positions: set[int]) -> tuple[TensorSpec, ...]:
    specs = enumerate(plan.arguments)
    return tuple(TensorSpec((0,), x.dtype) if at in positions else x for at, x in specs)


def _empty(spec: TensorSpec) -> np.ndarray:
    return np.empty(0, dtype_named(spec.dtype))
