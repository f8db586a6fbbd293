"""LLVM's part of a compile, from its IR as text.

llvmlite loses a few kilobytes whenever it runs passes, and offers no way to free them. So a process
makes only so many kernels itself, and leaves the rest to a child, which it replaces as often. The
child runs this file, which therefore imports nothing of ours.
"""

import atexit
import functools
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as binding

Machine = tuple[str, str, tuple[str, ...]]
"""A triple, a CPU and its features."""

_KERNELS_IN_A_PROCESS = 1024


def host_machine(architecture: str, features: tuple[str, ...]) -> Machine:
    cpu = "x86-64" if architecture == "x86_64" else "generic"
    return f"{architecture}-unknown-linux-gnu", cpu, features


def object_code(text: str, machine: Machine) -> bytes:
    return bytes(_makers.make([text], machine, False))


def assembly_code(texts: Sequence[str], machine: Machine) -> str:
    return str(_makers.make(texts, machine, True))


@functools.cache
def _target_machine(triple: str, cpu: str, features: tuple[str, ...]) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(
        cpu, ",".join(f"+{name}" for name in features), reloc="pic", codemodel="small"
    )


def _optimize(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    """The schedules have vectorised and unrolled, and MLIR has hoisted."""
    if machine.triple.startswith("nvptx"):  # the driver's compiler goes on from here
        options = binding.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        builder = binding.create_pass_builder(machine, options)
        passes = builder.getModulePassManager()
    else:  # LLVM's own pipeline would double the time and find no more
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        passes = binding.create_new_module_pass_manager()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
    passes.run(module, builder)


def _make(texts: Sequence[str], described: Machine, as_text: bool) -> Any:
    machine, (first, *others) = _target_machine(*described), texts or [""]
    # A context keeps every type and constant that it has seen.
    with binding.create_context() as context, binding.parse_assembly(first, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        for text in others:
            module.link_in(binding.parse_assembly(text, context))
        _optimize(module, machine)
        return machine.emit_assembly(module) if as_text else machine.emit_object(module)


class _Makers:
    """This process and then its children. The compiler's lock admits one caller at a time."""

    def __init__(self) -> None:
        self._made, self._is_childless = 0, False
        self._child: Any = None

    def make(self, *request: Any) -> Any:
        self._made += 1
        if self._made <= _KERNELS_IN_A_PROCESS or self._is_childless:
            return _make(*request)
        if self._child and self._child.poll() is not None:
            self.dismiss()
        try:
            self._child = child = self._child or _started()
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            # A server may have given up its privileges, or have no Python to start.
            self._is_childless = True
            self.dismiss()
            message = f"cannot run LLVM in a child process ({error}), so compiles will lose memory"
            warnings.warn(message, stacklevel=1)
            return _make(*request)
        if self._made % _KERNELS_IN_A_PROCESS == 0:
            self.dismiss()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def dismiss(self, is_ours: bool = True) -> None:
        child, self._child = self._child, None
        if child:
            if is_ours:
                child.kill()
            child.stdin.raw.close()
            child.stdout.close()
            child.wait()  # which returns at once for another process's


def _started() -> Any:
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        process_group=0,  # out of the reach of Ctrl-C
    )


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            answer = _make(*pickle.load(sys.stdin.buffer))
        except RuntimeError as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


_makers = _Makers()
atexit.register(_makers.dismiss)
os.register_at_fork(after_in_child=lambda: _makers.dismiss(is_ours=False))

if __name__ == "__main__":
    _serve()
