"""Replacing a file at once or not at all."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


def replace(path: Path, write: Callable[[Path], object]) -> None:
    try:
        with TemporaryDirectory(".partial", ".", path.parent) as folder:
            partial = Path(folder, "contents")
            write(partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise OSError(f"cannot save {path}: {error}") from None
        raise OSError(error.errno, error.strerror, str(path)) from None
