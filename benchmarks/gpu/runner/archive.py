"""A bundle's cases: JSON, which names its blobs by their digests, so that each is stored once."""

import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec_runtime import _spx
from sporec_runtime._arrays import dtype_named
from sporec_runtime.plan import Plan

Case = dict[str, Any]
_LEVELS = 1 << 16


class Draw(NamedTuple):
    """An array that is uniform in [low, high)."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -1
    high: float = 1

    def array(self, seed: int) -> np.ndarray:
        """From PCG64's own bits, which unlike a Generator's are the same in every numpy."""
        size, dtype = math.prod(self.shape), dtype_named(self.dtype)
        levels = self.low + (self.high - self.low) * (np.arange(_LEVELS) + 0.5) / _LEVELS
        levels = (np.floor(levels) if dtype.kind in "biu" else levels).astype(dtype)
        bits = np.random.PCG64(seed).random_raw(size // 4 + 1).view(np.uint16)
        return levels[bits[:size]].reshape(self.shape)


class Blobs(dict[str, bytes]):
    """Serves the runtime's plan format as both writer and reader."""

    def add(self, data: bytes) -> str:
        self[name := hashlib.sha256(data).hexdigest()[:20]] = data
        return name

    def blob(self, name: str) -> np.ndarray:
        return np.frombuffer(self[name], np.uint8)

    def add_plan(self, plan: Plan) -> Any:
        return _spx._plan_to_json(plan, self)

    def plan(self, fields: Any) -> Plan:
        return _spx._plan_from_json(fields, self)

    def add_argument(self, x: Draw | np.ndarray) -> Any:
        if isinstance(x, Draw):
            return x._asdict()
        return {"shape": x.shape, "dtype": x.dtype.name, "blob": self.add(x.tobytes())}

    def arguments(self, entries: list[Any]) -> list[np.ndarray]:
        return [
            self.blob(x["blob"]).view(dtype_named(x["dtype"])).reshape(x["shape"]).copy()
            if "blob" in x
            else Draw(**x).array(seed)
            for seed, x in enumerate(entries)
        ]


def read(path: str | Path) -> tuple[list[Case], Blobs]:
    with zipfile.ZipFile(path) as file:
        names = [name for name in file.namelist() if name.startswith("blobs/")]
        blobs = Blobs({name.removeprefix("blobs/"): file.read(name) for name in names})
        return json.loads(file.read("cases.json")), blobs


def write(path: Path, cases: list[Case], blobs: Blobs, files: dict[str, bytes]) -> None:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("cases.json", json.dumps(cases))
        used = {f"blobs/{name}": blobs[name] for case in cases for name in case["blobs"]}
        for name, data in (files | used).items():
            file.writestr(name, data)
    path.write_bytes(buffer.getvalue())


def is_chosen(name: str, only: str) -> bool:
    """`only` has the starts of names, with commas between."""
    return name.startswith(tuple(only.split(",")))
