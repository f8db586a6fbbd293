"""A graph attention network. Its edges go both ways, and from each node to itself."""

import mindspore as ms
from mindspore import nn, ops
from mindspore.common.initializer import initializer


def softmax_by_node(scores, receivers, nodes):
    highest = ops.stop_gradient(ops.unsorted_segment_max(scores, receivers, nodes))
    weights = ops.exp(scores - highest[receivers])
    return weights / ops.unsorted_segment_sum(weights, receivers, nodes)[receivers]


class GraphAttention(nn.Cell):
    def __init__(self, inputs, outputs, heads):
        super().__init__()
        self.drop, self.heads = nn.Dropout(p=0.6), heads
        self.dense = nn.Dense(inputs, heads * outputs, "XavierUniform", has_bias=False)
        self.sending = ms.Parameter(initializer("XavierUniform", (heads, outputs)), "sending")
        self.receiving = ms.Parameter(initializer("XavierUniform", (heads, outputs)), "receiving")
        self.bias = ms.Parameter(initializer("zeros", heads * outputs), "bias")

    def construct(self, x, senders, receivers):
        nodes = x.shape[0]
        x = self.dense(self.drop(x)).reshape(nodes, self.heads, -1)
        scores = (x * self.sending).sum(2)[senders] + (x * self.receiving).sum(2)[receivers]
        weights = softmax_by_node(ops.leaky_relu(scores, 0.2), receivers, nodes)
        messages = self.drop(weights)[:, :, None] * x[senders]
        return ops.unsorted_segment_sum(messages, receivers, nodes).reshape(nodes, -1) + self.bias


class Gat(nn.Cell):
    def __init__(self, features, classes, hidden=8, heads=8):
        super().__init__()
        self.first = GraphAttention(features, hidden, heads)
        self.second = GraphAttention(heads * hidden, classes, 1)

    def construct(self, x, senders, receivers):
        return self.second(ops.elu(self.first(x, senders, receivers)), senders, receivers)
