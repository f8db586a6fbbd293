"""What the comparisons with MindSpore leave out of the image transforms."""

import io
import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

import sporec.dataset as ds
from sporec.common import seed
from sporec.dataset import vision
from sporec.dataset.transforms.vision import py_transforms
from sporec.dataset.vision import Inter


def noise(*shape):
    return np.random.default_rng(0).integers(1, 256, shape, np.uint8)


def saved(kind="JPEG", mode="RGB", shape=(70, 41), **options):
    Image.fromarray(noise(*shape, 3)).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def column(data):
    return [row[0] for row in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(seed, "_source", type(seed._source)())  # so that no later test is seeded
    ds.config.set_seed(3)


FILES = {
    "full colour": {"subsampling": 0},
    "halved colour": {"subsampling": 2},
    "grey": {"mode": "L"},
    "CMYK": {"mode": "CMYK"},
    "tiny": {"shape": (3, 2)},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
    "two pictures": {"kind": "MPO", "save_all": True, "append_images": [Image.new("RGB", (9, 9))]},
    "PNG": {"kind": "PNG"},
    "TGA": {"kind": "TGA"},
}


@pytest.mark.parametrize("name", FILES)
def test_decoding_a_crop_gives_the_pixels_of_the_whole_image_in_silence(name, capfd):
    data, crop = saved(**FILES[name]), vision.RandomCropDecodeResize(40, (0.01, 1))
    alone = [crop(data) for _ in range(40)]
    ds.config.set_seed(3)
    np.testing.assert_array_equal(alone, [crop(data, data)[0] for _ in range(40)])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["halved colour", "progressive", "restarts", "PNG", "TGA"])
@pytest.mark.parametrize("decode", [vision.Decode(), vision.RandomCropDecodeResize(4, (0.1, 0.1))])
def test_a_file_that_is_cut_short_is_an_error(name, decode):
    data = saved(**FILES[name])
    for length in (0, 3, 30, 170, len(data) // 2, len(data) - 40):
        with pytest.raises(RuntimeError, match="cannot decode"):
            decode(data[:length])


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "int64", "float16", ">u2"])
@pytest.mark.parametrize("channels", [1, 5, 600])
def test_any_array_can_be_moved(dtype, channels):
    image = (noise(4, 4, channels) // 2).astype(dtype)
    doubled = vision.Resize(8, Inter.NEAREST)(image)
    assert doubled.dtype == image.dtype
    np.testing.assert_array_equal(doubled, image.repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(vision.Resize(4, Inter.AREA)(doubled), image)
    np.testing.assert_array_equal(vision.Rotate(90, Inter.BICUBIC)(image), np.rot90(image))
    np.testing.assert_array_equal(vision.HorizontalFlip()(image), image[:, ::-1])


def test_colours_of_floats_change_as_those_of_bytes_do():
    image = noise(5, 6, 3) // 3 + 80
    for change in (vision.AdjustHue(0.3), vision.AdjustContrast(0.5), vision.AdjustSaturation(0.5)):
        np.testing.assert_allclose(change(image / 255) * 255, change(image), atol=4)


def test_forked_workers_can_use_opencv_after_their_parent_has():
    images, resize = noise(4, 300, 300, 3), vision.Resize(700, Inter.BICUBIC)
    expected = [resize(image) for image in images]
    data = ds.NumpySlicesDataset(images, shuffle=False)
    data = data.map(lambda x: resize(x), num_parallel_workers=2, python_multiprocessing=True)  # noqa: PLW0108
    np.testing.assert_array_equal(column(data), expected)
    assert cv2.getNumThreads() == 1


@pytest.mark.parametrize(
    "mix",
    [
        vision.MixUpBatch(),
        vision.MixUp(6, 1.0),
        vision.CutMixBatch(vision.ImageBatchFormat.NHWC),
        vision.CutMixBatch(vision.ImageBatchFormat.NCHW, prob=0.7),
    ],
)
def test_mixed_labels_say_how_much_of_each_image_there_is(mix):
    values = np.arange(6, dtype=np.float32) ** 2
    images, labels = mix(np.ones((6, 5, 7, 9), np.float32) * values[:, None, None, None], np.eye(6))
    np.testing.assert_allclose(images.mean((1, 2, 3)), labels @ values, 1e-5)
    np.testing.assert_allclose(labels.sum(1), 1, 1e-6)
    assert not np.array_equal(labels, np.eye(6))


@pytest.mark.parametrize(
    "transform",
    [
        vision.RandomCropWithBBox((9, 20), (1, 2, 3, 0), pad_if_needed=True),
        vision.RandomCropWithBBox(4),
        vision.RandomResizedCropWithBBox(60, interpolation=Inter.NEAREST),
    ],
)
def test_a_box_stays_on_its_object(transform):
    image = np.zeros((12, 14), np.uint8)
    image[3:8, 6:10] = 1
    for _ in range(30):
        result, boxes = transform(image, [[6, 3, 4, 5, 42]])
        drawn = np.zeros_like(result)
        for x, y, width, height, label in boxes:
            top, bottom, left, right = np.ceil(np.array([y, y + height, x, x + width]) - 1e-3)
            drawn[int(top) : int(bottom), int(left) : int(right)] = 1
            assert label == 42
        np.testing.assert_array_equal(result, drawn)


def test_the_searched_translations_go_both_ways_by_their_magnitude():
    image, augment = noise(20, 30, 3), vision.RandAugment(1, 15)
    found = {augment(image).tobytes() for _ in range(300)}
    padded = np.pad(image, [(4, 4), (6, 6), (0, 0)])  # half of 150 / 331 of each side
    for top, left in ((0, 6), (8, 6), (4, 0), (4, 12)):
        assert padded[top : top + 20, left : left + 30].tobytes() in found


# Over 2500 tries, the share of the images that MindSpore's left as they were.
@pytest.mark.parametrize(
    ("policy", "share"), [("imagenet", 0.18), ("cifar10", 0.26), ("svhn", 0.1)]
)
def test_auto_augment_changes_an_image_as_often_as_mindspores(policy, share):
    image, augment = noise(20, 30, 3) // 3 + 40, vision.AutoAugment(policy)
    same = [np.array_equal(augment(image), image) for _ in range(600)]
    assert np.mean(same) == pytest.approx(share, abs=0.05)


def test_lighting_adds_one_colour_mostly_along_grey():
    lighting, grey = vision.RandomLighting(0.1), np.zeros((2, 2, 3), np.float32)
    lights = np.array([lighting(grey) for _ in range(400)])
    assert not np.ptp(lights, axis=(1, 2)).any()
    np.testing.assert_allclose(lights.std((0, 1, 2)), 0.1 * 55.46 / 3**0.5, 0.1)


def test_a_random_perspective_keeps_the_middle_and_moves_the_corners_in():
    warp = vision.RandomPerspective(0.5, 1.0, Inter.NEAREST)
    results = np.array([warp(Image.new("L", (40, 20), 1)) for _ in range(30)])
    assert results[:, 6:14, 11:29].all()
    for y, x in itertools.product((0, -1), repeat=2):
        assert results[:, y, x].mean() < 0.3


def test_a_classic_python_pipeline():
    steps = [py_transforms.Decode(), py_transforms.CenterCrop(8), py_transforms.ToTensor()]
    steps += [py_transforms.Normalize([-1, -2, -3], [1, 1, 1]), py_transforms.Cutout(2)]
    data = ds.GeneratorDataset([np.frombuffer(saved("PNG"), np.uint8)], "image")
    (image,) = column(data.map(py_transforms.ComposeOp(steps)()))
    expected = noise(70, 41, 3)[31:39, 16:24] / 255 + [1, 2, 3]
    is_kept = image.any(0)
    assert 1 <= (~is_kept).sum() <= 4
    np.testing.assert_allclose(image.transpose(1, 2, 0)[is_kept], expected[is_kept], 1e-6)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "HSV", "1", "LA", "F"])
def test_pillows_image_keeps_its_mode_and_palette(mode):
    image = Image.fromarray(noise(5, 6, 3)).convert(mode)
    steps = [vision.Pad(2), vision.RandomHorizontalFlip(1), vision.CenterCrop((5, 6))]
    (result,) = ds.transforms.Compose(steps)(image)
    expected = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert (result.mode, result.getpalette()) == (mode, image.getpalette())
    assert np.array_equal(result, expected)


def test_a_resized_crop_of_a_mask_with_a_palette_invents_no_class():
    mask = Image.fromarray(noise(8, 8) % 2 * 20).convert("P")
    assert set(np.unique(vision.RandomResizedCrop(19, (1, 1))(mask))) == {0, 20}
