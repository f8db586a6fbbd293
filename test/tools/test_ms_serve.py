"""`ms-serve`, from a client that encodes the protocol's bytes itself."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc import StatusCode

import sporec as ms
from sporec import nn

pytestmark = pytest.mark.cpu_only

MS_SERVE = [Path(sysconfig.get_path("scripts")) / "ms-serve"]
TABLE = np.random.default_rng(0).standard_normal((5, 3), np.float32)
TYPES = {"bool": 1, "int32": 6, "int64": 8, "float32": 11}
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def without(*modules):
    """The command, where these cannot be imported."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
    run = "from sporec_runtime._serving.command import main; sys.exit(main())"
    return [sys.executable, "-c", f"{hide}; {run}"]


RUNTIME_ONLY = without("sporec", "sporec_tools", "sporec_passes", "sporec_dialects", "llvmlite")


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def tensor(array, dims=None, code=None, data=None):
    """As an entry of a request or a reply."""
    dims = b"".join(map(varint, array.shape if dims is None else dims))
    code = varint(2 << 3) + varint(TYPES[array.dtype.name] if code is None else code)
    data = field(3, array.tobytes() if data is None else data)
    return field(1, field(1, field(1, dims) if dims else b"") + code + data)


ROWS = np.array([4, 1], np.int32)
FLAG, NO_STEPS = tensor(np.array(True)), tensor(np.array(0))
GOOD = tensor(ROWS) + FLAG + NO_STEPS
ANSWER = tensor(TABLE[ROWS]) + tensor(np.array(False))


def slow(steps):
    return tensor(ROWS) + FLAG + tensor(np.array(steps))


class Lookup(nn.Cell):
    def __init__(self):
        super().__init__()
        self.table = ms.Parameter(TABLE)

    def construct(self, rows, flag, steps):
        if steps < 0:
            raise RuntimeError("négative steps")
        if steps > 0:
            print("." * 99 + "\n", end="")
        while steps > 0:
            if steps < 2000:
                print("." * 99 + "\n", end="")  # which blocks once the pipe is full
            steps = steps - 1
        return {"rows": self.table[rows], "more": (None, ~flag)}


@pytest.fixture(scope="module")
def spx(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.spx"
    ms.compile(Lookup(), ROWS, np.array(True), np.array(0)).save(path)
    return path


class Server:
    def __init__(self, process, address, channel):
        self.process, self.address, self.channel = process, address, channel
        self.predict = channel.unary_unary("/ms_serving.MSService/Predict")
        self.check = channel.unary_unary("/grpc.health.v1.Health/Check")

    def occupy(self, steps=1999):
        """A request that is running, and goes on only as the server's output is read."""
        future = self.predict.future(slow(steps))
        self.process.stdout.readline()
        return future


@contextlib.contextmanager
def serving(*arguments, command=MS_SERVE):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *arguments, "--port=0"], **pipes) as process:
        try:
            line = next(x for x in process.stdout if x.startswith("Listening on 127.0.0.1:"))
            address = line.split()[-1]
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                yield Server(process, address, channel)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(spx):
    with serving(spx, "--max-request-mib=1", command=RUNTIME_ONLY) as running:
        yield running


def refusal(method, request):
    with pytest.raises(grpc.RpcError) as caught:
        method(request, timeout=30)
    return caught.value.code(), caught.value.details()


def test_each_of_many_clients_gets_its_own_answer(server):
    def ask(number):
        rows, flag = np.array([number % 5, number // 5 % 5], np.int32), np.array(number % 2 == 0)
        reply = server.predict(tensor(rows) + tensor(flag) + NO_STEPS)
        assert reply == tensor(TABLE[rows]) + tensor(np.array(~flag))

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(ask, range(100)))


REST = FLAG + NO_STEPS
BAD = {
    "cannot be decoded": GOOD[:-1],
    "takes 3 inputs, not 0": b"",
    "takes 3 inputs, not 4": GOOD + FLAG,
    "input 0 must have dtype int32, not float32": tensor(ROWS, code=11) + REST,
    "unknown type 0": tensor(ROWS, code=0) + REST,
    "unknown type -1": tensor(ROWS, code=-1) + REST,
    "unknown type 13": tensor(ROWS, code=13) + REST,
    "shape [2], not [1, 2]": tensor(ROWS[None]) + REST,
    "not [-2]": tensor(ROWS, dims=[-2]) + REST,
    f"not [{1 << 62}]": tensor(ROWS, dims=[1 << 62]) + REST,
    "of 9999 dimensions": tensor(ROWS, dims=[1] * 9999) + REST,
    "8 bytes of data, not 7": tensor(ROWS, data=bytes(7)) + REST,
    "input 1 is bool": tensor(ROWS) + tensor(np.array(True), data=b"\2") + NO_STEPS,
    "raised BoundsError": tensor(ROWS + 1) + REST,
    "raised RuntimeError: négative steps": slow(-1),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_malformed_request_gets_the_reason_and_the_server_lives_on(server, reason):
    code, details = refusal(server.predict, BAD[reason])
    assert code == StatusCode.INVALID_ARGUMENT
    assert reason in details
    assert server.predict(GOOD) == ANSWER


def test_a_request_past_the_limit_is_refused(server):
    assert refusal(server.predict, bytes((1 << 20) + 1))[0] == StatusCode.RESOURCE_EXHAUSTED
    assert server.predict(GOOD) == ANSWER


def test_the_server_can_be_asked_how_it_is(server):
    assert server.channel.unary_unary("/ms_serving.MSService/Test")(GOOD) == b""
    assert server.check(b"") == server.check(field(1, b"ms_serving.MSService")) == SERVING
    assert refusal(server.check, field(1, b"other"))[0] == StatusCode.NOT_FOUND
    assert refusal(server.check, b"\xff")[0] == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_full_queue_refuses_and_a_signal_lets_it_finish(spx, number):
    with serving(spx, "--max-queue=2") as server:
        watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == SERVING
        futures = [server.occupy(), *(server.predict.future(GOOD) for _ in range(3))]
        while not (refused := [x for x in futures if x.done()]):
            time.sleep(0.01)
        assert [x.code() for x in refused] == [StatusCode.RESOURCE_EXHAUSTED]
        assert server.check(b"") == SERVING
        server.process.send_signal(number)
        assert list(watch) == [NOT_SERVING]
        assert server.process.communicate(timeout=20)[1] == ""
        assert server.process.returncode == 0
        assert [x.result() for x in futures if x not in refused] == [ANSWER] * 3


def test_a_request_whose_client_has_left_is_not_run(spx):
    with serving(spx) as server:
        running = server.occupy()
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            server.predict(slow(1 << 62), timeout=0.1)
        server.check(b"")
        server.process.terminate()
        server.process.communicate(timeout=20)
        assert (server.process.returncode, running.result()) == (0, ANSWER)


def test_an_endless_run_holds_a_shutdown_up_only_for_the_grace(spx):
    with serving(spx, "--grace=1") as server:
        running = server.occupy(1 << 62)
        server.process.terminate()
        assert "after 1 s, with requests unfinished" in server.process.communicate(timeout=20)[1]
        assert (server.process.returncode, running.code()) == (1, StatusCode.UNAVAILABLE)


def test_a_model_is_compiled_first_and_leaves_no_file(tmp_path, monkeypatch):
    import onnx.parser

    text = "g (float[n, 3] x) => (float[n, 3] y) { y = Neg(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> {text}')
    onnx.save(model, tmp_path / "m.onnx")
    monkeypatch.setenv("TMPDIR", os.fspath(tmp_path))
    with serving(tmp_path / "m.onnx", "--input-shape", "n=5") as server:
        assert server.predict(tensor(TABLE)) == tensor(-TABLE)
        assert [x.name for x in tmp_path.iterdir()] == ["m.onnx"]


def test_what_cannot_be_served_is_one_line(spx, server, tmp_path):
    ms.compile(lambda x: x.astype(ms.bfloat16), TABLE).save(tmp_path / "half.spx")
    cases = {
        "already in use": [*MS_SERVE, spx, f"--port={server.address.split(':')[1]}"],
        r"pip install 'sporec\[serve\]'": [*without("grpc"), spx, "--port=0"],
        "the runtime alone serves a .spx": [*RUNTIME_ONLY, "m.onnx", "--port=0"],
        "none.spx: No such file": [*MS_SERVE, tmp_path / "none.spx", "--port=0"],
        "--float cannot apply": [*MS_SERVE, spx, "--float", "--port=0"],
        "output 0 is bfloat16": [*MS_SERVE, tmp_path / "half.spx", "--port=0"],
    }
    for message, command in cases.items():
        result = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
        assert result.returncode == 1
        assert re.fullmatch(f"ms-serve: error: .*{message}.*\n", result.stderr)
