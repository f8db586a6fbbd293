"""DeepSpeech 2: spectrograms through masked convolutions, an LSTM and a lookahead layer."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.dataset import audio


class MaskedConvolutions(nn.Cell):
    def __init__(self):
        super().__init__()
        self.convs = nn.CellList()
        self.convs.append(nn.Conv2d(1, 3, (5, 3), (2, 2), "pad", padding=(2, 2, 1, 1)))
        self.convs.append(nn.Conv2d(3, 2, (3, 3), (2, 1), "pad", padding=(1, 1, 1, 1)))
        self.norms = nn.CellList([nn.BatchNorm2d(3), nn.BatchNorm2d(2)])
        self.clip = nn.Hardtanh(0.0, 2.0)

    def construct(self, x, lengths):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = self.clip(norm(conv(x)))
            lengths = (lengths + 2 * conv.padding[2] - conv.kernel_size[1]) // conv.stride[1] + 1
            beyond = ops.arange(x.shape[3]) >= lengths.view(-1, 1)
            x = ops.masked_fill(x, beyond.view(-1, 1, 1, x.shape[3]), 0.0)
        return x, lengths


class DeepSpeech(nn.Cell):
    def __init__(self, letters, hidden=5):
        super().__init__()
        self.front = MaskedConvolutions()
        self.rnn = nn.LSTM(6, hidden, bidirectional=True)
        self.lookahead = nn.Conv1d(hidden, hidden, 3, pad_mode="valid", group=hidden)
        self.norm = nn.BatchNorm1d(hidden)
        self.fc = nn.Dense(hidden, letters, has_bias=False)

    def construct(self, spectra, lengths):
        x, lengths = self.front(spectra, lengths)
        n, channels, bins, t = x.shape
        x, _ = self.rnn(x.view(n, channels * bins, t).transpose(2, 0, 1))
        x = x.view(t, n, 2, -1).sum(2)
        x = self.lookahead(ops.pad(x.permute(1, 2, 0), (0, 2))).permute(2, 0, 1)
        x = self.fc(self.norm(x.reshape(t * n, -1))).reshape(t, n, -1)
        return ops.log_softmax(x, 2), lengths


def standardize(spectrum):
    spectrum = np.log1p(spectrum)
    return (spectrum - spectrum.mean()) / spectrum.std()


def run():
    rng = np.random.RandomState(112)
    tones = np.sin(np.outer([0.4, 1.1, 2.0], np.arange(120))).astype(np.float32)
    waves = (tones + 0.3 * randn(rng, 3, 120))[:, None]
    spectrogram = audio.Spectrogram(n_fft=16, hop_length=8, power=1.0)
    data = ds.NumpySlicesDataset({"wave": waves}, shuffle=False)
    data = data.map(operations=[spectrogram, standardize], input_columns="wave").batch(3)
    (spectra,) = next(data.create_tuple_iterator(num_epochs=1))
    lengths = Tensor([16, 11, 13], ms.int32)
    labels, sizes = Tensor([[1, 2, 2], [3, 1, 0], [2, 3, 1]], ms.int32), Tensor([3, 2, 3], ms.int32)
    net = fill(DeepSpeech(4), rng).set_train()
    ctc = nn.CTCLoss(blank=0, reduction="mean")

    def forward(spectra):
        log_probs, frames = net(spectra, lengths)
        return ctc(log_probs, labels, frames, sizes)

    optimizer = nn.Momentum(net.trainable_params(), 0.02, 0.9)
    losses = []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(spectra)
        optimizer(grads)
        losses.append(loss.asnumpy())
    log_probs, frames = net.set_train(False)(spectra, lengths)
    return {
        "spectra": spectra.asnumpy(),
        "losses": np.array(losses),
        "log_probs": log_probs.asnumpy(),
        "frames": frames.asnumpy(),
    }
