"""Loads `ms-serve` from a client that is generated from the protocol alone, and watches its memory.

It needs grpcio-tools, grpcio-health-checking and numpy, and of sporec only the commands on the
PATH. It fails at a wrong answer, a wrong refusal, memory that grows, or an unclean shutdown.
"""

import argparse
import importlib
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_tools import protoc

ROUNDS, BAD_EVERY = 10, 4
MOST_GROWTH = 4  # MiB, from the second round to the last
BATCH, ROWS, WIDTH = 32, 1000, 256  # a request and a reply each take 32 KiB

EXPORT = f"""
import numpy as np
import mindspore as ms

table, weight = (ms.Parameter(x, name) for name, x in np.load("weights.npz").items())

def model(x, rows):
    y = ms.ops.tanh((x + table[rows]) @ weight)
    return y, rows * 2

examples = np.zeros(({BATCH}, {WIDTH}), np.float32), np.zeros({BATCH}, np.int32)
ms.compile(model, *examples).save("model.spx")
"""


def generated(folder):
    (folder / "ms_service.proto").write_bytes(
        subprocess.check_output(["ms-serve", "--print-proto"])
    )
    outputs = [f"--{kind}_out={folder}" for kind in ("python", "grpc_python")]
    assert protoc.main(["protoc", f"-I{folder}", *outputs, "ms_service.proto"]) == 0
    sys.path.insert(0, str(folder))
    return map(importlib.import_module, ("ms_service_pb2", "ms_service_pb2_grpc"))


class Client:
    def __init__(self, address, seed, messages, stubs, weights):
        # Channels share one connection unless each has its own pool.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(address, options)
        self.predict = stubs.MSServiceStub(self.channel).Predict
        self.messages, self.weights, self.rng = messages, weights, np.random.default_rng(seed)
        self.right = self.refused = 0

    def tensor(self, array):
        return self.messages.Tensor(
            tensor_shape=self.messages.TensorShape(dims=array.shape),
            tensor_type=self.messages.DataType.Value(f"MS_{array.dtype.name.upper()}"),
            data=array.tobytes(),
        )

    def array(self, tensor):
        dtype = self.messages.DataType.Name(tensor.tensor_type).removeprefix("MS_").lower()
        return np.frombuffer(tensor.data, dtype).reshape(tensor.tensor_shape.dims)

    def run(self, count):
        for _ in range(count):
            x = self.rng.standard_normal((BATCH, WIDTH), np.float32)
            rows = self.rng.integers(ROWS, size=BATCH, dtype=np.int32)
            request = self.messages.PredictRequest(data=[self.tensor(x), self.tensor(rows)])
            y, doubled = map(self.array, self.predict(request, timeout=60).result)
            expected = np.tanh((x + self.weights["table"][rows]) @ self.weights["weight"])
            np.testing.assert_allclose(y, expected, atol=1e-4, strict=True)
            np.testing.assert_array_equal(doubled, rows * 2, strict=True)
            self.right += 1
            if self.right % BAD_EVERY == 0:
                self.spoil(request, rows)

    def spoil(self, request, rows):
        first, call = request.data[0], self.predict
        match self.refused % 8:
            case 0:
                call = self.channel.unary_unary("/ms_serving.MSService/Predict")
                request, reason = request.SerializeToString()[:-5], "decoded"
            case 1:
                del request.data[1]
                reason = "takes 2 inputs"
            case 2:
                first.tensor_type, reason = self.messages.MS_FLOAT64, "dtype"
            case 3:
                first.tensor_shape.dims[:], reason = [WIDTH, BATCH], "shape"
            case 4:
                first.tensor_shape.dims[0], reason = -BATCH, "shape"
            case 5:
                first.tensor_shape.dims[0], reason = 1 << 62, "shape"
            case 6:
                first.data, reason = first.data[1:], "bytes of data"
            case _:
                request.data[1].data, reason = (rows + ROWS).tobytes(), "the model raised"
        try:
            call(request, timeout=60)
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT, error
            assert reason in error.details(), error
            self.refused += 1
        else:
            raise AssertionError(f"a request that should fail by {reason!r} was answered")


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def connections_to(port):
    """The established ones, as the kernel lists them."""
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return sum(row[1].endswith(f":{port:04X}") and row[3] == "01" for row in rows)


def load(server, address, clients, requests):
    health = health_pb2_grpc.HealthStub(clients[0].channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    share, memory, start = -(-requests // (ROUNDS * len(clients))), [], time.perf_counter()
    with ThreadPoolExecutor(len(clients)) as threads:
        for _ in range(ROUNDS):
            list(threads.map(lambda client: client.run(share), clients))
            memory.append(resident_mib(server.pid))
    seconds, connections = time.perf_counter() - start, connections_to(int(address.split(":")[1]))
    right, refused = sum(x.right for x in clients), sum(x.refused for x in clients)
    print(f"{right} right answers and {refused} refusals on {connections} connections")
    print(f"{(right + refused) / seconds:.0f} requests a second, with the client's checks")
    print("the server's MiB after each round:", *(f"{x:.1f}" for x in memory))
    assert connections == len(clients)
    assert max(memory[1:]) - memory[1] <= MOST_GROWTH, "the server's memory grows"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help="good ones")
    parser.add_argument("--connections", type=int, default=16)
    options = parser.parse_args()
    table, weight = np.random.default_rng(0).standard_normal((2, ROWS, WIDTH), np.float32)
    weights = {"table": table, "weight": weight[:WIDTH] / 16}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        messages, stubs = generated(folder)
        np.savez(folder / "weights.npz", **weights)
        (folder / "export.py").write_text(EXPORT)
        subprocess.run(["ms-run", "export.py"], cwd=folder, check=True)
        command = ["ms-serve", folder / "model.spx", "--port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = next(x for x in server.stdout if x.startswith("Listening")).split()[-1]
                seeds = range(options.connections)
                clients = [Client(address, seed, messages, stubs, weights) for seed in seeds]
                load(server, address, clients, options.requests)
                start = time.perf_counter()
                server.terminate()
                assert server.wait(60) == 0
                print(f"it ended {time.perf_counter() - start:.2f} s after SIGTERM")
            finally:
                server.kill()


if __name__ == "__main__":
    main()
