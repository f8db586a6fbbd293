"""A plan loaded into this process."""

import itertools
from collections.abc import Sequence

import numpy as np

from sporec_runtime import _native
from sporec_runtime._arrays import dtype_named
from sporec_runtime.plan import Plan

_versions = itertools.count(1)


def host_features() -> frozenset[str]:
    """Of the CPU features that the compiler can target, those that work here, in LLVM's names."""
    return frozenset(_native.host_features())


class Program:
    """Loads a plan. Raises ValueError if it is inconsistent, or is not for this machine."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        arguments, results = (
            [(spec.shape, dtype_named(spec.dtype)) for spec in specs]
            for specs in (plan.arguments, plan.results)
        )
        self._native = _native.Program(plan, arguments, results)
        # Native code compares numbers that stand for the keys, since it runs without the GIL.
        self._key_and_version: tuple[object, int] = (None, 0)

    def run(self, arguments: Sequence[np.ndarray], weights_key: object = None) -> list[np.ndarray]:
        """Runs the plan on contiguous arrays, and returns new ones.

        `weights_key` is an immutable value that stands for the contents of the parameters. The
        plan's setup runs if it is None, or differs from that of the previous run.
        """
        key, version = self._key_and_version
        if weights_key is None or weights_key != key:
            version = next(_versions)
            self._key_and_version = weights_key, version
        return self._native.run(arguments, version)
