"""`--input-shape`: the sizes that a model's file leaves open."""

import re
from collections.abc import Sequence

from sporec._importing.graph import Input

Shape = tuple[int, ...]

_NAMELESS = ("", "?")  # dimensions that have nothing to do with each other


def settled_shapes(inputs: Sequence[Input], options: Sequence[str]) -> list[Shape]:
    """Each option sizes an input, or a dimension. A dimension has one size in all inputs."""
    shapes, sizes = dict[str, Shape](), dict[str, tuple[int, str]]()

    def settle(dimension: str, size: int, option: str) -> None:
        first, source = sizes.setdefault(dimension, (size, option))
        if first != size:
            raise ValueError(
                f"the dimension {dimension!r} is {first} by {source!r}, but {size} by {option!r}"
            )

    for option in options:
        name, shape = _parsed(option, inputs)
        if own := _input_named(name, shape, inputs):
            if not own.fits(shape):
                raise ValueError(f"--input-shape {option!r} does not fit the input, which is {own}")
            if shapes.setdefault(name, shape) != shape:
                raise ValueError(f"--input-shape gives the input {name!r} two shapes")
            for dimension, size in zip(own.shape or (), shape, strict=False):
                if isinstance(dimension, str) and dimension not in _NAMELESS:
                    settle(dimension, size, option)
        elif name not in _dimensions(inputs):
            raise ValueError(f"the model has no input or dimension {name!r}{_listed(inputs)}")
        elif len(shape) != 1:
            raise ValueError(f"the dimension {name!r} takes one size, not {option!r}")
        else:
            settle(name, shape[0], option)

    known: dict[int | str, int] = {name: size for name, (size, _) in sizes.items()}
    settled = [
        x._replace(shape=shapes.get(x.name, x.shape and tuple(known.get(d, d) for d in x.shape)))
        for x in inputs
    ]
    _refuse_open(settled)
    return [tuple(map(int, x.shape or ())) for x in settled]


def _parsed(option: str, inputs: Sequence[Input]) -> tuple[str, Shape]:
    """A name may hold any character, so the last "=" ends it. An only input needs none."""
    name, equals, text = option.rpartition("=")
    text = text.strip("[]() ").removesuffix(",")
    sizes = [size.strip() for size in re.split("[,x]", text)] if text else []
    if not (equals or len(inputs) == 1) or not all(re.fullmatch("[0-9]{1,18}", x) for x in sizes):
        raise ValueError(
            f"--input-shape needs INPUT=SIZE,SIZE,... or DIMENSION=SIZE, with whole numbers, got "
            f"{option!r}{_listed(inputs)}"
        )
    return name if equals else inputs[0].name, tuple(map(int, sizes))


def _input_named(name: str, shape: Shape, inputs: Sequence[Input]) -> Input | None:
    """If a dimension has that name too, it takes a single size that the input cannot."""
    own = next((x for x in inputs if x.name == name), None)
    is_dimension = own and name in _dimensions(inputs) and len(shape) == 1 and not own.fits(shape)
    return None if is_dimension else own


def _dimensions(inputs: Sequence[Input]) -> list[str]:
    sizes = (size for x in inputs for size in x.shape or ())
    return [*dict.fromkeys(x for x in sizes if isinstance(x, str) and x not in _NAMELESS)]


def _refuse_open(inputs: Sequence[Input]) -> None:
    unsettled = [x for x in inputs if x.shape is None or any(isinstance(d, str) for d in x.shape)]
    if not unsettled:
        return
    message = f"the model leaves sizes open: give --input-shape {unsettled[0].name}=SIZE,SIZE,..."
    if names := _dimensions(unsettled):
        message += f", or --input-shape DIMENSION=SIZE for {', '.join(map(repr, names))}"
    raise ValueError(message + _listed(inputs))


def _listed(inputs: Sequence[Input]) -> str:
    return "".join(f"\n  input {x.name}: {x}" for x in inputs)
