"""Runs NEON code under qemu, and compares it with numpy.

Needs `aarch64-linux-gnu-gcc` and `qemu-aarch64`: on Debian, gcc-aarch64-linux-gnu and qemu-user.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from compiler import test_integer_products, test_pairs, test_polynomials, test_schedules
from compiler.programs import compile_function
from compiler.test_random_graphs import check_seed
from sporec_dialects import ops
from sporec_passes import Target
from sporec_runtime import plan

NEON = Target.for_cpu("aarch64", frozenset({"neon"}), 2)


class Emulated:
    """Like `Program`, for a plan without control flow. A C program launches its kernels."""

    def __init__(self, compiled):
        self._plan = getattr(compiled, "plan", compiled)

    def run(self, arguments, weights_key=None):
        own = self._plan
        results = [np.zeros(spec.shape, spec.dtype) for spec in own.results]
        given = [x.tobytes() for x in (*arguments, *results)] + list(own.constants)
        sizes = [*map(len, given), own.arena_bytes, own.prepared_bytes]
        sizes.append(max((kernel.scratch_bytes for kernel in own.kernels), default=0))
        firsts = np.cumsum([0, len(arguments), len(results)])

        def address(buffer):
            if buffer.space <= plan.Space.CONSTANT:
                return f"m{firsts[buffer.space] + buffer.at}"
            return f"m{len(given) + buffer.space - plan.Space.ARENA} + {buffer.at}"

        lines = [f"fread(m{at}, 1, {len(data)}, stdin);" for at, data in enumerate(given)]
        for task in (*own.setup, *own.tasks):
            if isinstance(task, plan.Copy):
                lines.append(
                    f"memmove({address(task.destination)}, {address(task.source)}, {task.size});"
                )
            else:
                table, items = ", ".join(map(address, task.buffers)), own.kernels[task.kernel].items
                lines.append(
                    f"k{task.kernel}((void *[]){{{table}}}, 0, {items}, m{len(sizes) - 1});"
                )
        lines += [f"fwrite(m{at}, 1, {sizes[at]}, stdout);" for at in range(firsts[-1])]
        head = ["#include <stdio.h>", "#include <string.h>"]
        head += [f"_Alignas(64) static char m{at}[{size + 1}];" for at, size in enumerate(sizes)]
        head += [f"void k{at}(void **, long, long, void *);" for at in range(len(own.kernels))]
        output = self._output("\n".join([*head, "int main() {", *lines, "}"]), b"".join(given))
        for array in (*arguments, *results):
            array[...] = np.frombuffer(output[: array.nbytes], array.dtype).reshape(array.shape)
            output = output[array.nbytes :]
        return results

    def _output(self, source, given):
        with tempfile.TemporaryDirectory() as folder:

            def call(*command, **options):
                return subprocess.run(
                    command, cwd=folder, check=True, stdout=subprocess.PIPE, **options
                )

            Path(folder, "main.c").write_text(source)
            objects = [f"{at}.o" for at in range(len(self._plan.kernels))]
            for at, kernel in enumerate(self._plan.kernels):
                Path(folder, objects[at]).write_bytes(kernel.code)
                call(
                    "aarch64-linux-gnu-objcopy",
                    f"--redefine-sym={kernel.symbol}=k{at}",
                    objects[at],
                )
            call("aarch64-linux-gnu-gcc", "-static", "main.c", *objects, "-lm")
            return call("qemu-aarch64", "a.out", input=given).stdout


def emulated(build, arrays, target=NEON):
    return Emulated(compile_function(build, arrays, target)).run([x.copy() for x in arrays])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="of random graphs")
    count = parser.parse_args().count
    test_polynomials.run_op = lambda op, x: emulated(lambda x: [op(x)], [x])[0]
    for name in test_polynomials.FUNCTIONS:
        test_polynomials.test_within_four_ulp(getattr(ops, name))
    images = test_schedules.normal((4, 14, 15, 64), (3, 3, 64, 72), (4, 14, 15, 72))
    for build, arrays in [
        (test_schedules.attention_step, test_schedules.ATTENTION),
        (test_schedules.convolution_step, images),
    ]:
        for actual, wanted in zip(
            emulated(build, arrays), test_schedules.exact(build, arrays), strict=True
        ):
            np.testing.assert_allclose(actual, wanted, atol=5e-6 * abs(wanted).max())
    with_pairs = Target.for_cpu("aarch64", frozenset({"neon", "bf16"}), 2)
    for case in test_pairs.CASES.values():
        test_pairs.check(*case, lambda build, arrays: emulated(build, arrays, with_pairs))
    for machine in ("sdot 128", "mla 128"):
        for case in test_integer_products.CASES.values():
            target = test_integer_products.target_for(machine)
            test_integer_products.check(case, target, program=Emulated)
    for seed in range(count):
        check_seed(seed, NEON, Emulated)
    print(f"The functions, attention, Winograd, narrow products and {count} random graphs agree")


if __name__ == "__main__":
    main()
