"""The settings that a file keeps as numbers, and that our ops take as words or dtypes."""

from typing import Any

from sporec.common import dtype as types

# By MindSpore's `TypeId`.
_DTYPES = {
    30: types.bool_,
    **dict(enumerate((types.int8, types.int16, types.int32, types.int64), 32)),
    **dict(enumerate((types.uint8, types.uint16, types.uint32, types.uint64), 37)),
    **dict(enumerate((types.float16, types.float32, types.float64, types.bfloat16), 42)),
}
_FORMATS = {0: "NCHW", 1: "NHWC", 14: "NCDHW", 17: "NDHWC", 20: "ND"}


def _words(words: str) -> dict[int, Any]:
    return dict(enumerate(words.split()))


# By the name of our parameter.
_ENUMS: dict[str, dict[int, Any]] = {
    "output_type": _DTYPES,
    # A few operators have numbers of their own.
    "dtype": _DTYPES | {0: types.float32, 1: types.float16, 3: types.int32, 11: types.float64},
    "argmax_type": _DTYPES | {3: types.int32, 4: types.int64},
    **dict.fromkeys(("data_format", "format"), _FORMATS),
    "pad_mode": _words("pad same valid"),
    "reduction": _words("sum mean none"),
    "reduce": _words("none add multiply"),
    "rounding_mode": _words("round trunc floor"),
    "approximate": _words("none tanh"),
    "indexing": _words("ij xy"),
    "interpolation_mode": _words("bilinear nearest bicubic"),
    "padding_mode": _words("zeros border reflection"),
    "coordinate_transformation_mode": _words("asymmetric align_corners half_pixel"),
}


def decoded(name: str, value: Any) -> Any:
    if name == "pad_mode" and isinstance(value, str):
        return value.lower()
    if name == "argmax_type" and value in ("int32", "int64"):
        return getattr(types, value)
    if name not in _ENUMS or type(value) is not int:
        return value
    if value not in _ENUMS[name]:
        raise ValueError(f"sporec does not know the number {value} as a {name}")
    return _ENUMS[name][value]
