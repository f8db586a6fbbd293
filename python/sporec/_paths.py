"""MindSpore's deep import paths, and the error for a name of MindSpore's that is not here."""

import dis
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The module that has the names, and the paths that show them too. `a.{b c}` is a, a.b and a.c.
_SHOWN_AT = {
    "ops": """
        ops.function.{array_func clip_func debug_func image_func linalg_func math_func nn_func
        other_func parameter_func random_func vmap_func grad}
        ops.function.grad.{grad_func} ops.auto_generate.{gen_ops_prim gen_ops_def}
    """,
    "ops.operations": """
        ops.operations.{array_ops control_ops custom_ops debug_ops image_ops inner_ops linalg_ops
        math_ops nn_ops other_ops random_ops}
    """,
    "ops.composite": "ops.composite.{base}",
    "nn": """
        nn.layer.{activation basic container conv embedding image math normalization padding pooling
        rnn_cells rnns timedistributed transformer}
        nn.loss.{loss} nn.wrap.{cell_wrapper loss_scale} nn.grad.{cell_grad}
        nn.optim.{ada_grad adadelta adam adamax asgd ftrl lamb lars lazyadam momentum optimizer
        proximal_ada_grad rmsprop rprop sgd}
    """,
}


def _targets() -> dict[str, str]:
    found = {}
    for target, paths in _SHOWN_AT.items():
        for group in paths.split("}")[:-1]:
            parent, children = group.strip().split(".{")
            for path in (parent, *(f"{parent}.{child}" for child in children.split())):
                if path != target:
                    found[f"sporec.{path}"] = f"sporec.{target}"
    return found


class _DeepPaths:
    """Finds and loads those paths, each as a module with the names of its target."""

    def __init__(self) -> None:
        self._targets = _targets()

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._targets:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        target = importlib.import_module(self._targets[module.__name__])
        names = {name: getattr(target, name) for name in target.__all__}
        vars(module).update(names, __all__=list(names), __getattr__=lacking(module.__name__))


def install() -> None:
    sys.meta_path.append(_DeepPaths())


def lacking(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`: imports a submodule on first use, and refuses any other name."""

    def get(name: str) -> Any:
        path = f"{module}.{name}"
        is_package = "__path__" in vars(sys.modules[module])
        if is_package and not name.startswith("__") and importlib.util.find_spec(path):
            return importlib.import_module(path)
        # `from module import name` would put its own words in place of an AttributeError's.
        caller = sys._getframe(1)
        if dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
            raise ImportError(lacks(path.removeprefix("sporec.")), name=module)
        raise AttributeError(
            lacks(path.removeprefix("sporec.")), name=name, obj=sys.modules[module]
        )

    return get


def lacks(name: str) -> str:
    return f"sporec lacks {name}; docs/compatibility.md lists what it has of MindSpore"


def public_names(namespace: dict[str, Any]) -> list[str]:
    """The `__all__` of a package that imports just what it exports."""
    return sorted(
        name
        for name, value in namespace.items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    )
