"""Compiled kernels and plans on disk, in `SPOREC_CACHE_DIR` or the user's cache folder."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

import sporec_dialects
import sporec_runtime.plan

_SHARDS = 32
_TRIMS = 64  # of a subfolder, on average, while its limit's worth is written to it
_DIGEST_BYTES = hashlib.sha256().digest_size
_HOMELESS = Path(os.devnull, "sporec")  # for a user without a home: no such folder can be made
# Read on import, so that an upgrade under a running process cannot file old code as new.
_SOURCES = hashlib.sha256(
    b"\0".join(
        path.read_bytes()
        for member in (sporec_dialects.__file__, sporec_runtime.plan.__file__, __file__)
        for path in sorted(Path(member).parent.rglob("*.py"))
    )
).digest()

_unusable: set[Path] = set()  # the folders that have been warned of


@functools.cache
def _compiler() -> bytes:
    """Changes with anything that could change the code for a given kernel."""
    versions = [importlib.metadata.version(name).encode() for name in ("torch-mlir", "llvmlite")]
    return hashlib.sha256(b"\0".join([*versions, _SOURCES])).digest()


def covers(kind: type) -> bool:
    """Whether an op's code is part of every key, which that of a user's own is not."""
    return kind.__module__.startswith((f"{sporec_dialects.__name__}.", f"{__package__}."))


def folder() -> Path:
    if chosen := os.environ.get("SPOREC_CACHE_DIR"):
        return Path(chosen)
    with contextlib.suppress(RuntimeError):
        if (usual := Path(platformdirs.user_cache_dir("sporec"))).is_absolute():
            return usual
    return _HOMELESS


def _shard_limit() -> int:
    text = os.environ.get("SPOREC_CACHE_MIB") or "512"
    if not text.isdecimal():
        raise ValueError(f"SPOREC_CACHE_MIB must be a whole number, not {text!r}")
    return (int(text) << 20) // _SHARDS


def _entry(key: str | bytes) -> tuple[bytes, Path]:
    name = hashlib.sha256(_compiler() + (key.encode() if isinstance(key, str) else key)).digest()
    return name, folder() / f"{name[0] % _SHARDS:02x}" / name.hex()


def find(key: str | bytes) -> bytes | None:
    """An entry starts with a digest of its name and contents, so a damaged one is not found."""
    name, path = _entry(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # a shared cache may be read-only
        os.utime(path)
    digest, data = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return data if digest == hashlib.sha256(name + data).digest() else None


def keep(key: str | bytes, data: bytes) -> None:
    """Each subfolder has an equal share of the limit, so that making room lists only one."""
    (name, path), room = _entry(key), _shard_limit() - len(data) - _DIGEST_BYTES
    if room < 0:
        return
    # Listing a full subfolder takes longer than compiling a kernel, so the name draws lots for it.
    is_due = int.from_bytes(name[1:4]) * room <= _TRIMS * len(data) << 24
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another process cleared it, or needed room
            if is_due:
                _trim(path.parent, room)
            _write(path, hashlib.sha256(name + data).digest() + data)
    except OSError as error:
        _warn_once(error.strerror)


def _write(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def _warn_once(cause: str | None) -> None:
    if (place := folder()) not in _unusable:
        _unusable.add(place)
        detail = "without a home folder" if place == _HOMELESS else f"in {place}: {cause}"
        message = f"cannot keep compiled kernels {detail}; SPOREC_CACHE_DIR chooses another place"
        warnings.warn(message, stacklevel=1)


def _trim(shard: Path, room: int) -> None:
    """Removes the entries that were used longest ago."""
    found = []
    for path in shard.iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append((path.stat(), path))
    for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def turn(key: bytes) -> Iterator[None]:
    """Of the ranks that need one entry at the same time, one builds it while the others wait."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # then each builds its own, and `keep` says why
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            locks = held.enter_context((folder() / "locks").open("ab"))
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, int.from_bytes(_entry(key)[0][:4]))
        yield


def cached(key: str | bytes, build: Callable[[], bytes]) -> bytes:
    if (data := find(key)) is None:
        keep(key, data := build())
    return data
