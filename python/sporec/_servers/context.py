"""`set_ps_context`, which gives each process that `mpiexec` started its role."""

import os
import sys
from typing import Any

from sporec._parallel import context as parallel
from sporec._sites import current_site
from sporec_runtime import _mpi

_WORKER, _SERVER = "MS_WORKER", "MS_PSERVER"
_ROLES = {_WORKER: False, _SERVER: True, "MS_SERVER": True}
_DEFAULTS: dict[str, Any] = {
    "enable_ps": False,
    "ms_role": "",
    "server_num": 0,
    "worker_num": 0,
    # MPI finds the processes, and MindSpore uses the passwords only with `enable_ssl`.
    "scheduler_ip": "",
    "scheduler_port": 0,
    "client_password": "",
    "server_password": "",
}
_FIXED = {"enable_ssl": False, "config_file_path": "", "server_mode": "PARAMETER_SERVER"}
_LAUNCH = "start it as `MS_SERVER_NUM=1 mpiexec -n 3 ms-run SCRIPT`, for two workers"

_values = dict(_DEFAULTS)
post: _mpi.Post | None = None
"""Set on a worker that has joined servers."""


def set_ps_context(**kwargs: Any) -> None:
    """With `enable_ps`, a server's script goes no further: it serves until the workers end."""
    site = current_site("set_ps_context")
    for key, value in kwargs.items():
        if key in _FIXED and value != _FIXED[key]:
            raise NotImplementedError(f"{site} supports only {key}={_FIXED[key]!r}, got {value!r}")
        if key not in (known := _DEFAULTS | _FIXED):
            raise ValueError(f"{site} has no setting {key!r}: it has {', '.join(known)}")
        if type(value) is not (kind := type(known[key])):
            raise TypeError(f"{site} needs a {kind.__name__} for {key!r}, got {value!r}")
    if (settings := _values | kwargs)["enable_ps"] and not post:
        settings |= _joined(settings)
    _values.update(settings)


def get_ps_context(attr_key: str) -> Any:
    if attr_key not in (known := _values | _FIXED):
        site = current_site("get_ps_context")
        raise ValueError(f"{site} has no setting {attr_key!r}: it has {', '.join(known)}")
    return known[attr_key]


def reset_ps_context() -> None:
    """Weights that are on the servers stay there."""
    _values.update(_DEFAULTS)


def _count(settings: dict[str, Any], key: str) -> int:
    text = str(settings[key] or os.environ.get(f"MS_{key.upper()}") or 0)
    if not text.isdecimal():
        site = current_site("set_ps_context")
        raise ValueError(f"{site} needs a count for {key} or MS_{key.upper()}, got {text!r}")
    return int(text)


def _joined(settings: dict[str, Any]) -> dict[str, Any]:
    """Gives the settings that the launch decides."""
    global post
    site, role = current_site("set_ps_context"), settings["ms_role"] or os.environ.get("MS_ROLE")
    if parallel.is_launched():
        raise RuntimeError(f"{site} must come before communication.init(), which counts workers")
    if role and role not in _ROLES:
        raise ValueError(
            f"{site} knows the roles {', '.join(_ROLES)}, got {role!r}: MPI needs no scheduler"
        )
    wanted = _count(settings, "server_num"), _count(settings, "worker_num")
    own = _mpi.take_role(_ROLES[role] if role else None, last=wanted[0])
    found = len(own.servers), len(own.workers)
    if not all(found) or any(n and n != count for n, count in zip(wanted, found, strict=True)):
        counts = "{} server(s) and {} worker(s)"
        asked = counts.format(*(n or "some" for n in wanted))
        raise RuntimeError(
            f"{site} needs {asked}, but the launch has {counts.format(*found)}: {_LAUNCH}"
        )
    # These need the whole package, which imports this module first.
    from sporec._servers import server, worker

    if own.is_server:
        server.serve(own)
        sys.exit()
    post, link = own, _mpi.transport().link
    parallel.note_launch(link.size, link.rank)
    worker.say_goodbye_at_exit()
    return {"ms_role": _WORKER, "server_num": found[0], "worker_num": found[1]}
