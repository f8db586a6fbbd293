"""Templates for general tensors, which have any dtype and shape.

`{x}` is the tensor that a template works on. Its other fields are the methods of `general.Fields`,
and its `$` holes are those of `grammar`. A tensor of the dtype `real` is finite, and has
derivatives. The other floats hold small whole numbers and halves, NaN and the infinities.
"""

VIEWS = {
    "general index": ["{x}[{key}]"],
    "general transpose": ["{x}.permute({order})", "{x}.T"],
    "general reshape": ["{x}.reshape({regrouped})", "{x}.unsqueeze({axis})"],
    "split": ["ops.split({x}, {count}, {axis})[-1]"],
}

# Each gives the type of its operand.
_KEEPING = {
    "flip and roll": ["ops.flip({x}, ({axis},))", "ops.roll({x}, {count}, {axis})"],
    "general select": ["ops.where({mask}, {x}, {y})", "ops.where($S > $F, {same}, {x})"],
    "triangle": ["ops.tril({matrices})", "ops.triu({matrices}, 1)"],
    "scatter of elements": ["ops.tensor_scatter_elements({x}, {along}, {same}, {axis})"],
    "general conditional": ["ops.flip({x} if $C else {same}, ({axis},))"],
}
_KEEPING_NUMBERS = {
    "general arithmetic": ["{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} * {number}", "-{x}"],
    "with a run-time number": ["{x} + $I.astype({own})", "{x} * ($K % 3)"],
    "running sum": ["ops.cumsum({x}, {axis})"],
    "running maximum": ["ops.cummax({x}, {axis})[0]"],
    "sorted values": ["ops.sort({x}, {axis}, {flag})[0]"],
    "scatter of rows": ["ops.tensor_scatter_add({x}, {rows}[..., None], {updates})"],
}
_KEEPING_EXACT = {
    "extremes": ["ops.maximum({x}, {y})", "ops.minimum({x}, {y})", "ops.clamp({x}, 1, 2)"],
    "signs": ["ops.abs({x})", "ops.sign({x})", "ops.relu({x})"],
}
_BITS = {"bitwise": ["{x} & {y}", "{x} | {y}", "{x} ^ {y}", "ops.logical_not({x}).astype({own})"]}
_CODES = "ops.FakeQuantPerLayer(4)({}, Tensor([-1.0]), Tensor([0.875]))"
_QUANTIZED = {
    "fake-quant": [
        _CODES.format("{x}"),
        "ops.FakeQuantPerLayer(3, narrow_range=True)({x}, Tensor([-1.5]), Tensor([1.5]))",
    ],
    "fake-quant by channel": ["ops.FakeQuantPerChannel(3, channel_axis={channel})({x}, {ranges})"],
}
KEEPING = {
    "bool": _KEEPING | _BITS,
    "integer": {
        **(_KEEPING | _KEEPING_NUMBERS | _KEEPING_EXACT | _BITS),
        "integer division": ["{x} // {y}", "{x} % {y}", "{x} // {count}"],
        "rounded integers": ["ops.round({x})", "ops.floor({x})"],
        "shift": ["ops.bitwise_left_shift({x}, {y})", "ops.bitwise_right_shift({x}, {y})"],
    },
    "float": {
        **(_KEEPING | _KEEPING_NUMBERS | _KEEPING_EXACT),
        "fake-quant of NaN": [text for texts in _QUANTIZED.values() for text in texts],
        "rounding": [f"ops.{name}({{x}} / 2)" for name in ("floor", "ceil", "trunc", "round")],
        "division by zero": ["{x} / {mask}.astype({own})"],
        "nan_to_num": ["ops.nan_to_num({x}, 1.0, 2.0, -3.0)"],
        "function of NaN": ["ops.round(ops.tanh({x}))", "ops.floor(ops.sqrt({x}) + 0.0625)"],
    },
    "real": {
        **(_KEEPING | _KEEPING_NUMBERS | _QUANTIZED),
        "scaled": ["{x} * $S", "{x} + $S", "{x} * $T"],
        "activation": ["ops.tanh({x})", "ops.sigmoid({x})", "ops.relu({x} + 0.0137)"],
        "softmax": ["ops.softmax({x}, {axis})", "ops.log_softmax({x}, {axis})"],
        "layer norm": ["ops.layer_norm({x}, {last}, {vector}, {vector} * $S)"],
        "running product": ["ops.cumprod(ops.tanh({x}), {axis})"],
        "attention": ["ops.softmax({x} @ {transposed} * 0.25, -1) @ {same}"],
    },
}

_MOVING = {
    "join": ["ops.concat([{x}, {same}, {x}], {axis})", "ops.stack([{same}, {x}], {axis})"],
    "repeat": [
        "ops.tile({x}, {repeats})",
        "ops.repeat_interleave({x}, {count}, {axis})",
        "ops.broadcast_to({x}, ({count}, *{shape}))",
    ],
    "pad": ["ops.pad({x}, {widths}, value={number})"],
    "gather": ["ops.gather({x}, {ids}, {axis})", "ops.gather_elements({x}, {axis}, {along})"],
    "general run-time index": ["{x}[$I % {length}]", "{x}[{rows}]"],
}
_NUMBERS = {
    "general sum": ["ops.sum({x}, {axes}, {flag})"],
    "extreme along axes": ["ops.amax({x}, {axes}, {flag})", "ops.amin({x}, {axes}, {flag})"],
    "general matmul": ["{x} @ {matrix}", "{x} @ {transposed}", "{x} @ {matrix} + {number}"],
    "outer broadcast": ["{x}.unsqueeze({axis}) * {same}.unsqueeze(-1)"],
    "segment sum": ["ops.unsorted_segment_sum({x}, {segments}, 3)"],
    "top-k": ["ops.topk({x}, {some}, {axis})[0]"],
}
_EXACT = {
    "cast": ["{x}.astype({dtype})"],
    "general comparison": ["{x} == {y}", "{x} != {y}"],
}
_POSITIONS = {
    "order": ["{x} < {y}", "{x} >= {number}"],
    "position of an extreme": ["ops.argmax({x}, {axis})", "ops.argmin({x}, {axis})"],
    "sorted positions": ["ops.sort({x}, {axis}, {flag})[1]", "ops.topk({x}, {some}, {axis})[1]"],
    "product": ["ops.prod(ops.sign({x}), {axis})"],
}
_IMAGES = {
    "convolution": ["ops.conv2d({image}, {filters}, None, {placement})"],
    "max pool": ["ops.max_pool2d({image}, {window}, {count})"],
}
CHANGING = {
    "bool": {
        **(_MOVING | _EXACT),
        "any and all": ["ops.any({x}, {axes}, {flag})", "ops.all({x}, {axes}, {flag})"],
        "count": ["ops.sum({x}, {axes}, {flag})"],
        "bool as real": ["{x}.astype(real) * $S"],
    },
    "integer": {
        **(_MOVING | _NUMBERS | _EXACT | _POSITIONS),
        "one-hot": ["ops.one_hot({x}.astype(int32) % 5, 4)"],
        "integers as indices": ["$V[{x}.astype(int64) % 3]"],
    },
    "float": {
        **(_MOVING | _NUMBERS | _EXACT | _POSITIONS | _IMAGES),
        "class of a float": ["ops.isnan(ops.log({x}))", "ops.isinf({x})", "ops.exp({x}) > 2"],
        "float as real": ["ops.where(ops.isfinite({x}), ops.sign({x}), 0.5).astype(real)"],
    },
    "real": {
        **(_MOVING | _NUMBERS | _IMAGES),
        "statistics": [
            "ops.mean({x}, {axes}, {flag})",
            "ops.var({x}, {axis})",
            "ops.logsumexp({x}, {axis})",
        ],
        "quantized matmul": [f"{_CODES.format('{x}')} @ {_CODES.format('{matrix}')} + 0.0137"],
        "quantized convolution": [
            f"ops.conv2d({_CODES.format('{image}')}, {_CODES.format('{filters}')}, "
            "None, {placement})"
        ],
        "average pool": ["ops.avg_pool2d({image}, {window}, {count})"],
        "real comparison": ["{x} > 0.0137"],
    },
}

_WRITES = {
    "general slice assignment": ["{x}[{key}] = {part}", "{x}[{key}] = {number}"],
    "general mask assignment": ["{x}[{whole_mask}] = {number}"],
    "general row assignment": ["{x}[{rows}] = {updates}", "{x}[$I % {length}] = {number}"],
    "general copy": ["{x}.copy_({y})", "{x}[...] = ops.flip({x}, ({axis},))"],
    "overlapping copy": ["{x}[1:] = {x}[:-1]"],
}
_UPDATES = {
    "general update": ["{x}.add_({y})", "{x}.mul_({y})", "{x}[{key}] += {part}"],
    "general row update": ["{x}[{rows}] += {updates}"],
}
# Statements in which control flow meets a dtype. `{name}` is a new variable of the type of `{x}`,
# and `{element}` a scalar of its dtype.
_CONTROL = {
    "general condition": ["{name} = ops.flip({x}, ())\nif {element}:\n    {name}[...] = {y}"],
    "general in both arms": [
        "if $C:\n    {name} = ops.flip({x}, ())\nelse:\n    {name} = ops.flip({same}, ())"
    ],
    "general rows": [
        "{name} = ops.flip({few_rows}, ())\nfor row in {name}:\n    row[...] = ops.flip(row, ())"
    ],
}
_COUNTING = {
    "general loop": [
        "{name} = {x} * 1\nfor _ in range($I % 4):\n    {name} = {y} - {name}",
        "{name} = 0\nfor _ in range($I % 3 + 1):\n    {name} += {x}",
    ],
    "general counter": [
        "{name}, count = {x} * 1, ($I % 3).astype({own})\n"
        "while count < 2.5:\n    {name}, count = {name} + count, count + 1"
    ],
    "number in one arm": ["{name} = ({x} if $C else 0) + {same}"],
}
_READING = {
    "general item": ["{name} = {x} * int({element} > 0) + ({element}.item() == 1)"],
    "general print": [
        "{name} = {x} * 1\nprint({element} == 0, {element}.astype(int8)) if {prints} else None"
    ],
}
CONTROL = {
    "bool": _CONTROL,
    "integer": _CONTROL | _COUNTING | _READING,
    "float": _CONTROL | _COUNTING | _READING,
    "real": _CONTROL | _COUNTING,
}
WRITES = {kind: _WRITES if kind == "bool" else _WRITES | _UPDATES for kind in KEEPING}
