"""Runs MLIR's own passes and walks on lowered kernels."""

from collections.abc import Iterable

from sporec_dialects.mlir import PassManager, ir, rewrite


def run_passes(pipeline: str, module: ir.Module) -> None:
    manager = PassManager.parse(pipeline)
    manager.enable_verifier(False)
    manager.run(module.operation)


def ops_within(operation: ir.Operation, kinds: Iterable[type[ir.OpView] | str]) -> list[ir.OpView]:
    """Patterns are matched in C++, where `walk` would make a Python object of every op."""
    found, patterns = [], rewrite.RewritePatternSet()

    def note(op: ir.OpView, rewriter: object) -> bool:
        found.append(op)
        return True  # which says that nothing changed

    for kind in kinds:
        patterns.add(kind, note)
    rewrite.walk_and_apply_patterns(operation, patterns.freeze())
    return found
