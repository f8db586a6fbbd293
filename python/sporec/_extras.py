"""The libraries of the extra `data`, which are imported at their first use."""

import importlib
from typing import Any


def library(module: str, shown: str = "") -> Any:
    """`shown` is its name for people, if that is another."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing(shown or error.name or module) from error


def missing(name: str) -> ImportError:
    return ImportError(f"this needs {name}: pip install 'sporec[data]'")
