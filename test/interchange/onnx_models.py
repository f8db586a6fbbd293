"""Small ONNX models, from their text."""

import onnx
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import sporec as ms


def model_of(text, opset=19, **weights):
    domains = f'"": {opset}, "own": 1'
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def cell_of(model, folder):
    onnx.save(model, folder / "model.onnx")
    return ms.nn.GraphCell(ms.load(folder / "model.onnx"))


def expected_of(model, *inputs):
    names = [x.name for x in model.graph.input]
    return ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))


def results_of(net, *inputs):
    results = net(*map(ms.Tensor, inputs))
    return [y.asnumpy() for y in (results if isinstance(results, tuple) else [results])]
