"""The task lists of ResNet-50's and BERT's training steps at full size, which are only verified."""

import functools
from collections import Counter

import pytest

from ascend import networks
from ascend.lists import compiled, formats, kernels, model_of
from sporec_runtime.ascend.model import Kind, Unit
from sporec_runtime.ascend.verifier import verify

FORMATS = {
    "Conv2D": ["NC1HWC0", "FRACTAL_Z", "NC1HWC0"],
    "Conv2DBackpropInput": ["NC1HWC0", "FRACTAL_Z", "NC1HWC0"],
    "Conv2DBackpropFilter": ["NC1HWC0", "NC1HWC0", "FRACTAL_Z"],
    "MatMul": ["FRACTAL_NZ"] * 3,
}


def check(step, products):
    model = model_of(compiled(*step))
    verify(model)
    found = Counter()
    for task in kernels(model):
        if expected := FORMATS.get(name := task.name.partition("_")[0]):
            found[name] += 1
            factors = [at for at in task.inputs if model.tensors[at].spec.dtype == "float16"]
            assert sorted(formats(model, factors)) == sorted(expected[:2])
            assert {*formats(model, task.outputs)} == {expected[2]}
    assert found == products
    assert not any("Matmul" in task.name for task in model.tasks if task.unit != Unit.AICore)
    assert model.arena_bytes <= 1.15 * peak_of_bare_bytes(model)
    counts = Counter(task.stream for task in model.tasks if task.kind == Kind.Kernel)
    assert max(counts.values()) == 350 and len(counts) > 2
    return model


def peak_of_bare_bytes(model):
    """With no rounding, from each tensor's first task to its last."""
    arena, uses = set(model.arena), {}
    for at, task in enumerate(model.tasks):
        for number in arena.intersection(task.inputs + task.outputs):
            uses[number] = uses.get(number, (at,))[0], at
    return max(
        sum(model.tensors[number].size for number, (a, b) in uses.items() if a <= at <= b)
        for at in range(len(model.tasks))
    )


@pytest.fixture(autouse=True)
def without_simulator(simulator, monkeypatch):
    monkeypatch.delenv("SPOREC_SIMULATE")


def test_resnet50():
    products = {"Conv2D": 53, "Conv2DBackpropInput": 52, "Conv2DBackpropFilter": 53, "MatMul": 3}
    model = check(networks.resnet50_step(), products)
    makers = {at: task for task in model.tasks if not task.is_clean for at in task.outputs}

    @functools.cache
    def is_moved(number):
        """Whether a TransData lies between this image and the convolutions before it."""
        task = makers.get(number)
        if not task or len(model.tensors[number].spec.shape) < 4:
            return False
        images = [at for at in task.inputs if model.tensors[at].format != "FRACTAL_Z"]
        if task.name.startswith("TransData"):
            return any(at in makers and len(model.tensors[at].spec.shape) > 3 for at in images)
        return any(map(is_moved, images))

    convolutions = [task for task in kernels(model) if task.name.startswith("Conv2D")]
    images = [
        at for task in convolutions for at in task.inputs if formats(model, [at]) == ["NC1HWC0"]
    ]
    assert len(images) > 200 and not any(map(is_moved, images))
    moves = [task for task in kernels(model) if task.name.startswith("TransData")]
    of_images = [task for task in moves if "NC1HWC0" in formats(model, task.inputs + task.outputs)]
    assert len(of_images) == 1  # the batch, on its way in


def test_bert():
    check(networks.bert_step(), {"MatMul": 3 * (12 * 8 + 2)})
