"""The errors for the names of MindSpore's that are not here, which `_lacking.json` lists."""

import dis
import functools
import importlib
import importlib.util
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn


@functools.cache
def listed() -> dict[str, list[str]]:
    """By module or class."""
    table = json.loads(Path(__file__).with_suffix(".json").read_text())
    return {owner: names.split() for owner, names in table.items()}


def lacks(name: str) -> str:
    return f"sporec lacks {name}; docs/compatibility.md lists what it has of MindSpore"


class _Absent:
    """Stands for an imported name, since many scripts import more than one run of them uses."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks(self._name))

    __call__ = __bool__ = __getitem__ = __mro_entries__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(lacks(vars(self).get("_name", name)))

    def __instancecheck__(self, value: object) -> bool:
        return False

    def __repr__(self) -> str:
        return f"<{lacks(self._name)}>"


def in_module(module: str, *also: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. It imports a submodule on first use, and refuses other names.

    The names that the modules in `also` lack count as this one's.
    """

    def get(name: str) -> Any:
        path, own = f"{module}.{name}", sys.modules[module]
        if "__path__" in vars(own) and not name.startswith("__") and importlib.util.find_spec(path):
            return importlib.import_module(path)
        caller, shown = sys._getframe(1), path.removeprefix("sporec.")
        is_imported = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        if is_imported and any(name in listed().get(owner, ()) for owner in (module, *also)):
            return _Absent(shown)
        raise AttributeError(lacks(shown), name=name, obj=own)

    return get


class _AbsentMember:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(lacks(self._name))


def in_class(cls: type) -> None:
    """A `__getattr__` would do as well, but slow down every attribute that exists."""
    for name in listed().get(cls.__name__, ()):
        if not hasattr(cls, name):
            setattr(cls, name, _AbsentMember(f"{cls.__name__}.{name}"))
