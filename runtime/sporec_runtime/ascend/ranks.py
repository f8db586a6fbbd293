"""Rank tables, which say on which server and device each rank of a job runs."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

from sporec_runtime._json import field, parsed

_LARGEST = 16 << 20  # bytes; a rank takes about a hundred


class RankTable(NamedTuple):
    path: Path
    servers: tuple[str, ...]  # of each rank
    devices: tuple[int, ...]

    def own_rank(self, launched: int, processes: int) -> int:
        """By RANK_ID, which must agree with DEVICE_ID and with the rank that mpiexec gave."""
        if processes not in (1, count := len(self.devices)):
            raise ValueError(f"{self.path} has {count} ranks, but {processes} were launched")
        given = os.environ.get("RANK_ID")
        rank = _number(given, "RANK_ID") if given else launched
        if rank >= count:
            raise ValueError(f"RANK_ID is {rank}, but {self.path} has {count} ranks")
        if processes > 1 and rank != launched:
            raise ValueError(f"RANK_ID is {rank}, but mpiexec made this process rank {launched}")
        device = os.environ.get("DEVICE_ID")
        if device and _number(device, "DEVICE_ID") != self.devices[rank]:
            raise ValueError(
                f"DEVICE_ID is {device}, but {self.path} gives rank {rank} the device "
                f"{self.devices[rank]}"
            )
        return rank


def from_environment() -> RankTable | None:
    path = os.environ.get("RANK_TABLE_FILE") or os.environ.get("MINDSPORE_HCCL_CONFIG_PATH")
    return _remembered(path) if path else None


def read(path: str | os.PathLike[str]) -> RankTable:
    """Raises ValueError with the file's name and the cause."""
    file = Path(path)
    try:
        if file.stat().st_size > _LARGEST:
            raise ValueError(f"the rank table {file} is larger than {_LARGEST >> 20} MiB")
        data = file.read_bytes()
    except OSError as error:
        raise ValueError(f"the rank table {file} cannot be read: {error.strerror}") from None
    fault = "is not JSON"
    try:
        table, fault = parsed(data), "is malformed"
        return RankTable(file, *_ranks(table))
    except ValueError as error:
        raise ValueError(f"the rank table {file} {fault}: {error!s:.300}") from None


_remembered = functools.lru_cache(1)(read)


def _ranks(table: Any) -> tuple[tuple[str, ...], tuple[int, ...]]:
    for key, expected in (("version", "1.0"), ("status", "completed")):
        if (value := field(table, key, str, "the table")) != expected:
            raise ValueError(f"{key} is {value!r}, not {expected!r}")
    listed = field(table, "server_list", list, "the table")
    if (count := _number(table.get("server_count"), "server_count")) != len(listed):
        raise ValueError(f"server_count is {count}, but server_list has {len(listed)}")
    places: dict[int, tuple[str, int]] = {}
    taken = set()
    for at, server in enumerate(listed):
        name = field(server, "server_id", str, f"server_list[{at}]")
        for number, device in enumerate(field(server, "device", list, f"server_list[{at}]")):
            where = f"server_list[{at}].device[{number}]"
            rank, device_id = (
                _number(field(device, key, object, where), f"{where}.{key}")
                for key in ("rank_id", "device_id")
            )
            if rank in places:
                raise ValueError(f"rank {rank} is listed twice")
            if (name, device_id) in taken:
                raise ValueError(f"device {device_id} of the server {name!r} is listed twice")
            if count > 1 and not field(device, "device_ip", str, where):
                raise ValueError(f"{where} has an empty device_ip, which several servers need")
            places[rank] = name, device_id
            taken.add((name, device_id))
    if missing := {*range(len(places) or 1)} - places.keys():
        raise ValueError(f"no device has rank {min(missing)}")
    servers, devices = zip(*(places[rank] for rank in range(len(places))), strict=True)
    return servers, devices


def _number(value: object, name: str) -> int:
    """The format has strings, but tables that people write often have numbers."""
    if not (type(value) in (str, int) and (text := str(value).strip()).isdecimal()):
        raise ValueError(f"{name} must be a whole number, not {str(value)[:40]!r}")
    return int(text)
