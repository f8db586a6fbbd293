"""What a comparison with MindSpore cannot show: randomness, untidy files and errors' words."""

import gzip
import itertools
import random
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import sporec as ms
import sporec.dataset as ds
from sporec.common import seed
from sporec.dataset import transforms, vision


@pytest.fixture(autouse=True)
def unseeded(monkeypatch):
    monkeypatch.setattr(seed, "_source", type(seed._source)())


def numbers(count=30, **options):
    return ds.NumpySlicesDataset(np.arange(count), "a", **options)


def values(rows):
    return [int(row[-1]) for row in rows]


SHUFFLED = {
    "source": numbers,
    "buffer": lambda: numbers(shuffle=False).shuffle(8),
    "sampler": lambda: numbers(sampler=ds.SubsetRandomSampler(range(30))),
}


@pytest.mark.parametrize("set_seed", [ms.set_seed, ds.config.set_seed])
@pytest.mark.parametrize("make", SHUFFLED.values(), ids=SHUFFLED)
def test_a_seed_fixes_the_order_of_each_epoch(make, set_seed):
    def two_epochs(number):
        set_seed(number)
        iterator = make().create_tuple_iterator()
        return values(iterator), values(iterator)

    first, second = two_epochs(1)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(30))
    assert two_epochs(2) != (first, second) == two_epochs(1)


@pytest.mark.parametrize("make", SHUFFLED.values(), ids=SHUFFLED)
def test_without_a_seed_every_iterator_has_its_own_order(make):
    dataset = make()
    assert values(dataset) != values(dataset)


def test_the_later_seed_wins():
    ms.set_seed(1)
    ds.config.set_seed(2)
    drawn = random.random()
    assert ds.config.get_seed() == 2
    ms.set_seed(3)
    assert ds.config.get_seed() == 3
    assert drawn == random.Random(2).random()


def test_each_round_of_an_endless_repeat_is_shuffled_anew():
    ms.set_seed(0)
    both = values(numbers().repeat().take(60))
    assert both[:30] != both[30:]
    assert sorted(both[30:]) == list(range(30))


def test_shuffled_shards_cover_the_data_without_a_seed():
    shards = [values(numbers(num_shards=3, shard_id=n)) for n in range(3)]
    assert sorted(np.concatenate(shards)) == list(range(30))


@pytest.mark.parametrize("randomize", [False, True])
@pytest.mark.parametrize("make", SHUFFLED.values(), ids=SHUFFLED)
def test_the_parts_of_a_split_never_share_a_row(make, randomize):
    train, test = make().split([0.8, 0.2], randomize)
    iterator, held_out = train.create_tuple_iterator(), values(test)
    for _ in range(3):
        assert sorted(values(iterator) + held_out) == list(range(30))


def test_a_function_that_writes_to_its_row_leaves_the_source_alone():
    data = np.zeros((2, 3))
    rows = ds.GeneratorDataset(data, "a").map(lambda a: np.add(a, 1, out=a)).repeat(2)
    assert [float(row.sum()) for (row,) in rows] == [3.0] * 4


@pytest.mark.parametrize("randomize", [False, True])
def test_a_later_sampler_stays_within_its_part_of_a_split(randomize):
    train, test = numbers(10, shuffle=False).split([8, 2], randomize)
    whole, held_out = sorted(values(train)), sorted(values(test))
    test.use_sampler(ds.SequentialSampler())
    shards = []
    for number in range(2):
        train.use_sampler(ds.DistributedSampler(2, number))
        shards += values(train)
    assert (sorted(shards), sorted(values(test))) == (whole, held_out)


def test_a_padded_concatenation_is_sharded_with_no_row_twice():
    shards = []
    for number in range(2):
        joined = numbers(5) + ds.PaddedDataset([{"a": np.int64(-1)}])
        joined.use_sampler(ds.DistributedSampler(2, number, shuffle=False))
        shards.append(values(joined))
        assert len(joined) == len(shards[-1]) == 3
    assert sorted(shards[0] + shards[1]) == [-1, 0, 1, 2, 3, 4]


def test_a_sampler_that_runs_once_serves_every_epoch():
    rows = numbers(sampler=iter([3, 1]))
    assert (len(rows), values(rows), values(rows)) == (2, [3, 1], [3, 1])


def test_shuffle_beside_a_sampler_is_not_ignored_silently():
    with pytest.warns(UserWarning, match="'shuffle' has no effect") as given:
        assert values(numbers(sampler=[3, 1, 2], shuffle=True)) == [3, 1, 2]
    assert given[0].filename == __file__


def test_a_generator_object_may_refill_its_buffers():
    def refilling():
        array, items = np.zeros(1), [0]
        for number in range(3):
            array[0] = items[0] = number
            yield array, items, {"x": array}

    rows = ds.GeneratorDataset(refilling(), ["a", "b", "c"])
    assert len(rows) == 3
    found = [[a[0], b[0], c["x"][0]] for a, b, c in rows.create_tuple_iterator(output_numpy=True)]
    assert found == [[0, 0, 0], [1, 1, 1], [2, 2, 2]]


def test_the_size_of_a_zip_reads_no_further_than_its_shortest_side():
    def endless():
        yield from range(100)
        raise AssertionError("read too far")

    long, short = ds.GeneratorDataset(endless, "b"), ds.GeneratorDataset(lambda: range(2), "c")
    assert len(ds.zip((numbers(3), long.map(lambda _: 1 / 0)))) == 3
    assert len(ds.zip((long.batch(2), numbers(3)))) == 3
    assert len(ds.zip((long, short))) == len(ds.zip((numbers(3), short))) == 2


@pytest.mark.parametrize(("name", "mode"), [("a.pgm", "I"), ("a.tif", "I;16B"), ("a.tif", "I;16")])
def test_deep_greys_are_scaled_in_every_format(tmp_path, name, mode):
    image = Image.new(mode, (3, 1))
    for x, grey in enumerate([200, 30000, 65535]):
        image.putpixel((x, 0), grey)
    image.save(tmp_path / name)
    assert vision.Decode()(vision.read_file(tmp_path / name))[0, :, 0].tolist() == [0, 117, 255]


def test_a_csv_int_may_have_a_fraction_of_zeros(tmp_path):
    (path := tmp_path / "a.csv").write_text("a\n10.0\n-3.00\n1.05\n")
    rows = ds.CSVDataset(path, column_defaults=[0], shuffle=False)
    assert values(rows.take(2)) == [10, -3]
    with pytest.raises(RuntimeError, match=r"'1\.05', not of int32"):
        values(rows)


def test_sizes_beside_endless_datasets():
    assert len(ds.GeneratorDataset(itertools.count, "a").map(np.abs).take(3)) == 3
    zipped = ds.zip((numbers(2).repeat(), numbers(6).rename("a", "b")))
    assert len(zipped) == len(values(zipped)) == 6
    with pytest.raises(RuntimeError, match="rows of filter, which repeat for ever"):
        len(numbers().repeat().filter(np.any).batch(2))
    assert len(numbers().repeat().filter(np.any).batch(2).take(40)) == 40


def test_a_look_at_the_shapes_leaves_a_running_pass_alone():
    class Source:
        def __iter__(self):
            self.at = 0
            return self

        def __next__(self):
            self.at += 1
            if self.at > 20:
                raise StopIteration
            return self.at

    rows = ds.GeneratorDataset(Source(), "a")
    seen = [(int(a), rows.output_shapes(), len(rows)) for (a,) in rows]
    assert seen == [(n, [[]], 20) for n in range(1, 21)]


def test_older_spellings_and_idle_settings():
    ds.config.set_numa_enable(True)
    assert ds.config.get_numa_enable()
    ragged = ds.GeneratorDataset([([1], 7), ([2, 3], 8)], ["a", "b"], shuffle=False)
    batches = ragged.map(np.abs, "a", columns_order=["b", "a"]).batch(2, pad_info={"a": (None, -1)})
    assert [x.asnumpy().tolist() for x in next(iter(batches))] == [[7, 8], [[1, -1], [2, 3]]]


@pytest.mark.parametrize(
    "stage",
    [
        lambda rows: rows.zip(numbers()).map(vision.Decode()),
        lambda rows: rows.filter(vision.Decode(), "image"),
        lambda rows: rows.batch(1, per_batch_map=lambda x, _, __: vision.Decode()(x[0])),
    ],
)
def test_every_stage_names_a_corrupt_samples_file(tmp_path, stage):
    for name in "__MACOSX", "cat":
        (tmp_path / name).mkdir()
    (tmp_path / "cat" / "bad.JFIF").write_bytes(b"no image")
    rows = ds.ImageFolderDataset(tmp_path)
    assert rows.get_class_indexing() == {"cat": 0}
    with pytest.raises(RuntimeError, match=r"(?s)cannot decode.*cat/bad\.JFIF"):
        list(stage(rows))


def test_a_schema_names_and_checks_a_generators_columns():
    (schema := ds.Schema()).add_column("id", ms.int32)
    schema.add_column("word", "string")
    (row,) = ds.GeneratorDataset([(np.int32(1), "ab")], schema=schema).create_dict_iterator(1)
    assert (int(row["id"]), str(row["word"])) == (1, "ab")
    with pytest.raises(RuntimeError, match="column_types"):
        list(ds.GeneratorDataset([(1.5, "ab")], schema=schema))


def test_an_error_names_the_line_of_the_users_function():
    def broken(a):
        return {}["key"]

    line = broken.__code__.co_firstlineno + 1
    with pytest.raises(
        RuntimeError, match=rf"^map failed at .*dataset.py:{line}: KeyError"
    ) as info:
        list(numbers().map(broken).shuffle(4).batch(2))
    assert isinstance(info.value.__cause__, KeyError)


def test_random_transforms_vary_and_follow_the_seed():
    image = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    for transform in [
        vision.RandomCrop(8, 2),
        vision.RandomResizedCrop(8),
        vision.RandomHorizontalFlip(),
        vision.RandomVerticalFlip(),
        vision.RandomRotation(40),
        vision.RandomColorAdjust(0.4, 0.4, 0.4, 0.1),
        vision.CutOut(4),
        transforms.RandomApply([np.flipud]),
        transforms.RandomChoice([np.flipud, np.fliplr]),
        transforms.RandomOrder([np.flipud, np.rot90]),
    ]:
        runs = []
        for _ in range(2):
            ms.set_seed(5)
            runs.append([transform(image).tobytes() for _ in range(12)])
        assert runs[0] == runs[1]
        assert len(set(runs[0])) > 1, transform


@pytest.mark.parametrize(
    "transform", [vision.RandomCrop(5, 1), vision.RandomResizedCrop(5), vision.RandomVerticalFlip()]
)
def test_an_image_and_its_mask_stay_in_step(transform):
    masks = np.random.default_rng(0).integers(0, 256, (9, 8, 8), np.uint8)
    pairs = ds.NumpySlicesDataset((masks[..., None], masks), ["image", "mask"])
    for image, mask in pairs.map(transform, ["image", "mask"]):
        np.testing.assert_array_equal(image.asnumpy()[..., 0], mask.asnumpy())


def test_a_random_crop_reaches_every_corner():
    ms.set_seed(0)
    crop = vision.RandomCrop(2)
    assert {crop(np.arange(9).reshape(3, 3))[0, 0] for _ in range(60)} == {0, 1, 3, 4}


IMAGES = struct.pack(">4I", 2051, 2, 28, 28) + bytes(2 * 784)
LABELS = struct.pack(">2I", 2049, 2) + bytes([7, 3])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["-idx{}-ubyte", ".idx{}-ubyte", "-idx{}-ubyte.gz"])
def test_mnist_files_under_their_usual_names(tmp_path, ending, pack):
    (tmp_path / f"train-images{ending.format(3)}").write_bytes(pack(IMAGES))
    (tmp_path / f"train-labels{ending.format(1)}").write_bytes(pack(LABELS))
    assert values(ds.MnistDataset(tmp_path, shuffle=False)) == [7, 3]


@pytest.mark.parametrize(
    "images",
    [IMAGES[:-1], b"", b"<html>Not found</html>", gzip.compress(IMAGES, mtime=0)[:-9], LABELS],
)
def test_a_damaged_mnist_file_is_named(tmp_path, images):
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(images)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(LABELS)
    with pytest.raises(RuntimeError, match="t10k-images-idx3-ubyte"):
        ds.MnistDataset(tmp_path)


def test_cifar_names_what_it_cannot_read(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(b"the version for Python")
    with pytest.raises(RuntimeError, match="no binary files"):
        ds.Cifar10Dataset(tmp_path)
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(3072))
    with pytest.raises(RuntimeError, match=r"data_batch_1\.bin"):
        ds.Cifar10Dataset(tmp_path)


def test_an_untidy_image_folder(tmp_path):
    for name in ["猫/A.JPG", "dog/b.png", "dog/old/c.png", ".ipynb_checkpoints/d.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2)).save(tmp_path / name)
    for name in ["README", "dog/Thumbs.db", "dog/._b.png"]:
        (tmp_path / name).write_text("stray")
    images = ds.ImageFolderDataset(tmp_path, shuffle=False, decode=True)
    assert images.get_class_indexing() == {"dog": 0, "猫": 1}
    assert values(images) == [0, 1]
    (tmp_path / "dog/b.png").write_text("damaged")
    with pytest.raises(RuntimeError, match=r"b\.png: cannot decode"):
        values(images)


def test_text_from_windows(tmp_path):
    (path := tmp_path / "notes [1].txt").write_bytes("\ufeffé b\r\n\r\nc".encode())
    assert [str(line) for (line,) in ds.TextFileDataset(path, shuffle=False)] == ["é b", "c"]
    path.write_bytes("é".encode("cp1252"))
    with pytest.raises(RuntimeError, match=r"notes \[1\]\.txt is not UTF-8"):
        ds.TextFileDataset(path)


def test_shuffling_files_keeps_the_order_of_their_lines(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"{name}\n{name.upper()}")
    ms.set_seed(0)
    epochs = ds.TextFileDataset(tmp_path / "*", shuffle=ds.Shuffle.FILES).create_tuple_iterator()
    assert {"".join(str(line) for (line,) in epochs) for _ in range(20)} == {"aAbB", "bBaA"}


def test_a_sampler_orders_the_rows_whatever_its_length():
    class Backwards(ds.Sampler):
        def __iter__(self):
            return reversed(range(self.dataset_size))

        def __len__(self):
            return self.dataset_size  # which is 0 at first

    assert values(numbers(4, sampler=Backwards())) == [3, 2, 1, 0]


def test_shards_added_to_a_shuffled_source_need_no_seed_to_cover_it():
    shards = [numbers(), numbers()]
    for number, shard in enumerate(shards):
        shard.add_sampler(ds.DistributedSampler(2, number, shuffle=False))
    assert sorted(values(shards[0]) + values(shards[1])) == list(range(30))


def test_the_parts_of_a_shard_stay_apart_when_the_seed_changes():
    first, second = numbers(60, num_shards=2, shard_id=0).map(abs).split([20, 10])
    before = values(first)
    ds.config.set_seed(1)
    assert sorted(values(first)) == sorted(before)
    assert not set(before) & set(values(second))


@pytest.mark.parametrize(
    ("cells", "value", "expected"),
    [
        ([["é".encode()], [b"a", b"b"]], None, [["é".encode(), b""], [b"a", b"b"]]),
        ([[b"a"], [b"a", b"b"]], "é", [[b"a", "é".encode()], [b"a", b"b"]]),
        ([["a"], ["a", "b"]], "é".encode(), [["a", "é"], ["a", "b"]]),
        ([[], ["a"]], "<pad>", [["<pad>"], ["a"]]),
        ([[], [1]], None, [[0], [1]]),
    ],
)
def test_padding_keeps_the_kind_of_a_column(cells, value, expected):
    data = ds.NumpySlicesDataset(cells, "a", shuffle=False)
    padded = data.padded_batch(2, pad_info={"a": (None, value)})
    ((batch,),) = padded.create_tuple_iterator(output_numpy=True)
    assert (batch.tolist(), batch.dtype.kind) == (expected, np.array(expected).dtype.kind)


def test_a_per_batch_map_may_give_one_number_or_a_dict():
    def summarize(cells, _):
        return np.array(len(cells)), {"rows": cells, "sum": sum(cells)}

    data = numbers(3, shuffle=False).batch(3, per_batch_map=summarize, output_columns=["n", "d"])
    ((count, parts),) = data.create_tuple_iterator(output_numpy=True)
    assert (count.tolist(), parts["rows"].tolist(), parts["sum"].tolist()) == (3, [0, 1, 2], 3)


def test_transforms_take_bytes_short_strings_and_numpys_ints():
    is_equal = transforms.Mask(transforms.Relational.EQ, "é")
    assert is_equal(np.array(["é".encode(), b"e"])).tolist() == [True, False]
    assert transforms.Fill(123)(np.array(["a"])).tolist() == ["123"]
    assert transforms.Slice(np.int64(1), 0)(np.arange(4).reshape(2, 2)).tolist() == [[2]]


PLAIN = {  # with the largest difference from OpenCV
    "Resize((9, 30), vision.Inter.NEAREST)": 0,
    "Resize((9, 30))": 0,
    "Resize((9, 30), vision.Inter.BICUBIC)": 0,
    "Resize((9, 7), vision.Inter.AREA)": 1,
    "Rotate(20, expand=True, fill_value=9)": 0,
    "Rotate(20, vision.Inter.BILINEAR)": 2,
    "HorizontalFlip()": 0,
    "HWC2CHW()": 0,
    "Pad(2)": 0,
    "Normalize([1, 2, 3], [4, 5, 6])": 0,
    "AdjustBrightness(1.3)": 1,
    "RandomColorAdjust(contrast=(0.6, 0.6))": 1,
    "RandomColorAdjust(saturation=(1.4, 1.4))": 1,
}


def test_datasets_load_on_first_use_and_the_usual_transforms_need_no_extra(tmp_path):
    np.save(
        tmp_path / "image.npy",
        image := np.random.default_rng(0).integers(0, 256, (17, 19, 3), np.uint8),
    )
    program = f"""
import sys
sys.modules["PIL"] = sys.modules["cv2"] = None
import numpy as np, sporec as ms
assert "sporec.dataset" not in sys.modules
vision, image = ms.dataset.vision, np.load("image.npy")
np.savez("results", *[eval("vision." + text)(image) for text in {[*PLAIN]}])
vision.Decode()(b"")
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False, cwd=tmp_path
    )
    for text, plain in zip(PLAIN, np.load(tmp_path / "results.npz").values(), strict=True):
        expected = eval(f"vision.{text}")(image)
        assert (plain.dtype, plain.shape) == (expected.dtype, expected.shape)
        assert abs(plain.astype(float) - expected).max() <= PLAIN[text], text
    assert "this needs Pillow: pip install 'sporec[data]'" in result.stderr
