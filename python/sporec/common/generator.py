"""The state behind random ops: a key, which each draw uses and then advances."""

from __future__ import annotations

import secrets

import numpy as np

from sporec._public import public
from sporec._scopes import NeedsValues, open_scopes
from sporec._state import state
from sporec._tape import apply, full
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects import ShapeError, ops
from sporec_dialects.exclusion import lock_awaited_by_fork
from sporec_dialects.tensors import U64, Array

__all__ = [
    "Generator",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_STATE_BYTES = 16  # the seed, and then the key

_advancing = lock_awaited_by_fork()


def key_of(*seeds: int) -> Array:
    """Neighbouring seeds give keys that are far apart."""
    words = np.array([each % 2**64 for each in seeds], U64).view(np.uint32)
    return np.random.SeedSequence(words).generate_state(1, U64).reshape(())


class Key(Parameter):
    """Graphs read and write it like a weight, which threads it through branches and loops."""

    _awaits_broadcast = False  # data-parallel ranks draw their own masks

    def _note_new(self) -> None:
        """A graph in which it is made keeps it from call to call."""


class Calls:
    """Counts calls in a hidden weight, as a Generator does, so that counting recompiles nothing."""

    def __init__(self) -> None:
        self._count = Key(np.int64(0), "training_calls", requires_grad=False)

    @property
    def has_begun(self) -> bool:
        """A look at the stored count, which no graph comes to depend on."""
        stored = self._count._term
        return stored.array is None or bool(stored.data)

    def next(self) -> Tensor:
        """How many calls came before this one."""
        before = Tensor(self._count)
        self._count._write((before + 1)._read())
        return before


class Generator:
    """A stream of random numbers. Seeding it recompiles nothing."""

    def __init__(self, *seeds: int) -> None:
        self._seed = 0
        self._key = Key(key_of(*seeds or [0]), "random_key", requires_grad=False)

    @public("manual_seed")
    def manual_seed(self, seed: int) -> Generator:
        self._restart(int(seed), key_of(int(seed)))
        return self

    def seed(self) -> int:
        """Takes a seed from the operating system."""
        return self.manual_seed(secrets.randbits(32)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        return Tensor(np.array([self._seed % 2**64, self._key.item()], U64).view(np.uint8))

    @public("set_state")
    def set_state(self, state: Tensor) -> None:
        if state._type != ((_STATE_BYTES,), np.uint8):
            raise ShapeError(f"needs the {_STATE_BYTES} bytes of a state, got {state._type}")
        seed, key = state.asnumpy().view(np.int64)
        self._restart(int(seed), np.array(key).view(U64))

    def _restart(self, seed: int, key: Array) -> None:
        if state.is_tracing:
            raise NeedsValues("it seeds a random generator")
        self._seed = seed
        self._key._write(Term.of(key))

    def _next_key(self) -> Tensor:
        """Under `vmap`, each example gets its own."""
        with _advancing:
            key = Tensor(self._key)
            if not state.scope and key._term.array is not None:
                # At once and not on the tape, so that no other thread can draw with the same key.
                self._key._write(Term.of(np.array(np.add(key._term.data, 1, dtype=U64))))
                return key
        self._key._write(apply(ops.Add(), key, full(1, U64))._read())
        for scope in open_scopes():
            if scope.example_number:
                key = apply(ops.RandomBits(), key, Tensor._of(scope.example_number))
        return key


default_generator = Generator()
default_generator.seed()

get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
manual_seed, initial_seed = default_generator.manual_seed, default_generator.initial_seed
seed = default_generator.seed
