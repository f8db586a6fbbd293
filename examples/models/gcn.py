"""A graph convolutional network. Its edges go both ways, and from each node to itself."""

from mindspore import nn, ops


class GraphConvolution(nn.Cell):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.drop = nn.Dropout(p=0.5)
        self.dense = nn.Dense(inputs, outputs, "XavierUniform", has_bias=False)

    def construct(self, x, senders, receivers):
        nodes = x.shape[0]
        degrees = ops.unsorted_segment_sum(ops.ones(receivers.shape, x.dtype), receivers, nodes)
        scale = ops.rsqrt(degrees)[:, None]
        messages = (self.dense(self.drop(x)) * scale)[senders]
        return ops.unsorted_segment_sum(messages, receivers, nodes) * scale


class Gcn(nn.Cell):
    def __init__(self, features, classes, hidden=16):
        super().__init__()
        self.first = GraphConvolution(features, hidden)
        self.second = GraphConvolution(hidden, classes)

    def construct(self, x, senders, receivers):
        return self.second(ops.relu(self.first(x, senders, receivers)), senders, receivers)
