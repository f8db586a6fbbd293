"""Shapes shared by every implementation, and the FLOPs they imply. Standard library only."""

import itertools

THREADS = 2
LR = 1e-4  # small, so that repeating a batch does not drive the gradients to zero
MOMENTUM, WEIGHT_DECAY = 0.9, 0.01

# (width, blocks, stride); ResNet-50 v1.5, which strides in the 3x3 convolution.
RESNET_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]
# (expansion, output channels, blocks, stride)
MOBILENET_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
# (layers, hidden, heads, ffn); post-norm, erf GELU, no embeddings, mask or dropout.
BERT_BASE, BERT_SMALL = (12, 768, 12, 3072), (4, 256, 4, 1024)
LSTM_INPUT, LSTM_HIDDEN, LSTM_LAYERS = 128, 256, 2
VOCAB, EMBED, FIELDS, ID_BATCH = 1_000_000, 32, 26, 4096
MLP = [FIELDS * EMBED, 256, 128, 1]

INPUT = {
    "lenet_train": (32, 1, 32, 32),
    "resnet50_infer": (1, 3, 224, 224),
    "resnet50_train": (8, 3, 224, 224),
    "mobilenetv2_infer": (1, 3, 224, 224),
    "bert_infer": (1, 128, 768),
    "bert_train": (8, 128, 256),
    "lstm_train": (64, 32, LSTM_INPUT),  # time first
    "widedeep_train": (ID_BATCH, FIELDS),
    "sparse_adam": (ID_BATCH * FIELDS, EMBED),  # one gradient row per id
}
ROWS = list(INPUT)


def resnet_blocks():
    """Yields (input channels, width, stride); a block outputs 4 * width channels."""
    cin = 64
    for width, count, stride in RESNET_STAGES:
        for i in range(count):
            yield cin, width, stride if i == 0 else 1
            cin = 4 * width


def mobilenet_blocks():
    """Yields (input channels, expanded channels, output channels, stride)."""
    cin = 32
    for expansion, cout, count, stride in MOBILENET_STAGES:
        for i in range(count):
            yield cin, cin * expansion, cout, stride if i == 0 else 1
            cin = cout


def _macs(row):
    """Forward multiply-adds of a step: (all layers, layers fed directly by the input)."""
    model, shape = row.split("_")[0], INPUT[row]
    count = shape[0]
    if model == "lenet":
        first = 28 * 28 * 25 * 6
        total = first + 10 * 10 * 25 * 6 * 16 + 400 * 120 + 120 * 84 + 84 * 10
    elif model == "resnet50":
        first = 112 * 112 * 49 * 3 * 64
        total, size = first + 2048 * 1000, 56
        for cin, width, stride in resnet_blocks():
            total += size * size * cin * width
            size //= stride
            total += size * size * width * (13 * width + (4 * cin if cin != 4 * width else 0))
    elif model == "mobilenetv2":
        first = 112 * 112 * 9 * 3 * 32
        total, size = first + 49 * 320 * 1280 + 1280 * 1000, 112
        for cin, mid, cout, stride in mobilenet_blocks():
            total += size * size * cin * mid if mid != cin else 0
            size //= stride
            total += size * size * mid * (9 + cout)
    elif model == "bert":
        layers, hidden, _, ffn = BERT_BASE if row == "bert_infer" else BERT_SMALL
        count, first = shape[0] * shape[1], 3 * hidden * hidden
        total = layers * hidden * (4 * hidden + 2 * ffn + 2 * shape[1])
    elif model == "lstm":
        count, first = shape[0] * shape[1], 4 * LSTM_HIDDEN * LSTM_INPUT
        total = first + 4 * LSTM_HIDDEN**2 * (2 * LSTM_LAYERS - 1)
    elif model == "widedeep":
        first, total = 0, sum(a * b for a, b in itertools.pairwise(MLP))
    else:
        first = total = 0
    return count * total, count * first


def flops(row):
    """Matmul and direct-convolution FLOPs per step. The input itself needs no gradient."""
    total, first = _macs(row)
    return 2 * (3 * total - first if row.endswith("_train") else total)
