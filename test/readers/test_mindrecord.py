import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
import sporec.dataset as ds
from compatibility.cases.dataset import encoded, noise
from compatibility.cases.readers import SCHEMA, sample
from sporec.dataset import vision
from sporec.mindrecord import FileReader, FileWriter

FIXTURES = Path(__file__).with_name("fixtures")


def writer_of(path, schema=SCHEMA, shards=1, **options):
    writer = FileWriter(path, shards, **options)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema)
    return writer


def write(path, rows, *arguments, **options):
    writer = writer_of(path, *arguments, **options)
    writer.write_raw_data(list(rows))
    writer.commit()
    return path


def read(path):
    return list(FileReader(path).get_next())


def labels(source):
    return [int(row["label"]) for row in source.create_dict_iterator(1, output_numpy=True)]


def test_a_file_of_mindspore():
    expected = json.loads((FIXTURES / "rows.mindrecord.expected.json").read_text())
    assert FileReader(FIXTURES / "rows.mindrecord").schema() == expected["schema"]
    rows = [row | {"data": bytes(row["data"])} for row in expected["rows"]]
    np.testing.assert_equal(read(FIXTURES / "rows.mindrecord"), rows)


def test_a_file_of_the_first_release():
    np.testing.assert_equal(read(FIXTURES / "ours.mindrecord"), [sample(n) for n in range(5)])


def test_blobs_are_written_as_mindspore_writes_them(tmp_path):
    theirs = FileReader(FIXTURES / "rows.mindrecord")
    ours = write(tmp_path / "a", theirs.get_next(), theirs.schema())
    blobs = [path.read_bytes()[1 << 14 : 3 << 14] for path in (ours, FIXTURES / "rows.mindrecord")]
    assert blobs[0] == blobs[1]


def test_many_pages_and_appends(tmp_path):
    rows = [sample(n) | {"data": bytes(5 * n), "name": "é" * (n % 7 * 99)} for n in range(600)]
    path = write(tmp_path / "数据 #1?.mr", rows[:550])
    writer = FileWriter.open_for_append(path)
    writer.write_raw_data(rows[550:])
    assert FileReader(path).len() == 550
    writer.commit()
    np.testing.assert_equal(read(path), rows)
    assert sorted(file.name for file in tmp_path.iterdir()) == [path.name, f"{path.name}.db"]


def test_an_append_that_was_killed_between_the_index_and_the_header(tmp_path):
    path = write(tmp_path / "a", [sample(0)])
    header = path.read_bytes()[: 1 << 14]
    for number in (1, 2):
        with path.open("r+b") as file:
            file.write(header)
        assert labels(ds.MindDataset(path)) == [0]
        writer = FileWriter.open_for_append(path)
        writer.write_raw_data([sample(number)])
        writer.commit()
        assert [row["label"] for row in read(path)] == [0, number]


def test_integers_of_every_width(tmp_path):
    edges = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    rows = [{"ids": np.array(edges[:n], np.int64)} for n in (0, 1, 5, len(edges))]
    np.testing.assert_equal(read(write(tmp_path / "a", rows, {"ids": SCHEMA["ids"]})), rows)


def test_files_change_only_at_commit_and_with_overwrite(tmp_path):
    path = write(tmp_path / "a", [sample(0)])
    with pytest.raises(RuntimeError, match="a exists already"):
        write(path, [sample(1)])
    writer = writer_of(path, overwrite=True)
    writer.write_raw_data([sample(1)])
    del writer
    assert labels(ds.MindDataset(path)) == [0] and len(list(tmp_path.iterdir())) == 2
    assert labels(ds.MindDataset(write(path, [sample(2)], overwrite=True))) == [2]


def test_a_header_that_is_too_small_replaces_nothing(tmp_path):
    with pytest.raises(RuntimeError, match="needs set_header_size"):
        write(tmp_path / "a", [sample(0) | {"data": bytes(20000)}] * 150)
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": 2**31}, "'label', 2147483648 is outside the range of int32"),
        ({"label": 1.5}, "'label', 1.5 is not of int32"),
        ({"label": [1]}, "needs a 'shape'"),
        ({"name": b"a"}, "'name'"),
        ({"name": "\udc80"}, "surrogates"),
        ({"data": None}, "'data'"),
        ({"box": np.ones(3)}, "'box', cannot reshape"),
        ({"box": np.full(4, 1e300)}, "outside the range of float32"),
        ({"data": bytes(1 << 15)}, "set_page_size"),
    ],
)
def test_a_call_with_a_bad_row_writes_nothing(tmp_path, change, cause):
    writer = writer_of(tmp_path / "a")
    with pytest.raises(ValueError, match=f"row 1 does not suit .*a: .*{cause}"):
        writer.write_raw_data([sample(0), sample(1) | change])
    writer.write_raw_data([sample(2)])
    writer.commit()
    assert labels(ds.MindDataset(tmp_path / "a")) == [2]
    with pytest.raises(RuntimeError, match="open_for_append"):
        writer.write_raw_data([sample(3)])


def test_names_and_values_stay_text(tmp_path):
    with pytest.raises(ValueError, match="a column's name"):
        writer_of(tmp_path / "a", {'x" TEXT); DROP TABLE INDEXES; --': {"type": "string"}})
    names, value = ["select", "Select", "INC", "1st", "ROW_ID"], "'); DROP TABLE INDEXES; --\0."
    row = dict.fromkeys(names, value)
    assert read(write(tmp_path / "a", [row], {n: {"type": "string"} for n in names})) == [row]
    with closing(sqlite3.connect(tmp_path / "a.db")) as index:
        assert index.execute("SELECT Select_0, ROW_ID_0 FROM INDEXES").fetchall() == [(value,) * 2]
    with pytest.raises(ValueError, match="cannot index 'ids'"):
        writer_of(tmp_path / "b").add_index(["ids"])


def _cut(size):
    return lambda path: path.write_bytes(path.read_bytes()[:size])


def _overwritten(start):
    def damage(path):
        with path.open("r+b") as file:
            file.seek(start)
            file.write(b"\xc1" * 4)

    return damage


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *[("", _cut(size)) for size in (0, 5, 100, 16400, -1)],
        *[("", _overwritten(start)) for start in (0, 20, 16384, 16392, 16438, 49160)],
        *[(".db", damage) for damage in (Path.unlink, _cut(0), _cut(5000), _overwritten(0))],
        (".db", lambda path: shutil.copy(FIXTURES / "ours.mindrecord.db", path)),
    ],
)
def test_damage_is_a_short_error_that_names_the_file(tmp_path, name, damage):
    for suffix in ("", ".db"):
        shutil.copyfile(FIXTURES / f"rows.mindrecord{suffix}", tmp_path / f"renamed{suffix}")
    path = tmp_path / "renamed"
    assert len(read(path)) == 4
    damage(tmp_path / f"renamed{name}")
    with pytest.raises(RuntimeError, match=re.escape(str(path))) as caught:
        list(ds.MindDataset(path))
    assert len(str(caught.value)) < len(str(path)) + 200


def test_sets_of_files(tmp_path):
    write(tmp_path / "a", map(sample, range(4)), shards=2)
    other = write(tmp_path / "b", [sample(0)], {"label": SCHEMA["label"]})
    with pytest.raises(RuntimeError, match="b has another schema"):
        ds.MindDataset([tmp_path / "a0", other])
    (tmp_path / "a1").unlink()
    assert labels(ds.MindDataset([tmp_path / "a0"], shuffle=False)) == [0, 1]
    with pytest.raises(ValueError, match=r"no file .*a1"):
        ds.MindDataset(tmp_path / "a0")


def test_an_empty_shard_with_the_header_that_mindspore_gives_it(tmp_path):
    path = write(tmp_path / "a", [])
    header = path.read_bytes()[8:].rstrip(b"\0").replace(b'"page":[]', b'"page":null')
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    assert b'"page":null' in header and read(path) == []


def test_a_parallel_writers_files_stand_alone(tmp_path):
    writer = writer_of(tmp_path / "a", shards=2)
    for number in range(3):
        writer.write_raw_data([sample(number)], parallel_writer=True)
    writer.commit()
    assert [row["label"] for row in read(tmp_path / "a0")] == [0, 2]


@pytest.mark.parametrize("shuffle", [None, *ds.Shuffle])
def test_padded_shards_have_each_row_once(tmp_path, shuffle):
    write(tmp_path / "a", map(sample, range(7)), shards=2)
    padding = {"padded_sample": {"label": -1}, "num_padded": 2}
    shards = [
        labels(ds.MindDataset(tmp_path / "a0", ["label"], 2, shuffle, 3, n, **padding))
        for n in range(3)
    ]
    assert np.sort(shards, axis=None).tolist() == [-1, -1, *range(7)]


def test_shuffling_within_files(tmp_path):
    write(tmp_path / "a", map(sample, range(40)), shards=2)
    ms.set_seed(0)
    found = labels(ds.MindDataset(tmp_path / "a0", ["label"], shuffle=ds.Shuffle.INFILE))
    assert found[:20] != sorted(found[:20]) == list(range(20))


def test_so_many_rows_of_each_class(tmp_path):
    kinds = "bacabaaa"
    path = write(tmp_path / "a", [sample(n) | {"name": kind} for n, kind in enumerate(kinds)])
    ms.set_seed(0)
    found = labels(ds.MindDataset(path, ["label"], sampler=ds.PKSampler(3, class_column="name")))
    assert "".join(kinds[n] for n in found) == "aaabbbccc" and len(set(found)) == 6
    shuffled = ds.MindDataset(path, sampler=ds.PKSampler(1, shuffle=True))
    assert labels(shuffled) != sorted(labels(shuffled)) == list(range(8))
    with pytest.raises(ValueError, match="needs a source that has labels"):
        list(ds.NumpySlicesDataset([1], sampler=ds.PKSampler(1)))


def test_images_are_decoded_and_a_bad_one_names_its_row(tmp_path):
    rows = [{"data": encoded(noise(2, 3, 3))}, {"data": b"text"}]
    path = write(tmp_path / "a", rows, {"data": SCHEMA["data"]})
    images = iter(ds.MindDataset(path, shuffle=False).map(vision.Decode()))
    np.testing.assert_equal(next(images)[0].asnumpy(), noise(2, 3, 3))
    with pytest.raises(RuntimeError, match=r"a \(row 1\)"):
        next(images)


def test_saving_a_minddataset_keeps_its_rows(tmp_path):
    ds.MindDataset(FIXTURES / "ours.mindrecord").save(tmp_path / "a", 2)
    found = sorted(read(tmp_path / "a0"), key=lambda row: row["label"])
    np.testing.assert_equal(found, [sample(n) for n in range(5)])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (ds.GeneratorDataset([np.ones((2, 6)), np.ones((2, 3))], "a"), "rows of both"),
        (ds.GeneratorDataset([np.uint64(2**63)], "a"), "outside the range"),
        (ds.GeneratorDataset([1], "a").skip(1), "no rows"),
        (ds.GeneratorDataset([1], "a").repeat().batch(2), "for ever"),
    ],
)
def test_what_cannot_be_saved_leaves_no_file(tmp_path, source, cause):
    with pytest.raises((RuntimeError, ValueError), match=cause):
        source.save(tmp_path / "a")
    assert not (tmp_path / "a").exists()
