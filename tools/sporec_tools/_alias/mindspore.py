"""What `import mindspore` finds under `ms-run`. It puts sporec in its own place."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_ALIAS, _REAL = "mindspore", "sporec"


def _real_name(alias: str) -> str:
    return _REAL + alias.removeprefix(_ALIAS)


def _import_as(alias: str) -> None:
    """Imports the real module, and enters all that came with it under their aliases too.

    Importing one of those by alias later would bind it in its package again, perhaps over a
    function of the same name.
    """
    importlib.import_module(_real_name(alias))
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == _REAL:
            sys.modules[_ALIAS + name.removeprefix(_REAL)] = module


class _Importer:
    """Finds and loads the submodules. An import returns what its loader left in `sys.modules`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{_ALIAS}."):
            return None
        if _real_name(name) in sys.modules or importlib.util.find_spec(_real_name(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        try:
            raise ModuleNotFoundError(f"No module named {name!r}: sporec lacks it", name=name)
        except ModuleNotFoundError as error:
            error.__traceback__ = None  # so that it ends at the user's import
            raise

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _import_as(module.__name__)


_import_as(_ALIAS)
sys.meta_path.insert(0, _Importer())
