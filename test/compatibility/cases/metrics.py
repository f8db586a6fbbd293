"""Ways to feed a metric."""

from compatibility.library import ms


def measured(metric, *batches, **options):
    metric.clear()
    for batch in batches:
        metric.update(*batch)
    return metric.eval(**options)


def one_hot(labels, classes):
    return ms.Tensor(labels.asnumpy()[:, None] == range(classes), ms.float32)


SENTENCES = [["the", "cat", "is", "on", "the", "mat"], ["a", "dog", "sat"]]
REFERENCES = [
    [["there", "is", "a", "cat", "on", "the", "mat"], ["a", "cat", "is", "on", "the", "mat"]],
    [["a", "dog", "sat", "down", "here"]],
]


class Difference(ms.nn.Metric):
    def clear(self):
        self.total = 0.0

    @ms.nn.rearrange_inputs
    def update(self, a, b):
        self.total += a - b

    def eval(self):
        return self.total
