"""Python files that add rewrite rules to `ms-opt`."""

import runpy
import traceback
from collections.abc import Collection
from pathlib import Path

from sporec_passes import patterns


class PluginError(Exception):
    """A plugin could not be loaded."""


def load_plugin(path: str, reserved: Collection[str]) -> None:
    """`reserved` are the names that would not work as a pass's."""
    if not Path(path).is_file():
        raise PluginError(f"cannot load the plugin '{path}': no such file")
    try:
        runpy.run_path(path, run_name=Path(path).stem)
    except SyntaxError as error:
        place = f"{error.filename or path}:{error.lineno or 1}"
        raise PluginError(f"{place}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == path] or [""]
        raise PluginError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from None
    for rule in patterns.rules():
        if rule.name in reserved:
            raise PluginError(f"{path}: the rule '{rule.name}' has the name of an option")
