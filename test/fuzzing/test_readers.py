"""A slice of `check_readers.py`, and a file for each kind of fault that it has found."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

import sporec as ms
import sporec_runtime
from fuzzing import cases, damage, formats, planted, readers, seeds
from fuzzing.mutations import field
from fuzzing.readers import Refusal
from runtime import plans
from sporec._parallel import strategy_files
from sporec._records import checksum, framed
from sporec_runtime.ascend import ranks, serial

pytestmark = pytest.mark.cpu_only


def test_mutated_files_are_read_or_refused():
    numbers = dict.fromkeys(formats.FORMATS, range(30))
    found = list(cases.outcomes(formats.table, numbers, 1, cases.Caps(seconds=30)))
    assert len(found) == 30 * len(numbers)
    assert [x for x in found if x.verdict not in (cases.ACCEPTED, cases.REFUSED)] == []
    assert {x.format for x in found if x.verdict == cases.REFUSED} == numbers.keys()
    # Or else a seed would be bad from the start, and its mutations would show nothing.
    unchecked = {name for name, format in formats.FORMATS.items() if not format.may_give}
    assert {x.format for x in found if x.verdict == cases.ACCEPTED} >= unchecked - {"mlir"}


def test_the_harness_finds_each_kind_of_failure():
    numbers = dict.fromkeys(planted.READERS, range(1)) | {"it crashed": range(2)}
    found = list(cases.outcomes(planted.table, numbers, 1, cases.Caps(seconds=0.3)))
    assert len(found) == len(numbers) + 1
    assert [x for x in found if not x.verdict.startswith(x.format)] == []


def refusal(read, files, folder, error=ValueError):
    with pytest.raises(error, match=re.escape(str(folder))) as caught:
        read(cases.write(files, folder))
    assert len(str(caught.value)) < 1500
    return str(caught.value)


def nested(depth, inner=0):
    for _ in range(depth):
        inner = [inner]
    return inner


def model_with(**change):
    return {"x.spx": plans.with_metadata(seeds.cpu_models()[0]["model.spx"], change)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tasks": [{"kind": "launch", "buffers": []}]}, "tasks lacks 'kernel'"),
        ({"updated": [0.5]}, "updated must be an integer"),
        ({"results": [[[4]]]}, "results must list shape, dtype"),
        ({"results": [[[1] * 65, "int8"]]}, "impossible shape"),
        ({"parameters": [9]}, "the weights do not fit the parameters"),
        ({"outputs": nested(300)}, "nests more than 300 deep"),
        ({"features": ["x" * 9000]}, "features that this machine lacks"),
    ],
)
def test_a_plan_of_the_wrong_form(tmp_path, change, cause):
    assert cause in refusal(sporec_runtime.load, model_with(**change), tmp_path)
    refusal(readers.through_c, model_with(**change), tmp_path, Refusal)


def test_what_can_be_saved_can_be_loaded(tmp_path):
    tasks = ()
    for _ in range(128):
        tasks = (sporec_runtime.plan.Loop(plans.arena(0), tasks),)
    plan = plans.plan(arena_bytes=64, results=(plans.floats(),), tasks=tasks)
    sporec_runtime.save(path := tmp_path / "x.spx", plan, {}, nested(299))
    with pytest.raises(ValueError, match="nests more than 300 deep"):
        sporec_runtime.save(path, plan, {}, nested(300))
    assert sporec_runtime.load(path).results == plan.results
    readers.through_c(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x.op.__setitem__(0, b"[]"), "an op must be an object"),
        (lambda x: x.op.__setitem__(0, b"[" * 9000), "nests more than 300 deep"),
        (lambda x: x.op.__setitem__(0, b'{"inputs": [99]}'), "names an unknown tensor"),
        (lambda x: setattr(x, "event_num", 2**32 - 1), "event 0 has 0 Send tasks"),
    ],
)
def test_a_task_list_of_the_wrong_form(tmp_path, change, cause):
    def changed(blob):
        change(message := serial.message_class().FromString(blob))
        return message.SerializeToString()

    good = (plans.FIXTURES / "version4.spx").read_bytes()
    files = {"x.spx": damage.with_blob(good, lambda x: x["task_list"], changed)}
    assert cause in refusal(sporec_runtime.load, files, tmp_path)


def test_a_checkpoint_that_has_lost_just_its_checksum(tmp_path):
    whole = seeds.checkpoints_with_checksums()[0]["x.ckpt"]
    files = {"x.ckpt": whole[: whole.index(b"crc_num")]}
    assert "lost its checksum" in refusal(ms.load_checkpoint, files, tmp_path)


def test_a_checkpoint_of_too_many_dimensions(tmp_path):
    tensor = field(0x08, 1) * 33 + field(0x12, b"Int8") + field(0x1A, b"\0")
    files = {"x.ckpt": field(0x0A, field(0x0A, b"w") + field(0x12, tensor))}
    assert "'w' has 33 dimensions" in refusal(ms.load_checkpoint, files, tmp_path)


@pytest.mark.parametrize(
    ("name", "read", "size", "cause"),
    [
        ("x.mindir", ms.load, 2 << 30, "2 GiB or more"),
        ("x.ckpt", strategy_files.read, (256 << 20) + 1, "larger than 256 MiB"),
        ("x.json", ranks.read, (16 << 20) + 1, "larger than 16 MiB"),
        ("x.tfrecord", readers.tfrecords, (2 << 30) + 16, "2 GiB or more"),
    ],
)
def test_a_file_past_its_limit_is_not_read(tmp_path, name, read, size, cause):
    length = (2 << 30).to_bytes(8, "little")
    (path := tmp_path / name).write_bytes(length + checksum(length))
    os.truncate(path, size)  # with a hole, which takes no room
    with pytest.raises((ValueError, RuntimeError), match=f"{name}.*{cause}"):
        read(path)


def test_a_long_name_in_a_mindir_is_cut(tmp_path):
    graph = field(0x32, field(0x0A, b"y" * 9000))
    files = {"x.mindir": field(0x0A, b"1") + field(0x3A, graph)}
    assert "nothing defines 'yyy" in refusal(ms.load, files, tmp_path)


def test_a_record_that_lacks_a_column(tmp_path):
    files = {"x.tfrecord": seeds.tfrecords()[0]["rows.tfrecord"] + framed(b"")}
    assert "(record 4): 'data' is missing" in refusal(
        readers.tfrecords, files, tmp_path, RuntimeError
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"index_fields": [1]}, "index_fields must be an object"),
        ({"page": [{"start_row_id": 0, "end_row_id": 4}]}, "page lacks 'page_id'"),
        ({"statistics": nested(300)}, "nests more than 300 deep"),
        ({"shard_addresses": ["rows.mindrecord"] * 2}, "distinct files"),
        ({"header_size": 2**63 - 9}, "impossible offsets"),
    ],
)
def test_a_mindrecords_header_of_the_wrong_form(tmp_path, change, cause):
    files = seeds.mindrecords()[0]
    files["rows.mindrecord"] = damage.with_part(
        files["rows.mindrecord"], 0, lambda x: json.dumps(json.loads(x) | change).encode()
    )
    assert cause in refusal(readers.mindrecords, files, tmp_path, RuntimeError)


def test_a_mindrecords_scalar_of_another_type(tmp_path):
    files = seeds.mindrecords()[0]
    files["rows.mindrecord"] = re.sub(
        rb"(?s)label[\0-\x7f\xe0-\xff](?=\xa4)", b"label\xc0", files["rows.mindrecord"]
    )
    assert "None for 'label'" in refusal(readers.mindrecords, files, tmp_path, RuntimeError)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("ALTER TABLE INDEXES RENAME TO T; CREATE VIEW INDEXES AS SELECT * FROM T", "has a view"),
        ("UPDATE INDEXES SET PAGE_OFFSET_RAW = 1e30 WHERE ROW_ID = 0", "3 of the 4 rows"),
    ],
)
def test_a_mindrecords_index_of_the_wrong_form(tmp_path, script, cause):
    path = cases.write(seeds.mindrecords()[0], tmp_path)
    with closing(sqlite3.connect(f"{path}.db")) as database:
        database.executescript(script)
    with pytest.raises(RuntimeError, match=f"rows.mindrecord.db is damaged: .*{cause}"):
        readers.mindrecords(path)


def branches(depth):
    start = b"func.func @main(%x: tensor<f32>, %c: tensor<i1>) -> tensor<f32> {\n"
    start += b"%b = tensor.extract %c[] : tensor<i1>\n"
    opened = (
        b"%r = scf.if %b -> tensor<f32> {\n" * depth
        + b'%r = "ms.exp"(%x) : (tensor<f32>) -> tensor<f32>'
    )
    closed = b"\nscf.yield %r : tensor<f32> } else { scf.yield %x : tensor<f32> }" * depth
    return start + opened + closed + b"\nreturn %r : tensor<f32> }"


TEXTS = {
    "brackets nest more than 1000 deep": b"module attributes {a.b = " + b"[" * 100_000,
    "a string is not UTF-8": b'"ms.\\ed"() : () -> ()',
    "neither MLIR text nor": b"func.func @f(%x: \xff)",
    "an array must be of": b"module attributes {ms.target = {features = array<i7: 0>}} {}",
    "nests branches and loops more than 128 deep": branches(129),
}


@pytest.mark.parametrize("cause", TEXTS)
def test_text_that_mlir_cannot_take(tmp_path, cause):
    files = {"x.mlir": TEXTS[cause], "arguments": b"--ms-simplify"}
    assert cause in refusal(readers.command, files, tmp_path, Refusal)
    assert cause in refusal(ms.load, files, tmp_path)


def test_text_that_only_looks_bad_is_taken(tmp_path):
    text = b'// \xe9 %b\nmodule attributes {a.b = "\\C3\\A9\\\\FF%b"} {\n' % (
        b"(" * 2000,
        b"[" * 2000,
    )
    text += b'llvm.mlir.global constant @data("\\FF") : !llvm.array<1 x i8> }'
    assert b'"\\FF"' in readers.ms_opt([str(cases.write({"x.mlir": text}, tmp_path))])


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        (b"--pass-pipeline=" + b"a(" * 2000 + b"cse" + b")" * 2000, "nests more than 32 deep"),
        (b"--cse=\xff", "is not UTF-8"),
        (b"--ms-fuse=" + b"x" * 9000, "has no option 'xxx"),
        (b"--ms-partition=devices=2 memory=%d" % 2**63, "cannot read memory=9"),
    ],
    ids=["deep", "bytes", "long", "large"],
)
def test_bad_options(tmp_path, argument, cause):
    files = {"x.mlir": b"", "arguments": argument}
    assert cause in refusal(readers.command, files, tmp_path, Refusal)


def test_a_task_whose_kernel_is_not_lowered(tmp_path):
    path = cases.write({"x.mlir": branches(0)}, tmp_path)
    text = readers.ms_opt([str(path), "--ms-to-ascend"]).replace(b"ms.blocks", b"ms.other")
    files = {"x.mlir": text, "arguments": b"--emit-assembly"}
    assert "with the integer ms.blocks" in refusal(readers.command, files, tmp_path, Refusal)


def test_a_kernel_that_launches_one(tmp_path):
    text = b"""module attributes {ms.stage = "fused"} {
      func.func private @kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
        %y = call @kernel(%x) : (tensor<4xf32>) -> tensor<4xf32>
        return %y : tensor<4xf32>
      }
    }"""
    files = {"x.mlir": text, "arguments": b"--ms-to-cpu"}
    assert "cannot stand in a kernel" in refusal(readers.command, files, tmp_path, Refusal)
