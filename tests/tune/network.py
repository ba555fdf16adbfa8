"""A small network with one kernel of each kind that has a schedule."""

from tests.compiled import random_feed, trace, weights
from wasmc.base.functions import Fn
from wasmc.graph import ops


def _network(x):
    y = ops.maximum(ops.conv(x, ops.constant(weights(3, 3, 8, 20) / 9), (1, 1), (1, 1)), 0)
    y = ops.pool(Fn.MAX, y, (2, 2), (1, 1), (1, 1))
    y = ops.reshape(ops.conv(y, ops.constant(weights(3, 3, 1, 20)), (1, 1), (1, 1), 20), (1, -1, 20))
    return ops.matmul(ops.softmax(ops.matmul(y, ops.move_axis(y, 1, 2)) / 99), y) + y


GRAPH = trace(_network, (1, "h", 16, 8))
FEED = random_feed(GRAPH, h=9)
