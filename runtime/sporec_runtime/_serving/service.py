"""MSService: a bounded queue before one thread, whose runs each use all of the runtime's."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import grpc

from sporec_runtime import host
from sporec_runtime._serving import protocol

_LONGEST_REASON = 600  # characters, which escaped still fit a client's 8 KiB of metadata


class _Answer(NamedTuple):
    code: Any
    reason: str = ""
    reply: bytes = b""


class Service:
    def __init__(self, model: Any, queue_length: int) -> None:
        self._model, self._queue_length = model, queue_length
        self._places = threading.BoundedSemaphore(queue_length + 1)  # with the one that runs
        self._worker = ThreadPoolExecutor(1)

    def handler(self) -> Any:
        """The methods take bytes, since gRPC calls a failure to decode them INTERNAL."""
        methods = {"Predict": self._predict, "Test": self._test}
        handlers = {name: grpc.unary_unary_rpc_method_handler(x) for name, x in methods.items()}
        return grpc.method_handlers_generic_handler(protocol.SERVICE, handlers)

    async def drained(self) -> None:
        """A run may outlast its client."""
        await asyncio.wrap_future(self._worker.submit(lambda: None))

    async def _test(self, request: bytes, context: Any) -> bytes:
        def empty() -> bytes:
            protocol.parsed(request)
            return b""

        return _sent(_attempted(empty), context)

    async def _predict(self, request: bytes, context: Any) -> bytes:
        if not self._places.acquire(blocking=False):
            reason = f"the queue is full: {self._queue_length} request(s) may wait"
            return _sent(_Answer(grpc.StatusCode.RESOURCE_EXHAUSTED, reason), context)
        abandoned = threading.Event()
        # An abandoned request keeps its place for as long as the worker's queue keeps its bytes.
        job = self._worker.submit(self._take_turn, request, abandoned)
        try:
            return _sent(await asyncio.shield(asyncio.wrap_future(job)), context)
        finally:
            abandoned.set()

    def _take_turn(self, request: bytes, abandoned: threading.Event) -> _Answer:
        def predicted() -> bytes:
            inputs = protocol.inputs_in(request, self._model.inputs)
            return protocol.reply_with(self._model(*inputs))

        try:
            is_wanted = not abandoned.is_set()
            return _attempted(predicted) if is_wanted else _Answer(grpc.StatusCode.CANCELLED)
        finally:
            self._places.release()


def _attempted(work: Callable[[], bytes]) -> _Answer:
    try:
        return _Answer(grpc.StatusCode.OK, reply=work())
    except protocol.BadRequest as error:
        return _Answer(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        if _is_the_models_own(error):
            return _Answer(grpc.StatusCode.INVALID_ARGUMENT, f"the model raised {reason}")
        print(f"ms-serve: a request failed: {reason}", file=sys.stderr)
        if isinstance(error, MemoryError):
            return _Answer(grpc.StatusCode.RESOURCE_EXHAUSTED, reason)
        return _Answer(grpc.StatusCode.INTERNAL, reason)


def _is_the_models_own(error: Exception) -> bool:
    """A check of an index or a `raise` statement, which may be of any class."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_code is host.FUNCTIONS["raise"].__code__


def _sent(answer: _Answer, context: Any) -> bytes:
    context.set_code(answer.code)
    context.set_details(answer.reason[:_LONGEST_REASON])
    return answer.reply
