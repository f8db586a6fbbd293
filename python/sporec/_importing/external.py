"""Weights that a model keeps in files beside it."""

import os
from pathlib import Path


def read_external(model: Path, location: str, offset: int, length: int | None) -> bytes:
    """The bytes from `offset` on, in the file at `location` within the model's folder."""
    about = _about(location)
    try:
        path = located(model, location)
        size = path.stat().st_size
        end = max(size, offset) if length is None else offset + length
        if not 0 <= offset <= end:
            raise ValueError(f"{about} has no range of {length} bytes at {offset}")
        if end > size:
            raise ValueError(f"{about} is cut short: it has {size} bytes, and needs {end}")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(end - offset)
    except OSError as error:
        raise ValueError(f"{about} cannot be read: {error.strerror}") from None


def located(model: Path, location: str) -> Path:
    """The regular file at `location`, which must be within the model's folder."""
    about, relative = _about(location), Path(os.path.normpath(location))
    if relative.is_absolute() or ".." in relative.parts or "\0" in location:
        raise ValueError(f"{about} is outside the model's folder")
    # In a download cache, the model and its weights are both links into one other folder.
    folders = Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent
    path = Path(os.path.realpath(model.parent / relative))
    if not any(map(path.is_relative_to, folders)):
        raise ValueError(f"{about} is a link that leads outside the model's folder")
    if not path.exists():
        raise ValueError(f"{about} is missing")
    if not path.is_file():
        raise ValueError(f"{about} is not a regular file")
    return path


def _about(location: str) -> str:
    return f"its weights file {location!r:.300}"
