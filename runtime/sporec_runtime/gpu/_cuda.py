"""A card, through the driver API of NVIDIA's cuda-bindings."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from sporec_runtime.gpu._driver import MAPPED_TYPES, Work, best_architecture
from sporec_runtime.plan import DeviceKernel, TensorMap

_OR_SIMULATE = "or set SPOREC_SIMULATE=1 to run on the simulator"
_OLDEST_DRIVER = 12010  # CUDA 12.1, the first to read PTX ISA 8.1
_UNASKED_SHARED_BYTES = 48 << 10
_MOST_BUFFERS = 4096  # beyond what any driver takes
_KEPT_MAPS = 1024  # since most buffers come back at the same address
_OUT_OF_MEMORY, _NOT_INITIALIZED, _NO_DEVICE = 2, 3, 100
_FAULTS = {700, 702, 710, *range(714, 720)}  # any later call reports these, and goes on doing so


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise RuntimeError(
            f"the GPU needs cuda-bindings: pip install 'sporec[cuda]', {_OR_SIMULATE}"
        ) from None
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:  # libcuda.so.1 cannot be loaded
        raise RuntimeError(f"found no NVIDIA driver: install one, {_OR_SIMULATE}") from None
    if status == _NO_DEVICE:
        raise RuntimeError(
            f"found no NVIDIA card: check nvidia-smi and CUDA_VISIBLE_DEVICES, {_OR_SIMULATE}"
        )
    if status:
        raise RuntimeError(
            f"the NVIDIA driver does not start ({status.name}): check nvidia-smi, {_OR_SIMULATE}"
        )
    if (version := driver.cuDriverGetVersion()[1]) < _OLDEST_DRIVER:
        raise RuntimeError(
            f"the NVIDIA driver is for CUDA {version // 1000}.{version % 1000 // 10}, but sporec "
            "needs 12.1: install driver 530 or later"
        )
    return driver


def _call(name: str, *arguments: object, suspects: Callable[[], str] = str) -> Any:
    """What the function gives beside its status."""
    status, *values = getattr(_library(), name)(*arguments)
    if not status:
        return values[0] if values else None
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"the card has too little free memory for {name}: see nvidia-smi")
    if status in _FAULTS:
        raise _Fault(
            f"{status.name} in {suspects() or 'a kernel of another library'}; "
            "the process cannot use the card again"
        )
    advice = ": a process that was forked cannot use the card" * (status == _NOT_INITIALIZED)
    raise _Refusal(f"{name} gave {status.name}{advice}")


class _Refusal(RuntimeError):
    """The call that reports it was wrong."""


class _Fault(RuntimeError):
    """Some earlier kernel was wrong."""


def count() -> int:
    return int(_call("cuDeviceGetCount"))


def _attribute(ordinal: int, name: str) -> int:
    attribute = getattr(_library().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call("cuDeviceGetAttribute", attribute, _call("cuDeviceGet", ordinal)))


def architecture(ordinal: int) -> str:
    return best_architecture(
        capability(ordinal), _attribute(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    )


def capability(ordinal: int) -> tuple[int, int]:
    if ordinal >= (cards := count()):
        raise RuntimeError(f"device_id is {ordinal}, but this machine has {cards} NVIDIA card(s)")
    major, minor = (_attribute(ordinal, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    return major, minor


class _Handle:
    """Something of the driver's, which is destroyed once nothing refers to it or runs it."""

    def __init__(self, card: "Card", value: Any, *destructors: tuple[str, Any]) -> None:
        self.value = value
        weakref.finalize(self, card.garbage.extend, destructors).atexit = False


class _Graph:
    def __init__(self, card: "Card", works: Sequence[Work]) -> None:
        self._card, self._works, self._nodes = card, list(works), list[Any]()
        graph = card.call("cuGraphCreate", 0)
        self._graph = _Handle(card, graph, ("cuGraphDestroy", graph))  # changes name its nodes
        for work in works:
            before, parameters = self._nodes[-1:], self._parameters(work)
            node = card.call("cuGraphAddKernelNode", graph, before, len(before), parameters)
            self._nodes.append(node)
        ready = card.call("cuGraphInstantiate", graph, 0)
        self._ready = _Handle(card, ready, ("cuGraphExecDestroy", ready))
        self._labels = [work.label for work in works]

    def _parameters(self, work: Work) -> Any:
        node = _library().CUDA_KERNEL_NODE_PARAMS()
        node.func, node.sharedMemBytes = work.function.value, work.kernel.scratch_bytes
        node.gridDimX, node.gridDimY, node.gridDimZ = work.kernel.items, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = work.kernel.threads, 1, 1
        node.kernelParams = self._card.packed(work)
        return node

    def change(self, position: int, work: Work) -> None:
        node, parameters = self._nodes[position], self._parameters(work)
        self._card.call("cuGraphExecKernelNodeSetParams", self._ready.value, node, parameters)

    def replay(self) -> None:
        self._card.call("cuGraphLaunch", self._ready.value, self._card.stream)
        self._card.unconfirmed[id(self._labels)] = self._labels


class Card:
    dlpack_type = 2

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.capability = ordinal, capability(ordinal)
        device = _call("cuDeviceGet", ordinal)
        self.name = _call("cuDeviceGetName", 256, device).split(b"\0")[0].decode(errors="replace")
        if self.capability < (8, 0):
            raise RuntimeError(
                "{} has compute capability {}.{}, but sporec needs 8.0: use a card of the Ampere "
                "generation or later, or the CPU".format(self.name, *self.capability)
            )
        self.shared_bytes = _attribute(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        lanes = _attribute(ordinal, "MULTIPROCESSOR_COUNT") * (128, 64)[self.capability == (8, 0)]
        self.gflops = 2 * lanes * _attribute(ordinal, "CLOCK_RATE") / 1e6
        self.garbage: list[tuple[str, Any]] = []
        self.unconfirmed: dict[object, Sequence[str]] = {}  # the labels since the last wait
        self.call = functools.partial(_call, suspects=self._suspects)
        self._values = (ctypes.c_uint64 * _MOST_BUFFERS)()
        first = ctypes.addressof(self._values)
        self._pointers = (ctypes.c_void_p * _MOST_BUFFERS)(
            *range(first, first + 8 * _MOST_BUFFERS, 8)
        )
        self._encoded = functools.lru_cache(_KEPT_MAPS)(self._encode)
        self._context = _call("cuDevicePrimaryCtxRetain", device)  # which other libraries share
        self.enter()
        try:
            flags = _library().CUstream_flags.CU_STREAM_NON_BLOCKING
            self.stream = int(_call("cuStreamCreate", int(flags)))
        finally:
            self.leave()

    def _suspects(self) -> str:
        labels = [*dict.fromkeys(x for each in list(self.unconfirmed.values()) for x in each)]
        if len(labels) < 2:
            return "".join(labels)
        return (
            f"one of {len(labels)} launches, from {labels[0]} to {labels[-1]}; "
            "set CUDA_LAUNCH_BLOCKING=1 to learn which"
        )

    def enter(self) -> None:
        self.call("cuCtxPushCurrent", self._context)

    def leave(self) -> None:
        _library().cuCtxPopCurrent()  # its status would only hide the error that is on its way

    def check_host(self, features: Sequence[str]) -> None:
        pass

    def allocate(self, size: int) -> int:
        return int(self.call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        self.call("cuMemFree", address)

    def allocate_pinned(self, size: int) -> int:
        return int(self.call("cuMemHostAlloc", size, 0))

    def discard(self, address: int, size: int) -> None:
        pass

    def upload(self, destination: int, pinned: int, size: int) -> None:
        self.call("cuMemcpyHtoDAsync", destination, pinned, size, self.stream)

    def download(self, pinned: int, source: int, size: int) -> None:
        self.call("cuMemcpyDtoHAsync", pinned, source, size, self.stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        self.call("cuMemcpyDtoDAsync", destination, source, size, self.stream)

    def load(self, kernel: DeviceKernel) -> _Handle:
        log, names = bytearray(1024), _library().CUjit_option
        options = [names.CU_JIT_ERROR_LOG_BUFFER, names.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            text = kernel.code + b"\0"
            module = self.call("cuModuleLoadDataEx", text, 2, options, [log, len(log)])
            function = _Handle(self, None, ("cuModuleUnload", module))
            function.value = self.call("cuModuleGetFunction", module, kernel.symbol.encode())
            if kernel.scratch_bytes > _UNASKED_SHARED_BYTES:
                most = (
                    _library().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                )
                self.call("cuFuncSetAttribute", function.value, most, kernel.scratch_bytes)
        except _Refusal as error:
            reason = log.split(b"\0")[0].split(b"\n")[0].decode(errors="replace")
            raise ValueError(f"{error}: {reason}" if reason else str(error)) from None
        return function

    def packed(self, work: Work) -> int:
        """As a kernel's parameters, which the next call of the driver copies."""
        addresses, maps = work.addresses, work.kernel.tensor_maps
        self._values[: len(addresses)] = [*addresses]
        if not maps:
            return ctypes.addressof(self._pointers)
        encoded = [self._encoded(x, addresses[x.buffer] + x.offset) for x in maps]
        pointers = [*self._pointers[: len(addresses)], *(x.getPtr() for x in encoded)]
        self._held = encoded, (ctypes.c_void_p * len(pointers))(*pointers)
        return ctypes.addressof(self._held[1])

    def _encode(self, map_: TensorMap, address: int) -> Any:
        cuda, kind = _library(), MAPPED_TYPES[map_.dtype]
        return self.call(
            "cuTensorMapEncodeTiled",
            getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{kind}"),
            len(map_.sizes),
            address,
            [*map(cuda.cuuint64_t, map_.sizes)],
            [*map(cuda.cuuint64_t, map_.strides)],
            [*map(cuda.cuuint32_t, map_.box)],
            [cuda.cuuint32_t(1) for _ in map_.box],
            cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{map_.swizzle}B"),
            cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,  # zeros
        )

    def launch(self, work: Work) -> None:
        function, kernel, _, label = work
        sizes = kernel.items, 1, 1, kernel.threads, 1, 1, kernel.scratch_bytes
        self.unconfirmed[label] = [label]  # first, as with CUDA_LAUNCH_BLOCKING the call runs it
        try:
            self.call("cuLaunchKernel", function.value, *sizes, self.stream, self.packed(work), 0)
        except _Refusal as error:
            raise RuntimeError(f"{label} failed: {error}") from None

    def graph(self, works: Sequence[Work]) -> _Graph:
        return _Graph(self, works)

    def record(self) -> _Handle:
        created = self.call("cuEventCreate", 0)
        event = _Handle(self, created, ("cuEventDestroy", created))
        self.call("cuEventRecord", created, self.stream)
        return event

    def wait_for(self, event: _Handle) -> None:
        self.call("cuEventSynchronize", event.value)

    def nanoseconds(self, start: _Handle, end: _Handle) -> int:
        return round(1e6 * float(self.call("cuEventElapsedTime", start.value, end.value)))

    def hold_back(self, stream: int) -> None:
        self.call("cuStreamWaitEvent", stream, self.record().value, 0)

    def wait(self) -> None:
        self.call("cuStreamSynchronize", self.stream)
        self.unconfirmed.clear()
        while self.garbage:
            self.call(*self.garbage.pop(0))

    def wait_for_all_streams(self) -> None:
        self.call("cuCtxSynchronize")
