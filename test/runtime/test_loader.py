import contextlib
import math
import struct
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from runtime.plans import (
    DOUBLE,
    argument,
    floats,
    kernel,
    launch,
    map_plan,
    map_text,
    object_code,
    plan,
    result,
)
from sporec_runtime import Program, host_architecture
from sporec_runtime.plan import Kernel

FLOATS = [("float32", "float", "f"), ("float64", "double", "")]

TABLE_LOOKUP = map_text(
    """%at = getelementptr float, ptr @table, i32 %x
    %y = load float, ptr %at""",
    source="i32",
    globals_="@table = LINKAGE constant [3 x float] [float 1.5, float 2.5, float 3.5]",
)
POINTER_TABLE = map_text(
    """%at = getelementptr ptr, ptr @functions, i32 %x
    %function = load ptr, ptr %at
    %y = call float %function(float 2.25)""",
    source="i32",
    globals_="""
    declare float @sqrtf(float)
    define internal float @negate(float %x) {
      %y = fneg float %x
      ret float %y
    }
    @functions = internal constant [3 x ptr] [ptr @sqrtf, ptr @negate, ptr @sqrtf]""",
)
JUMP_TABLE = map_text(
    "%f = sitofp i32 %x to float\nswitch i32 %x, label %case0 ["
    + " ".join(f"i32 {n}, label %case{n}" for n in range(1, 20))
    + "]\n"
    + "".join(f"case{n}:\n%y{n} = fdiv float {n}.5, %f\nbr label %join\n" for n in range(20))
    + "join:\n%y = phi float "
    + ", ".join(f"[%y{n}, %case{n}]" for n in range(20)),
    source="i32",
)


def apply(text, x, target=None):
    program = Program(map_plan(text, len(x), x.dtype.name, target or x.dtype.name))
    return program.run([x])[0]


def load_code(code, symbol="kernel"):
    return Program(plan(kernels=(Kernel(symbol, code, 1, 0),)))


@pytest.mark.parametrize("linkage", ["private", ""], ids=["direct", "through the GOT"])
def test_constant_data(linkage):
    y = apply(TABLE_LOOKUP.replace("LINKAGE", linkage), np.int32([2, 0, 1]), "float32")
    assert y.tolist() == [3.5, 1.5, 2.5]


def test_table_of_function_pointers():
    assert apply(POINTER_TABLE, np.int32([0, 1, 2]), "float32").tolist() == [1.5, -2.25, 1.5]


def test_jump_table():
    x = np.arange(1, 20, dtype=np.int32)
    assert b".rela.rodata" in object_code(JUMP_TABLE, "x86_64")
    assert np.array_equal(apply(JUMP_TABLE, x, "float32"), np.float32(x + 0.5) / np.float32(x))


def test_each_object_has_its_own_symbols():
    count = 200
    text = map_text("%y = load volatile float, ptr @own", globals_="@own = constant float N.0")
    program = Program(
        plan(
            kernels=tuple(kernel(text.replace("N.0", f"{n}.0"), 1) for n in range(count)),
            arguments=(floats(),),
            results=(floats(),) * count,
            tasks=tuple(launch(n, argument(0), result(n)) for n in range(count)),
        )
    )
    assert program.run([np.zeros((), np.float32)]) == list(range(count))


LIBM = {
    **{name: getattr(np, name) for name in ["exp", "exp2", "expm1", "log", "log1p", "tanh"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "sqrt", "floor", "ceil", "trunc"]},
    **dict.fromkeys(["rint", "nearbyint", "roundeven"], np.rint),
    "round": lambda x: np.floor(x + 0.5),
    "exp10": lambda x: 10**x,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "atan2 T 1.5": lambda x: np.arctan2(x, 1.5),
    "pow T 1.5": lambda x: x**1.5,
    "fmod T 1.5": lambda x: x % 1.5,
    "fmin T 1.5": lambda x: np.fmin(x, 1.5),
    "fmax T 1.5": lambda x: np.fmax(x, 1.5),
    "fma T 1.5 T 2.0": lambda x: x * 1.5 + 2,
    "ldexp i32 3": lambda x: x * 8,
}


@pytest.mark.parametrize(("dtype", "llvm_type", "suffix"), FLOATS)
@pytest.mark.parametrize("call", LIBM)
def test_libm(call, dtype, llvm_type, suffix):
    name, *rest = call.replace("T", llvm_type).split()
    types, values = [llvm_type, *rest[::2]], ["%x", *rest[1::2]]
    operands = ", ".join(f"{t} {v}" for t, v in zip(types, values, strict=True))
    text = map_text(
        f"%y = call {llvm_type} @{name}{suffix}({operands}) nobuiltin",
        llvm_type,
        llvm_type,
        f"declare {llvm_type} @{name}{suffix}({', '.join(types)})",
    )
    assert f"{name}{suffix}\0".encode() in object_code(text)
    x = np.array([0.25, 0.5, 1.75, 2.5, 3.5], dtype)
    np.testing.assert_allclose(apply(text, x), LIBM[call](x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "t", "suffix"), FLOATS)
def test_sincos(dtype, t, suffix):
    text = map_text(
        f"""%out = getelementptr {t}, ptr %b1, i64 %i
        %other = alloca {t}
        call void @sincos{suffix}({t} %x, ptr %out, ptr %other)
        %sin = load {t}, ptr %out
        %cos = load {t}, ptr %other
        %y = fdiv {t} %sin, %cos""",
        t,
        t,
        f"declare void @sincos{suffix}({t}, ptr, ptr)",
    )
    x = np.array([0.25, 1.0], dtype)
    np.testing.assert_allclose(apply(text, x), np.tan(x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("name", "operand", "expected"),
    [("memcpy", "ptr %from", 7), ("memmove", "ptr %from", 7), ("memset", "i32 1", 0x01010101)],
)
def test_memory_functions(name, operand, expected):
    text = map_text(
        f"""%copy = alloca i32
        call ptr @{name}(ptr %copy, {operand}, i64 4) nobuiltin
        %y = load i32, ptr %copy""",
        "i32",
        "i32",
        f"declare ptr @{name}(ptr, {operand.split()[0]}, i64)",
    )
    assert apply(text, np.int32([7])).tolist() == [expected]


def convert(x, helper, source, target, dtype):
    call = f"%y = call {target} @{helper}({source} %x)"
    return apply(map_text(call, source, target, f"declare {target} @{helper}({source})"), x, dtype)


def assert_same_floats(actual, expected):
    bits = f"uint{8 * actual.itemsize}"
    is_number = ~np.isnan(expected)
    assert np.array_equal(~np.isnan(actual), is_number)
    assert np.array_equal(actual[is_number].view(bits), expected[is_number].view(bits))


@pytest.mark.parametrize(
    ("helper", "llvm_type", "dtype"),
    [("__extendhfsf2", "float", "float32"), ("__extendhfdf2", "double", "float64")],
)
def test_every_f16_widens_exactly(helper, llvm_type, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_same_floats(convert(x, helper, "half", llvm_type, dtype), x.astype(dtype))


@pytest.mark.parametrize(
    ("helper", "source", "wide", "target", "narrow"),
    [
        ("__truncsfhf2", "float", np.float32, "half", np.float16),
        ("__truncdfhf2", "double", np.float64, "half", np.float16),
        ("__truncsfbf2", "float", np.float32, "bfloat", ml_dtypes.bfloat16),
        ("__truncdfbf2", "double", np.float64, "bfloat", ml_dtypes.bfloat16),
    ],
)
def test_narrowing_rounds_to_nearest_even_at_every_boundary(helper, source, wide, target, narrow):
    infinity = int(np.array(np.inf, narrow).view(np.uint16))
    bits = np.arange(infinity, dtype=np.uint16)
    exact = bits.view(narrow).astype(wide)
    steps = np.diff(exact)
    ties = exact + np.append(steps, steps[-1]) / 2
    extremes = np.array([np.inf, np.finfo(wide).max, np.finfo(wide).smallest_subnormal], wide)
    x = np.concatenate([exact, np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), extremes])
    expected = np.concatenate([bits, bits, bits + bits % 2, bits + 1, [infinity, infinity, 0]])
    x = np.concatenate([x, -x, np.array([np.nan], wide)])
    y = convert(x, helper, source, target, np.dtype(narrow).name)
    assert np.array_equal(y[:-1].view(np.uint16), np.concatenate([expected, expected + 0x8000]))
    assert np.isnan(y[-1])


def test_code_is_not_writable():
    text = map_text("%y = ptrtoint ptr @kernel to i64", "i64", "i64")
    program = Program(map_plan(text, 1, "int64", "int64"))
    (address,) = program.run([np.int64([0])])[0]
    mappings = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    extents = {
        range(*(int(bound, 16) for bound in extent.split("-"))): permissions
        for extent, permissions, *_ in mappings
    }
    assert [mode for extent, mode in extents.items() if int(address) in extent] == ["r-xp"]


def test_unknown_symbol_is_named():
    text = map_text("%y = call float @cbrtf(float %x)", globals_="declare float @cbrtf(float)")
    with pytest.raises(ValueError, match="kernel 'kernel': unknown symbol 'cbrtf'"):
        load_code(object_code(text))


def test_unknown_relocation_is_named():
    code = bytearray(object_code(TABLE_LOOKUP.replace("LINKAGE", "")))
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    headers = [struct.unpack_from("<IIQQQ", code, table + 64 * n) for n in range(count)]
    relocations = next(offset for _, kind, _, _, offset in headers if kind == 4)
    struct.pack_into("<I", code, relocations + 8, 999)
    with pytest.raises(ValueError, match="relocation type 999 against 'table' is not supported"):
        load_code(bytes(code))


def test_mutable_data_is_refused():
    text = map_text("%y = load float, ptr @state", globals_="@state = global float 1.0")
    with pytest.raises(ValueError, match=r"section '\.data' is neither code nor constant data"):
        load_code(object_code(text))


@pytest.mark.parametrize("symbol", ["absent", "table"])
def test_entry_must_be_a_function(symbol):
    with pytest.raises(ValueError, match=f"kernel '{symbol}': the code does not define"):
        load_code(object_code(TABLE_LOOKUP.replace("LINKAGE", "")), symbol)


def test_code_for_another_architecture_is_refused():
    (other,) = {"x86_64", "aarch64"} - {host_architecture()}
    with pytest.raises(ValueError, match="for another architecture"):
        load_code(object_code(DOUBLE, other))


def test_every_truncation_is_refused():
    code = object_code(POINTER_TABLE)
    for size in range(len(code)):
        with pytest.raises(ValueError, match="ELF object"):
            load_code(code[:size])


def test_damaged_objects_load_or_are_refused():
    whole = map_plan(POINTER_TABLE, 1)
    code = whole.kernels[0].code
    loaded = 0
    for position in range(len(code)):
        for value in (0x00, 0x01, 0x7F, 0xFF):
            damaged = code[:position] + bytes([value]) + code[position + 1 :]
            with contextlib.suppress(ValueError):
                Program(replace(whole, kernels=(Kernel("kernel", damaged, 1, 0),)))
                loaded += 1
    assert 0 < loaded < 4 * len(code)
