"""Checks generated programs on real ranks, with random strategies for their inputs and weights.

mpiexec -n 2 ms-run test/language/check_on_ranks.py FIRST COUNT
"""

import random
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

import sporec as ms
from language import checker
from language.generator import generate
from sporec import communication
from sporec._parallel.replicas import gathered

_REFUSAL = "only a whole graph can be partitioned"


def _slices(shape, chance):
    ranks = communication.get_group_size()
    axis = chance.choice([None, *(at for at, n in enumerate(shape) if n and n % ranks == 0)])
    return tuple(ranks if at == axis else 1 for at in range(len(shape)))


def _leaves(value, local=checker._leaves):
    is_sliced = isinstance(value, ms.Parameter) and value.sliced
    return [gathered(value)] if is_sliced else local(value)


def differences(seed):
    program, chance = generate(seed), random.Random(seed)
    given = next(checker._inputs(program))
    inputs = tuple(_slices(x.shape, chance) for x in given.arguments if x.ndim)
    plan = {name: _slices(x.shape, chance) for name, x in given.parameters.items() if x.ndim}
    ms.set_auto_parallel_context(
        parallel_mode=chance.choice(["auto_parallel", "semi_auto_parallel"]),
        search_mode=chance.choice(["recursive_programming", "dynamic_programming"]),
        full_batch=True,
        enable_parallel_optimizer=chance.random() < 0.3,
        parallel_optimizer_config={"parallel_optimizer_threshold": 0},
    )

    def sharded(*args, net=checker._Net):
        return net(*args).shard(inputs, parameter_plan=plan)

    with mock.patch.multiple(checker, _Net=sharded, _leaves=_leaves):
        return checker.check(replace(program, is_cell=True), ["compiled"]).differences


def main(first, count):
    communication.init()
    failed, refused = [], 0
    for seed in range(first, first + count):
        for kind, detail in differences(seed):
            if _REFUSAL in detail:
                refused += 1
                continue
            failed.append(seed)
            if not communication.get_rank():
                print(f"\n=== seed {seed} \n{generate(seed).source}\n{kind}: {detail}", flush=True)
    print(f"of {count} programs, {refused} are no whole graph, and these differ: {failed}")
    print(f"this rank sent {communication.bytes_sent()} bytes")
    return bool(failed) or not communication.bytes_sent()


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
