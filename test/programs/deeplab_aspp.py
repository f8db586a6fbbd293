"""DeepLab's atrous pyramid, with an ignored label, a fixed loss scale and checkpoints."""

import argparse
import tempfile

import mindspore.dataset as de
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, context, nn, ops
from mindspore import dtype as mstype
from mindspore.common import set_seed
from mindspore.communication.management import get_rank, init
from mindspore.ops import operations as P
from mindspore.train.callback import CheckpointConfig, LossMonitor, ModelCheckpoint, TimeMonitor
from mindspore.train.loss_scale_manager import FixedLossScaleManager
from mindspore.train.model import Model
from mindspore.train.serialization import load_checkpoint, load_param_into_net


def atrous(cin, rate):
    conv = nn.Conv2d(cin, 4, 3, pad_mode="pad", padding=rate, dilation=rate, weight_init="HeNormal")
    return nn.SequentialCell([conv, nn.BatchNorm2d(4, use_batch_statistics=None), nn.ReLU()])


class DeepLab(nn.Cell):
    def __init__(self, num_classes):
        super().__init__()
        self.stem = nn.Conv2d(3, 6, 3, stride=2, weight_init="xavier_uniform")
        self.branches = nn.CellList([atrous(6, rate) for rate in (1, 2, 3)])
        self.pooled = nn.SequentialCell([nn.Conv2d(6, 4, 1), nn.ReLU6()])
        self.classifier = nn.Conv2d(16, num_classes, 1, has_bias=True, bias_init="zeros")

    def construct(self, x):
        size = x.shape
        x = self.stem(x)
        pooled = self.pooled(ops.mean(x, (2, 3), True))
        outs = (P.ResizeNearestNeighbor((x.shape[2], x.shape[3]), True)(pooled),)
        for branch in self.branches:
            outs += (branch(x),)
        out = self.classifier(P.Concat(axis=1)(outs))
        return ops.interpolate(out, size=(size[2], size[3]), mode="bilinear", align_corners=True)


class SoftmaxCrossEntropyLoss(nn.Cell):
    def __init__(self, num_cls, ignore_label):
        super().__init__()
        self.num_cls, self.ignore_label = num_cls, ignore_label
        self.on, self.off = Tensor(1.0, mstype.float32), Tensor(0.0, mstype.float32)
        self.one_hot, self.cast, self.sum = P.OneHot(axis=-1), P.Cast(), P.ReduceSum(False)
        self.ce = nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, labels):
        labels = self.cast(labels, mstype.int32).reshape((-1,))
        logits = logits.transpose(0, 2, 3, 1).reshape(-1, self.num_cls)
        weights = self.cast(P.NotEqual()(labels, self.ignore_label), mstype.float32)
        loss = self.ce(logits, self.one_hot(labels, self.num_cls, self.on, self.off))
        return P.RealDiv()(self.sum(P.Mul()(weights, loss)), self.sum(weights))


def run():
    parser = argparse.ArgumentParser("DeepLab training")
    parser.add_argument("--is_distributed", action="store_true")
    parser.add_argument("--loss_scale", type=float, default=1024.0)
    args, rank = parser.parse_args([]), 0
    set_seed(1)
    context.set_context(mode=context.GRAPH_MODE, device_target="CPU", device_id=0)
    if args.is_distributed:
        init()
        rank = get_rank()
    rng = np.random.RandomState(23)
    images, masks = randn(rng, 4, 3, 9, 9), rng.choice([0, 1, 2, 255], (4, 9, 9)).astype(np.uint8)
    pairs = list(zip(images, masks, strict=True))
    data = de.GeneratorDataset(pairs, ["data", "label"], shuffle=False, num_shards=1, shard_id=rank)
    data = data.batch(2, drop_remainder=True).repeat(1)
    net = fill(DeepLab(3), rng)
    rates = nn.polynomial_decay_lr(0.1, 0.01, 4, data.get_dataset_size(), 2, 0.9)
    opt = nn.Momentum(net.trainable_params(), rates, 0.9, 1e-4, loss_scale=args.loss_scale)
    manager = FixedLossScaleManager(args.loss_scale, drop_overflow_update=False)
    train_net = nn.WithLossCell(net, SoftmaxCrossEntropyLoss(3, 255))
    model = Model(train_net, optimizer=opt, amp_level="O0", loss_scale_manager=manager)
    with tempfile.TemporaryDirectory() as folder:
        config = CheckpointConfig(save_checkpoint_steps=2, keep_checkpoint_max=1)
        saver = ModelCheckpoint(prefix="deeplab", directory=folder, config=config)
        model.train(2, data, [TimeMonitor(data_size=2), LossMonitor(), saver], False)
        restored = DeepLab(3)
        missing, _ = load_param_into_net(restored, load_checkpoint(saver.latest_ckpt_file_name))
    logits = restored.set_train(False)(Tensor(images))
    flipped = restored(ops.flip(Tensor(images), (3,)))[:, :, :, ::-1]
    probs = P.ResizeBilinearV2(half_pixel_centers=True)(
        nn.Softmax(axis=1)(logits + flipped), (5, 5)
    )
    return {"missing": np.array(len(missing)), "probs": probs.asnumpy()}
