"""k-means in `mindspore.numpy`: farthest-point seeding, jitted updates and cluster statistics."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import randn
from mindspore import ops

K = 3


def distances(points, centres):
    return mnp.sum(mnp.square(points[:, None, :] - mnp.expand_dims(centres, 0)), axis=-1)


def manhattan(point, others):
    return mnp.abs(others - point).sum(-1)


def seed_centres(points):
    centres = mnp.zeros((K, points.shape[1]))
    centres[0] = points[0]
    for k in range(1, K):
        centres[k] = points[mnp.argmax(mnp.amin(distances(points, centres[:k]), axis=1))]
    return centres


@ms.jit
def update(points, centres):
    labels = mnp.argmin(distances(points, centres), axis=1)
    members = mnp.take(mnp.eye(K), labels, axis=0)
    counts = members.sum(axis=0).reshape(-1, 1)
    means = mnp.dot(members.T, points) / mnp.maximum(counts, 1)
    return mnp.where(counts > 0, means, centres), labels


def run():
    rng = np.random.RandomState(20)
    blobs = [randn(rng, 8, 2) + shift for shift in ([0, 0], [4, 1], [1, 4])]
    points = mnp.concatenate([mnp.array(blob.tolist(), dtype=mnp.float32) for blob in blobs])
    points = (points - mnp.mean(points, axis=0)) / mnp.std(points, axis=0)
    centres, shifts = seed_centres(points), []
    for _ in range(5):
        moved, labels = update(points, centres)
        shifts.append(mnp.norm(moved - centres))
        settled, centres = mnp.isclose(moved, centres, atol=1e-4).all(), moved
        if settled:
            break
    squares = ops.unsorted_segment_sum((points - centres[labels]) ** 2, labels, K)
    radii = [mnp.sqrt(distances(points[labels == k], centres[k : k + 1])).max() for k in range(K)]
    apart = ms.vmap(manhattan, in_axes=(0, None))(centres, centres)
    return {
        "centres": centres.asnumpy(),
        "labels": labels.asnumpy(),
        "shifts": mnp.stack(shifts).asnumpy(),
        "counts": mnp.bincount(labels).asnumpy(),
        "used": np.sort(mnp.unique(labels).asnumpy()),
        "squares": mnp.cumsum(squares.sum(1)).asnumpy(),
        "radii": mnp.stack(radii).asnumpy(),
        "apart": mnp.triu(apart, 1).asnumpy(),
        "covariance": mnp.cov(points.T).asnumpy(),
    }
