"""The server's life: it listens until a signal, and then finishes what it has taken on."""

import asyncio
import os
import signal
import socket
import sys
from typing import Any, NamedTuple, NoReturn

import grpc

from sporec_runtime._serving import health
from sporec_runtime._serving.service import Service

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Limits(NamedTuple):
    request_bytes: int
    queue_length: int
    grace: float  # seconds


def free_address(host: str, port: int) -> str:
    """One address, since gRPC is content if it gets any of a name's. It also hides the cause."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0])  # IPv4 if it has one
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot listen on {host}:{port}: {cause}") from None
    return f"[{address[0]}]" if family == socket.AF_INET6 else str(address[0])


async def serve(model: Any, address: str, port: int, limits: Limits) -> None:
    service, stopping = Service(model, limits.queue_length), asyncio.Event()
    options = {"grpc.so_reuseport": 0, "grpc.max_receive_message_length": limits.request_bytes}
    handlers = [service.handler(), health.handler(stopping)]
    server = grpc.aio.server(handlers=handlers, options=[*options.items()])
    try:
        port = server.add_insecure_port(f"{address}:{port}")
    except RuntimeError:  # it was taken while the model loaded
        raise ValueError(f"cannot listen on {address}:{port}") from None
    loop = asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, stopping.set)
    await server.start()
    print(f"Listening on {address}:{port}", flush=True)

    await stopping.wait()
    for number in _SIGNALS:
        loop.add_signal_handler(number, _give_up, "at a second signal")
    loop.call_later(limits.grace, _give_up, f"after {limits.grace:g} s")
    await server.stop(limits.grace + 1)
    await service.drained()


def _give_up(when: str) -> NoReturn:
    """No run can be interrupted from here, and Python's own exit would wait for it."""
    print(f"ms-serve: error: stopped {when}, with requests unfinished", file=sys.stderr, flush=True)
    os._exit(1)
