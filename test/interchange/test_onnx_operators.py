"""Operators against onnx's evaluator. check_onnx_nodes.py tries many more."""

import ast
import re

import numpy as np
import onnx
import pytest
from onnx import helper

from interchange.onnx_models import cell_of, expected_of, model_of, results_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # each must be one graph

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


INPUTS = {
    "x": normal(2, 3, 4),
    "row": normal(4),
    "matrix": normal(4, 3),
    "image": normal(1, 4, 6, 8),
    "filters": normal(4, 2, 3, 3),
    "grid": normal(1, 3, 5, 2),
    "heads": normal(1, 2, 3, 4),
    **{f"w{gates}": normal(2, 2 * gates, 4) for gates in (1, 3, 4)},
    **{f"r{gates}": normal(2, 2 * gates, 2) for gates in (1, 3, 4)},
    "whole": np.array([-7, -2, 0, 9]),
    "places": RNG.integers(-4, 4, (2, 3, 2)),
    "codes": RNG.integers(0, 256, (3, 4), np.uint8),
    "signed": RNG.integers(-128, 128, (4, 3), np.int8),
    "zero": np.array(131, np.uint8),
    "zeros": np.array([-3, 0, 77], np.int8),
}

# A row is an opset and some nodes. Every name that starts with y is an output, and a number or a
# list among a node's inputs is a constant.
ROWS = """
13 y = Softmax<axis=1>(x); y2 = LogSoftmax(x); y1 = Hardmax<axis=0>(x)
11 y = Squeeze<axes=[0]>(image); y1 = Unsqueeze<axes=[-1, 1]>(x); y2, y3 = Split<axis=2, split=[1, 3]>(x)
18 y, y1 = Split<axis=1, num_outputs=2>(x); y2 = Reshape(x, [0, -1]); y3 = Flatten<axis=-1>(x)
11 y = DepthToSpace<blocksize=2>(image); y1 = SpaceToDepth<blocksize=2>(image); y2 = PRelu(x, row)
13 y = DepthToSpace<blocksize=2, mode="CRD">(image); y1 = Expand(row, [2, 1, 1]); y2 = Tile(x, [1, 2, 2])
13 y = Slice(x, [-1, 1], [-99, 99], [2, 1], [-2, 1]); y1 = Concat<axis=-2>(x, x); y2 = Transpose(x)
19 y = Pad<mode="reflect">(x, [0, 1, 2, 0, 2, 1]); y1 = Pad<mode="wrap">(x, [1, 5], , [-1]); y2 = Pad(row, [1, 2], 1.5)
14 y = Trilu<upper=0>(x, 1); y1 = CumSum<exclusive=1, reverse=1>(x, -1); y2 = EyeLike<k=1>(matrix)
13 y = Div(whole, [2]); y1 = Mod(whole, [-4]); y2 = Mod<fmod=1>(whole, [-4]); y3 = Pow(whole, 2.0)
13 y = Clip(x, , 0.5); a = Mul(x, 10.0); y1 = Round(a); y2 = Cast<to=6>(a); y3 = Mean(x, row, x)
20 y = Gelu(x); y1 = Gelu<approximate="tanh">(x); y2 = Mish(x); y3 = HardSwish(x); y4 = Softplus(x)
11 y = Elu<alpha=0.5>(x); y1 = Selu(x); y2 = HardSigmoid(x); y3 = LeakyRelu<alpha=0.2>(x); y4 = Shrink(x)
11 y = ReduceSum<axes=[0, 2], keepdims=0>(x); y1 = ReduceL2<axes=[1]>(x); y2 = ReduceMax(whole)
18 y = ReduceLogSumExp(x, [1]); y1 = ReduceMean<noop_with_empty_axes=1>(x); y2 = ReduceProd(x, [-1])
13 y = ArgMax<axis=1, keepdims=0>(x); y1 = ArgMin<select_last_index=1>(places); y2, y3 = TopK<largest=0>(x, [2])
13 y = Gather<axis=2>(x, places); y1 = GatherElements<axis=2>(x, places); y2 = GatherND(x, [[1, -1], [0, 2]])
18 a = Cast<to=1>(places); y = ScatterElements<axis=2, reduction="add">(x, places, a); y1 = ScatterND(row, [[2], [0]], [5.0, 6.0])
11 y = OneHot<axis=1>(whole, 8, [0.5, 2.0]); y1 = ReverseSequence<batch_axis=0, time_axis=1>(x, [3, 2])
13 y = Gemm<transA=1, alpha=0.5, beta=2.0>(matrix, matrix, 1.0); y1 = MatMul(x, row); y2 = Einsum<equation="...ij,jk">(x, matrix)
11 y = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]>(image, filters, row)
11 y = Conv<group=2, strides=[2, 2], auto_pad="SAME_LOWER">(image, filters)
11 y = ConvTranspose<strides=[2, 1], pads=[1, 0, 0, 1], output_padding=[1, 0]>(image, filters)
12 y = MaxPool<kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1>(image); y1 = GlobalAveragePool(image)
11 y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(image); y1 = LpPool<kernel_shape=[2]>(x)
15 a = Exp(row); y = BatchNormalization(image, row, row, row, a); y1 = InstanceNormalization(image, row, a)
21 y = LayerNormalization<epsilon=0.1>(x, row); y1 = GroupNormalization<num_groups=2>(image, row, row)
23 y = Attention<is_causal=1>(heads, heads, heads); y1 = RMSNormalization(x, row)
19 y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(image, , , [1, 4, 9, 5])
19 y = Resize<mode="cubic", axes=[3]>(image, , [1.5]); y1 = Resize<nearest_mode="floor">(image, , [1.0, 1.0, 2.0, 0.5])
20 y = GridSample<padding_mode="reflection">(image, grid)
14 y, y1, y2 = LSTM<hidden_size=2, direction="bidirectional">(x, w4, r4)
14 y, y1 = GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(x, w3, r3)
20 a = Unsqueeze(x, [3]); y = DFT<onesided=1>(a)
19 y = QuantizeLinear(x, 0.01, zero); y1 = DequantizeLinear(signed, [0.5, 1.0, 2.0], zeros); y2, y3, y4 = DynamicQuantizeLinear(x)
19 a = Cast<to=6>(whole); b = QuantizeLinear(a, 4.0, zero); y = DequantizeLinear(b, 4.0, zero)
13 y = MatMulInteger(codes, signed, zero, zeros); y1 = MatMulInteger(signed, codes); y2 = MatMulInteger(signed, codes, , zero)
13 a = SplitToSequence<axis=1, keepdims=0>(x); b = SequenceErase(a, 0); y = ConcatFromSequence<axis=0, new_axis=1>(b)
"""  # noqa: E501


def model_for(row):
    opset, _, text = row.partition(" ")
    constants = {}

    def named(number):
        value = np.array(ast.literal_eval(number[0]))
        name = f"constant{len(constants)}"
        constants[name] = value.astype(np.float32) if value.dtype == float else value
        return name

    number = r"\[\[.*?\]\]|\[.*?\]|(?<!\w)-?\d[\d.]*"
    nodes = re.sub(r"\(.*?\)", lambda inputs: re.sub(number, named, inputs[0]), text)
    model = model_of(f"g () => () {{ {nodes.replace(';', '')} }}", int(opset), **constants)
    names = dict.fromkeys(x for node in model.graph.node for x in (*node.input, *node.output))
    for name in names:
        if (x := INPUTS.get(name)) is not None:
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, code, x.shape))
        elif name.startswith("y"):
            model.graph.output.append(helper.make_empty_tensor_value_info(name))
    return model, [INPUTS[x.name] for x in model.graph.input]


@pytest.mark.parametrize("row", ROWS.strip().splitlines())
def test_an_operator_gives_what_the_standard_says(row, tmp_path):
    model, inputs = model_for(row)
    results = results_of(cell_of(model, tmp_path), *inputs)
    for actual, expected in zip(results, expected_of(model, *inputs), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)


def test_before_opset_13_a_softmax_takes_all_later_axes_as_one(tmp_path):
    model, (x,) = model_for("11 y = Softmax<axis=1>(x)")  # which onnx's evaluator overlooks
    (y,) = results_of(cell_of(model, tmp_path), x)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), 1e-5)


def test_the_largest_integer_is_no_end_to_a_reversed_slice(tmp_path):
    model, (x,) = model_for(f"13 y = Slice(row, [-1], [{2**63 - 1}], [0], [-1])")
    np.testing.assert_array_equal(results_of(cell_of(model, tmp_path), x), [x[::-1]])


def results_for(row, folder):
    model, inputs = model_for(row)
    return results_of(cell_of(model, folder), *inputs)


def test_before_opset_11_the_nearest_rounds_up_only_where_it_shrinks(tmp_path):
    (y,) = results_for("10 y = Resize(x, [1.0, 1.5, 0.6])", tmp_path)
    np.testing.assert_array_equal(y, INPUTS["x"][:, [0, 0, 1, 2]][..., [0, 2]])


def test_an_old_clip_keeps_its_dtype(tmp_path):
    (y,) = results_for("9 a = Cast<to=10>(row); y = Clip<min=0.0, max=0.5>(a)", tmp_path)
    np.testing.assert_array_equal(y, INPUTS["row"].astype(np.float16).clip(0, 0.5), strict=True)


def test_a_vector_is_a_batch_of_one_channel(tmp_path):
    (y,) = results_for("15 y = BatchNormalization(row, [3.0], [1.0], [2.0], [4.0])", tmp_path)
    np.testing.assert_allclose(y, (INPUTS["row"] - 2) * 1.5 + 1, 1e-5, 1e-5, strict=True)


def test_an_empty_batch_is_resized_and_split_into_nothing(tmp_path):
    row = """13 a = Slice(image, [0], [0]); y = Resize(a, , , [0, 4, 3, 9]);
        b = SplitToSequence(a); y1 = SequenceLength(b)"""
    resized, count = results_for(row, tmp_path)
    assert (resized.shape, count) == ((0, 4, 3, 9), 0)


def test_a_region_with_no_area_has_no_points_to_sample(tmp_path):
    regions = [[1.0, 1, 3, 4], [2, 2, 2, 2], [1, 4, 3, 1]]
    model, (image,) = model_for(f"16 y = RoiAlign(image, {regions}, [0, 0, 0])")
    with pytest.warns(UserWarning, match="runs eagerly"):  # the regions decide how many points
        (y,) = results_of(cell_of(model, tmp_path), image)
    assert not y[1:].any()
    np.testing.assert_allclose([y], expected_of(model, image), 1e-5, 1e-5)


def test_a_clipped_lstm_ends_as_in_onnx_runtime(tmp_path):
    """Its gates are clipped but not its cell, and an empty sequence leaves zeros."""
    text = """g (float[1, 2, 1] x, int32[2] lengths, float[1, 2, 1] h) => (float last) {
        all, last = LSTM<hidden_size=1, clip=0.5>(x, w, w, , lengths, h, h) }"""
    net = cell_of(model_of(text, w=np.ones((1, 4, 1), np.float32)), tmp_path)
    x, gate = np.full((1, 2, 1), 3, np.float32), 1 / (1 + np.exp(-0.5))
    (last,) = results_of(net, x, np.int32([1, 0]), x)
    expected = gate * np.tanh(gate * 3 + gate * np.tanh(0.5))
    np.testing.assert_allclose(last, [[[expected], [0]]], 1e-5)


def test_an_operator_that_the_newest_opset_composes_is_known_in_the_older_ones(tmp_path):
    def is_known(name, opset):
        model = model_of(f"g (float x) => (float y) {{ y = {name}(x) }}", opset)
        try:
            return bool(cell_of(model, tmp_path))
        except ValueError as error:
            return "does not support these operators" not in str(error)

    composed = [x.name for x in onnx.defs.get_all_schemas() if x.has_function and not x.domain]
    older = [(x, opset) for x in composed for opset in (11, 17) if onnx.defs.has(x, opset)]
    assert len(older) > 30
    assert [pair for pair in older if not is_known(*pair)] == []
