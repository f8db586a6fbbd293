"""Takes one input of `ms-opt` through a pipeline."""

import io
import sys
import time
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sporec_dialects import IRError, ascend, new_context, source_of
from sporec_dialects.mlir import ir
from sporec_dialects.text import check_text
from sporec_passes import Remark, assembly
from sporec_tools import _pipeline
from sporec_tools._diagnostics import Diagnostic

_NAME_OF_A_STRING = "-"  # what MLIR calls a source that it did not read from a file


@dataclass(frozen=True)
class Source:
    name: str
    contents: bytes
    is_file: bool  # the whole of a file that can be read again


class Driver:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self.seconds: dict[str, float] = defaultdict(float)

    def run(self, source: Source) -> tuple[bytes | None, list[Diagnostic]]:
        """Returns the output, or None after an error, and all that was reported."""
        report = _Report(source.name)
        with new_context() as context, ir.Location.unknown():
            context.enable_multithreading(False)  # MLIR's threads would wait for the GIL for ever
            ascend.load()
            context.allow_unregistered_dialects = self._options.allow_unregistered_dialect
            steps = _pipeline.parse(",".join(self._options.pass_pipeline))
            with context.attach_diagnostic_handler(report.add_from_mlir):
                try:
                    return self._transform(source, steps, report), report.diagnostics
                except _Failed:
                    return None, report.diagnostics

    def _transform(self, source: Source, steps: list[_pipeline.Step], report: "_Report") -> bytes:
        with self._stage("parser", report):
            check_text(_NAME_OF_A_STRING, source.contents)
            if source.is_file:
                module = ir.Module.parseFile(source.name)
            else:
                module = ir.Module.parse(source.contents)
            any(step.aim(module) for step in steps)  # the first that has a target
        for step in steps:
            with self._stage(step.name, report), warnings.catch_warnings(record=True) as given:
                warnings.simplefilter("always", UserWarning)
                step.run(module)
            for each in given:
                report.add_warning(each)
            if self._options.mlir_print_ir_after_all:
                print(f"// -----// IR Dump After {step.name} //----- //", file=sys.stderr)
                print(self._text(module), file=sys.stderr)
        with self._stage("output", report):
            return self._output(module)

    @contextmanager
    def _stage(self, name: str, report: "_Report") -> Iterator[None]:
        """Times a stage, and turns its exception into diagnostics."""
        start = time.perf_counter()
        try:
            yield
        except Exception as error:
            report.add_exception(name, error)
            raise _Failed from error
        finally:
            self.seconds[name] += time.perf_counter() - start

    def _output(self, module: ir.Module) -> bytes:
        if self._options.emit_bytecode:
            stream = io.BytesIO()
            module.operation.write_bytecode(stream)
            return stream.getvalue()
        text = assembly(module) if self._options.emit_assembly else self._text(module)
        return text.encode()

    def _text(self, module: ir.Module) -> str:
        text = module.operation.get_asm(
            enable_debug_info=self._options.mlir_print_debuginfo,
            print_generic_op_form=self._options.mlir_print_op_generic,
            use_local_scope=self._options.mlir_print_local_scope,
            assume_verified=True,
        )
        return text.rstrip("\n") + "\n"


class _Failed(Exception):
    """The input could not be processed, and the report says why."""


class _Report:
    """Gathers diagnostics, as values that outlive their context."""

    def __init__(self, input_name: str) -> None:
        self._input_name = input_name
        self.diagnostics: list[Diagnostic] = []

    def add_from_mlir(self, diagnostic: "ir.Diagnostic | ir.DiagnosticInfo") -> bool:
        # The op that this note prints may be a whole module, and the location finds it.
        if not diagnostic.message.startswith("see current operation"):
            self._add(diagnostic.location, diagnostic.severity.name.lower(), diagnostic.message)
        for note in diagnostic.notes:
            self.add_from_mlir(note)
        return True  # tells MLIR that it is handled

    def add_warning(self, warning: warnings.WarningMessage) -> None:
        severity = "remark" if warning.category is Remark else "warning"
        location = ir.Location.file(warning.filename, warning.lineno, 1)
        self._add(location, severity, str(warning.message))

    def add_exception(self, stage: str, error: Exception) -> None:
        if isinstance(error, IRError):
            self._add(error.location, "error", error.message)
        elif isinstance(error, ir.MLIRError) and error.error_diagnostics:
            for diagnostic in error.error_diagnostics:
                self.add_from_mlir(diagnostic)
        elif isinstance(error, ir.MLIRError) and stage == "parser":  # for which MLIR has no words
            message = 'cannot parse it: are all ops of ms and ascend in quotes, as "ms.add" is?'
            self._add(ir.Location.unknown(), "error", message)
        else:
            message = f"{stage} failed: {type(error).__name__}: {error}"
            self._add(ir.Location.unknown(), "error", message)

    def _add(self, location: ir.Location, severity: str, message: str) -> None:
        location = ir.Location.from_attr(location.attr)  # an MLIRError's lacks its subclass
        file, line, column = source_of(location) or (_NAME_OF_A_STRING, 0, 0)
        if file == _NAME_OF_A_STRING:
            file = self._input_name
        self.diagnostics.append(Diagnostic(file, line, column, severity, message))
