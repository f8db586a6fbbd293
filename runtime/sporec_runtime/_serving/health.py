"""gRPC's standard health check."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from sporec_runtime._messages import message_classes
from sporec_runtime._serving.protocol import SERVICE

_MESSAGES = message_classes(
    "grpc.health.v1",
    {"HealthCheckRequest": "1 service string", "HealthCheckResponse": "1 status int32"},
)
_SERVING, _NOT_SERVING, _SERVICE_UNKNOWN = (
    _MESSAGES["HealthCheckResponse"](status=status).SerializeToString() for status in (1, 2, 3)
)


def handler(stopping: asyncio.Event) -> Any:
    async def check(request: bytes, context: Any) -> bytes:
        if not await _is_ours(request, context):
            await context.abort(grpc.StatusCode.NOT_FOUND, f"the only service is {SERVICE}")
        return _NOT_SERVING if stopping.is_set() else _SERVING

    async def watch(request: bytes, context: Any) -> AsyncIterator[bytes]:
        """It ends with the server, which would otherwise wait for it."""
        is_ours = await _is_ours(request, context)
        yield _SERVING if is_ours else _SERVICE_UNKNOWN
        await stopping.wait()
        if is_ours:
            yield _NOT_SERVING

    methods = {
        "Check": grpc.unary_unary_rpc_method_handler(check),
        "Watch": grpc.unary_stream_rpc_method_handler(watch),
    }
    return grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)


async def _is_ours(request: bytes, context: Any) -> bool:
    """An empty name stands for the whole server."""
    try:
        return _MESSAGES["HealthCheckRequest"].FromString(request).service in ("", SERVICE)
    except DecodeError:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "it is no HealthCheckRequest")
        raise
