"""Names what a photograph shows, with a pretrained ResNet-50.

    pip install ".[examples]"
    ms-run examples/resnet50_classify.py [--int8] [IMAGE]

The first run downloads 100 MB of weights from the Hugging Face hub.
"""

import argparse
import json
from pathlib import Path

import mindspore as ms
import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from mindspore import nn, ops
from mindspore.compression.quant import calibrate
from PIL import Image, ImageOps
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet50.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # its configuration lists ImageNet's classes
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# scikit-image's photographs that set the ranges for int8. Its cat and its coffee are left to test.
SAMPLES = ("astronaut.png", "motorcycle_left.png", "rocket.jpg", "camera.png", "coins.png")


class ConvNorm(nn.Cell):
    """A convolution and its BatchNorm, named as in the checkpoint, with their weights."""

    def __init__(self, weights, conv, norm, stride=1):
        super().__init__()
        filters = weights[f"{conv}.weight"]
        outputs, inputs, size, _ = filters.shape
        self.conv = nn.Conv2d(inputs, outputs, size, stride, pad_mode="pad", padding=size // 2)
        self.conv.weight.set_data(ms.Tensor(filters))
        self.norm = nn.BatchNorm2d(outputs)
        self.norm.gamma.set_data(ms.Tensor(weights[f"{norm}.weight"]))
        self.norm.beta.set_data(ms.Tensor(weights[f"{norm}.bias"]))
        self.norm.moving_mean.set_data(ms.Tensor(weights[f"{norm}.running_mean"]))
        self.norm.moving_variance.set_data(ms.Tensor(weights[f"{norm}.running_var"]))

    def construct(self, x):
        return self.norm(self.conv(x))


class Bottleneck(nn.Cell):
    def __init__(self, weights, name, stride):
        super().__init__()
        self.narrow = ConvNorm(weights, f"{name}.conv1", f"{name}.bn1")
        self.spatial = ConvNorm(weights, f"{name}.conv2", f"{name}.bn2", stride)
        self.widen = ConvNorm(weights, f"{name}.conv3", f"{name}.bn3")
        self.project = None
        if f"{name}.downsample.0.weight" in weights:
            self.project = ConvNorm(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def construct(self, x):
        skip = x if self.project is None else self.project(x)
        x = ops.relu(self.spatial(ops.relu(self.narrow(x))))
        return ops.relu(self.widen(x) + skip)


class ResNet50(nn.Cell):
    def __init__(self, weights):
        super().__init__()
        self.stem = ConvNorm(weights, "conv1", "bn1", stride=2)
        # PyTorch pads by one on every side, where "same" would pad only after.
        self.pool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.blocks = nn.SequentialCell(
            [
                Bottleneck(weights, f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1)
                for stage, count in enumerate((3, 4, 6, 3), start=1)
                for block in range(count)
            ]
        )
        self.head = nn.Dense(2048, 1000)
        self.head.weight.set_data(ms.Tensor(weights["fc.weight"]))
        self.head.bias.set_data(ms.Tensor(weights["fc.bias"]))

    def construct(self, x):
        x = self.pool(ops.relu(self.stem(x)))
        return self.head(ops.mean(self.blocks(x), (2, 3)))


def weights_path():
    return hf_hub_download(WEIGHTS, "model.safetensors")


def photograph(path=None):
    """A batch of one image, as the network was trained to see it. The default is a cat."""
    image = Image.open(path) if path else Image.fromarray(skimage.data.chelsea())
    square = ImageOps.fit(image.convert("RGB"), (235, 235), Image.Resampling.BICUBIC)
    pixels = np.asarray(square)[5:229, 5:229] / 255
    return np.ascontiguousarray(((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None], np.float32)


def logits_of(weights, images):
    ms.set_context(mode=ms.GRAPH_MODE)
    network = ResNet50(weights)
    network.set_train(False)
    return network(ms.Tensor(images)).asnumpy()


def logits_in_int8(weights, images):
    samples = [photograph(Path(skimage.data.data_dir) / name) for name in SAMPLES]
    network = calibrate(ResNet50(weights), samples)
    return ms.compile(network, images, integer=True)(images).asnumpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", help="an image file (default: scikit-image's cat)")
    parser.add_argument("--int8", action="store_true", help="calibrate, and compute in integers")
    options = parser.parse_args()
    try:
        images = photograph(options.image)
    except OSError as error:
        parser.error(str(error))
    compute = logits_in_int8 if options.int8 else logits_of
    (logits,) = compute(load_file(weights_path()), images)
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_text())["id2label"]
    odds = np.exp(logits - logits.max())
    for label in np.argsort(-logits)[:3]:
        print(f"{odds[label] / odds.sum():6.1%}  {names[str(label)]}")


if __name__ == "__main__":
    main()
