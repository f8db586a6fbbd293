"""Rank tables, as people write them and as they get them wrong."""

import copy
import json
import subprocess
import sys

import pytest

from sporec_runtime.ascend import ranks


def server(name, *numbers):
    devices = [
        {"device_id": str(n % 2), "device_ip": f"192.0.2.{n}", "rank_id": str(n)} for n in numbers
    ]
    return {"server_id": name, "host_nic_ip": "reserve", "device": devices}


TABLE = {"version": "1.0", "server_count": "2", "status": "completed"}
TABLE["server_list"] = [server("b", 3, 2), server("a", 0, 1)]


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "rank table é.json").write_text(json.dumps(TABLE))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_is_read_however_it_was_saved(path, encoding):
    text = json.dumps(TABLE, indent=2).replace('"2"', "2").replace("\n", "\r\n")
    path.write_bytes(f"{text}\r\n\r\n".encode(encoding))
    assert ranks.read(path)[1:] == (("a", "a", "b", "b"), (0, 1, 0, 1))


DEVICE = "server_list", 0, "device", 1


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["version"], "0.1", "version is '0.1', not '1.0'"),
        (["status"], "initializing", "status is 'initializing', not 'completed'"),
        (["server_count"], "3", "server_count is 3, but server_list has 2"),
        (["server_list"], {}, "server_list in the table must be a list"),
        (["server_list"], None, "the table lacks 'server_list'"),
        (["server_list", 1], [], r"server_list\[1\] must be an object"),
        ([*DEVICE, "rank_id"], "3", "rank 3 is listed twice"),
        ([*DEVICE, "rank_id"], "7", "no device has rank 2"),
        ([*DEVICE, "rank_id"], "-1", r"device\[1\].rank_id must be a whole number, not '-1'"),
        ([*DEVICE, "device_id"], "1", "device 1 of the server 'b' is listed twice"),
        ([*DEVICE, "device_ip"], None, r"server_list\[0\].device\[1\] lacks 'device_ip'"),
    ],
)
def test_a_malformed_table_names_its_file_and_the_cause(path, keys, value, cause):
    holder = table = copy.deepcopy(TABLE)
    for key in keys[:-1]:
        holder = holder[key]
    holder.pop(keys[-1]) if value is None else holder.__setitem__(keys[-1], value)
    path.write_text(json.dumps(table))
    with pytest.raises(ValueError, match=f"rank table é.json is malformed: .*{cause}"):
        ranks.read(path)


@pytest.mark.parametrize("text", ["", '{"version": "1.0",}', "[" * 100_000], ids=len)
def test_what_is_no_json_or_no_file(path, text):
    path.write_text(text)
    with pytest.raises(ValueError, match="is not JSON"):
        ranks.read(path)
    with pytest.raises(ValueError, match=r"missing\.json cannot be read: No such file"):
        ranks.read(path.with_name("missing.json"))


@pytest.mark.parametrize(
    ("variables", "launch", "cause"),
    [
        ({"RANK_ID": "4"}, (0, 1), "RANK_ID is 4, but .* has 4 ranks"),
        ({"RANK_ID": "x"}, (0, 1), "RANK_ID must be a whole number"),
        ({"RANK_ID": "1"}, (2, 4), "RANK_ID is 1, but mpiexec made this process rank 2"),
        ({"RANK_ID": "3", "DEVICE_ID": "0"}, (0, 1), "DEVICE_ID is 0, but .* rank 3 the device 1"),
        ({}, (0, 2), "has 4 ranks, but 2 were launched"),
    ],
)
def test_the_environment_must_agree_with_the_table(path, monkeypatch, variables, launch, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=cause):
        ranks.read(path).own_rank(*launch)


def test_one_process_compiles_any_rank_of_the_table_but_cannot_run_it(path, monkeypatch):
    script = """if True:
        import sporec as ms
        from sporec import communication as c, ops
        ms.set_context(device_target="Ascend")
        c.init()
        print(c.get_rank(), c.get_group_size(), c.get_local_rank(), c.get_local_rank_size())
        exe = ms.compile(ops.AllReduce(), x := ms.Tensor([1.0]))
        print("HcomAllReduce" in exe.assembly())
        exe(x)
    """
    monkeypatch.setenv("RANK_TABLE_FILE", str(path))
    monkeypatch.setenv("RANK_ID", "3")
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.stdout == "3 4 1 2\nTrue\n" and "use mpiexec -n 4" in done.stderr, done.stderr
