"""Reads the task lists of executables."""

import numpy as np

import sporec as ms
from sporec_runtime.ascend import serial
from sporec_runtime.ascend.model import Kind, Unit


def compiled(function, *inputs, **options):
    inputs = [ms.Tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    return ms.compile(function, *inputs, target="ascend", **options)


def model_of(executable):
    return serial.decode(executable._compiled.plan.task_list)


def kernels(model, unit=Unit.AICore):
    return [task for task in model.tasks if task.kind == Kind.Kernel and task.unit == unit]


def formats(model, numbers):
    return [model.tensors[at].format for at in numbers]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_near(actual, expected, tolerance=1e-2):
    """Relative to the largest element: f16 rounds each factor by up to one part in 2,048."""
    actual, expected = (np.asarray(x) for x in (actual, expected))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
