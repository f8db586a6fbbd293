"""Has each launch of a compiled CPU program first tried between guard pages.

A host call goes before the launch. It gets copies of the launch's buffers, each just as long as
its tensor, so the program's own memory and results stay as they were.
"""

import tempfile
from collections import ChainMap
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest

from sanitizers import fences
from sporec_passes.backends import Backend
from sporec_runtime import Program, host
from sporec_runtime.plan import Branch, Call, Launch, Loop, Repeat, TensorSpec, is_cpu


@dataclass
class Tally:
    launches: int = 0
    kernels: set = field(default_factory=set)  # hashes

    def __str__(self):
        return f"{self.launches} launches of {len(self.kernels)} kernels ran between guard pages"


@contextmanager
def guarding():
    """Covers the plans that are both compiled and loaded within it. Gives a `Tally`."""
    tally, sizes = Tally(), {}
    make_plan, load = Backend.plan, Program.__init__

    def plan_with_sizes(backend, launches, kernels):
        plan = make_plan(backend, launches, kernels)
        if is_cpu(plan.architecture):
            sizes[_key(plan)] = [
                [[x.nbytes for x in types] for types in (each.argument_types, each.result_types)]
                for each in kernels
            ]
        return plan

    def load_guarded(program, plan, functions=host.FUNCTIONS, *others, **options):
        if found := sizes.get(_key(plan)):
            guard = _Guard(plan, found, tally)
            functions = ChainMap({"guard": guard.try_launch}, functions)
            load(program, guard.plan, functions, *others, **options)
        else:
            load(program, plan, functions, *others, **options)
        program.plan = plan

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as cache:
        patch.setenv("SPOREC_CACHE_DIR", cache)  # a plan from the cache would have no sizes
        patch.setattr(Backend, "plan", plan_with_sizes)
        patch.setattr(Program, "__init__", load_guarded)
        yield tally


def _key(plan):
    """A loaded file's plan has parts that cannot be hashed."""
    return tuple(bytes(kernel.code) for kernel in plan.kernels), str((plan.arguments, plan.tasks))


class _Guard:
    def __init__(self, plan, sizes, tally):
        self._sizes, self._tally, self._launches = sizes, tally, []
        # A setup may make no host call, so it becomes part of every run.
        self.plan = replace(plan, setup=(), tasks=self._guarded((*plan.setup, *plan.tasks)))

    def _guarded(self, tasks):
        return tuple(new for task in tasks for new in self._in_place_of(task))

    def _in_place_of(self, task):
        match task:
            case Launch():
                operands, results = self._sizes[task.kernel]
                specs = tuple(TensorSpec((size,), "uint8") for size in operands + results)
                self._launches.append(task)
                return Call("guard", str(len(self._launches) - 1), specs, (), task.buffers), task
            case Branch():
                then, otherwise = self._guarded(task.then), self._guarded(task.otherwise)
                return (replace(task, then=then, otherwise=otherwise),)
            case Loop() | Repeat():
                return (replace(task, body=self._guarded(task.body)),)
        return (task,)

    def try_launch(self, payload, arrays):
        launch = self._launches[int(payload)]
        kernel, operands = self.plan.kernels[launch.kernel], len(self._sizes[launch.kernel][0])
        if not kernel.items:
            return []
        # An operand that a result overwrites stays one memory with it.
        places = [(buffer, x.size) for buffer, x in zip(launch.buffers, arrays, strict=True)]
        distinct, memories = list(dict.fromkeys(places)), []
        for buffer, size in distinct:
            at = places.index((buffer, size))
            name = f"buffer {at} ({buffer.space.name.lower()})"
            is_written = (buffer, size) in places[operands:]
            contents = arrays[at] if at < operands else None
            memories.append(fences.Memory(name, size, contents, is_written))
        try:
            fences.check(kernel, memories, [distinct.index(place) for place in places])
        except fences.KernelFault as fault:
            raise fences.KernelFault(f"kernel {launch.kernel} ({launch.source}) {fault}") from None
        self._tally.launches += 1
        self._tally.kernels.add(hash(kernel.code))
        return []
