"""MindSpore's deep import paths. Those of features that sporec lacks are empty modules."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sporec import _lacking

# The module that has the names, and the paths that show them too. `a.{b c}` is a, a.b and a.c.
_SHOWN_AT = {
    "_internals": "_c_expression.{} _extends.{} common._utils.{} ops._primitive_cache.{}",
    "amp": "train.amp.{} train.loss_scale_manager.{}",
    "ops": """
        ops.function.{array_func clip_func debug_func image_func linalg_func math_func nn_func
        other_func parameter_func random_func vmap_func grad}
        ops.function.grad.{grad_func} ops.auto_generate.{gen_ops_prim gen_ops_def}
        ops.composite.math_ops.{}
    """,
    "ops.operations": """
        ops.operations.{array_ops comm_ops control_ops custom_ops debug_ops image_ops inner_ops
        linalg_ops math_ops nn_ops other_ops random_ops spectral_ops}
    """,
    "ops._private.grad_ops": "ops.operations._grad_ops.{}",
    "ops._private.inner_ops": "ops.operations._inner_ops.{}",
    "ops._private.quant_ops": "ops.operations._quant_ops.{}",
    "ops._private.python_ops": "ops.operations._scalar_ops.{} ops.operations._sequence_ops.{}",
    "compression.quant": "compression.quant.{qat quant_utils quantizer}",
    "dataset": "dataset.engine.{datasets samplers}",
    "dataset.transforms": "dataset.transforms.{c_transforms transforms}",
    "dataset.vision": "dataset.vision.{transforms utils} dataset.transforms.vision.{utils}",
    "dataset.vision.c_transforms": "dataset.transforms.vision.c_transforms.{}",
    "dataset.vision.py_transforms": "dataset.transforms.vision.py_transforms.{}",
    "dataset.text": "dataset.text.{transforms utils}",
    "dataset.audio": "dataset.audio.{transforms utils}",
    "numpy": "numpy.{array_creations array_ops dtypes logic_ops math_ops}",
    "ops.composite": "ops.composite.{base}",
    "train": "train.{serialization model dataset_helper}",
    "train.callback": "train.callback.{_callback _checkpoint _loss_monitor _time_monitor}",
    "train.summary": "train.summary.{summary_record}",
    "nn.metrics": "train.metrics.{metric accuracy}",
    "nn": """
        nn.layer.{activation basic channel_shuffle combined container conv dense embedding image
        math normalization padding pooling quant rnn_cells rnns timedistributed transformer}
        nn.learning_rate_schedule.{} nn.dynamic_lr.{}
        nn.loss.{loss} nn.wrap.{cell_wrapper grad_reducer loss_scale} nn.grad.{cell_grad}
        nn.optim.{ada_grad adadelta adafactor adam adamax asgd ftrl lamb lars lazyadam momentum
        optimizer proximal_ada_grad rmsprop rprop sgd}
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
        if not name.startswith("sporec.") or name not in {*self._targets, *_lacking.listed()}:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, names = module.__name__, {}
        if shown := self._targets.get(name, ""):
            target = importlib.import_module(shown)
            names = {key: getattr(target, key) for key in target.__all__}
        vars(module).update(names, __all__=list(names), __getattr__=_lacking.in_module(name, shown))


def install() -> None:
    sys.meta_path.append(_DeepPaths())


def public_names(namespace: dict[str, Any]) -> list[str]:
    """The `__all__` of a package that imports just what it exports."""
    return sorted(
        name
        for name, value in namespace.items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    )
