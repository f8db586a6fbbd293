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

_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _compiler() -> bytes:
    """Changes with anything that could change the code for a given kernel."""
    versions = [importlib.metadata.version(name).encode() for name in ("torch-mlir", "llvmlite")]
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.sha256(b"\0".join(versions + sources)).digest()


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """An entry starts with a digest of its name and contents, so a damaged one is built again."""
    folder = Path(os.environ.get("SPOREC_CACHE_DIR") or platformdirs.user_cache_dir("sporec"))
    name = hashlib.sha256(_compiler() + key.encode()).digest()
    path = folder / name.hex()
    try:
        entry = path.read_bytes()
    except OSError:
        entry = b""
    digest, data = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    if digest == hashlib.sha256(name + data).digest():
        return data
    data = build()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(name + data).digest() + data)
        Path(file.name).replace(path)
    except OSError as error:
        warnings.warn(f"cannot keep compiled kernels in {folder}: {error.strerror}", stacklevel=1)
    return data
