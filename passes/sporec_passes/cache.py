"""Compiled kernels on disk, in `SPOREC_CACHE_DIR` or the user's cache folder."""

import functools
import hashlib
import importlib.metadata
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import platformdirs

import sporec_dialects

PACKAGES = (f"{sporec_dialects.__name__}.", f"{__package__}.")
"""The prefixes of the modules whose code is part of every key."""

_DIGEST_BYTES = hashlib.sha256().digest_size
# Read on import, so that an upgrade under a running process cannot file old code as new.
_SOURCES = hashlib.sha256(
    b"\0".join(
        path.read_bytes()
        for member in (sporec_dialects.__file__, __file__)
        for path in sorted(Path(member).parent.rglob("*.py"))
    )
).digest()


@functools.cache
def _compiler() -> bytes:
    """Changes with anything that could change the code for a given kernel."""
    versions = [importlib.metadata.version(name).encode() for name in ("torch-mlir", "llvmlite")]
    return hashlib.sha256(b"\0".join([*versions, _SOURCES])).digest()


def folder() -> Path:
    return Path(os.environ.get("SPOREC_CACHE_DIR") or platformdirs.user_cache_dir("sporec"))


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """An entry starts with a digest of its name and contents, so a damaged one is built again."""
    name = hashlib.sha256(_compiler() + key.encode()).digest()
    path = folder() / name.hex()
    try:
        entry = path.read_bytes()
    except OSError:
        entry = b""
    digest, data = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    if digest == hashlib.sha256(name + data).digest():
        return data
    data = build()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(name + data).digest() + data)
        Path(file.name).replace(path)
    except OSError as error:
        message = f"cannot keep compiled kernels in {path.parent}: {error.strerror}"
        warnings.warn(message, stacklevel=1)
    return data
