"""Textual pass pipelines, in which sporec's passes and MLIR's may be mixed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from sporec_dialects.mlir import PassManager, ir
from sporec_passes import passes
from sporec_passes.pipeline import aim

_MODULE = "builtin.module"
_DEEPEST = 32  # of brackets
_CLOSING = {"(": ")", "{": "}", "[": "]", '"': '"', "'": "'"}
_ELEMENT = re.compile(r"([\w.-]+)\s*(?:\{(?P<options>.*)\}|\((?P<nested>.*)\))?", re.DOTALL)
_NEEDS_ANCHOR = re.compile(r"restricted to '([^']+)'")


class PipelineError(Exception):
    """The pipeline's text is wrong, whatever the input."""


@dataclass(frozen=True)
class Step:
    name: str
    run: Callable[[ir.Module], None]  # leaves the module verified
    aim: Callable[[ir.Module], bool] = lambda _: False  # sets its target, if it has one


def parse(text: str) -> list[Step]:
    """Gives a step for each pass. Call this in the context in which they will run."""
    if re.search("[\ud800-\udfff]", text):
        raise PipelineError(f"the pipeline {text!a} is not UTF-8")
    steps = []
    for anchors, name, options in _passes(text, ()):
        if anchors[:1] in ((_MODULE,), ("any",)):
            anchors = anchors[1:]
        if name in passes():
            steps.append(_own_step(anchors, name, options))
        else:
            steps.append(Step(name, _upstream_step(anchors, name, options)))
    return steps


def _passes(text: str, anchors: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Yields the anchors around each pass, its name and its options."""
    for element in _split(text, ","):
        match = _ELEMENT.fullmatch(element)
        if not match:
            raise PipelineError(f"cannot read '{element}' as a pass or a nested pipeline")
        if match["nested"] is None:
            yield anchors, match[1], match["options"] or ""
        else:
            yield from _passes(match["nested"], (*anchors, match[1]))


def _split(text: str, separators: str) -> list[str]:
    """Splits outside brackets and quotes."""
    parts = [""]
    awaited: list[str] = []
    for character in text:
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif character in _CLOSING and not (awaited and awaited[-1] in "\"'"):
            awaited.append(_CLOSING[character])
        if len(awaited) > _DEEPEST:
            raise PipelineError(f"the pipeline nests more than {_DEEPEST} deep")
        if character in separators and not awaited:
            parts.append("")
        else:
            parts[-1] += character
    if awaited:
        raise PipelineError(f"'{text}' lacks a closing {awaited[-1]}")
    return [part.strip() for part in parts if part.strip()]


def _own_step(anchors: tuple[str, ...], name: str, text: str) -> Step:
    if anchors:
        raise PipelineError(f"{name} runs on the whole module, not within {anchors[-1]}")
    known = passes()[name].options
    options = {}
    for option in _split(text, " \t\n"):
        key, equals, value = option.partition("=")
        if key not in known:
            raise PipelineError(
                f"{name} has no option '{key}' (it has: {', '.join(known) or 'none'})"
            )
        if value and _CLOSING.get(value[0]) == value[-1] and value[0] in "{\"'":
            value = value[1:-1]
        options[key] = value if equals else "true"
    return Step(name, partial(_run_own, name, options), partial(aim, name, **options))


def _run_own(name: str, options: dict[str, str], module: ir.Module) -> None:
    passes()[name].run(module, **options)
    module.operation.verify()


def _upstream_step(
    anchors: tuple[str, ...], name: str, options: str
) -> Callable[[ir.Module], None]:
    text = f"{name}{{{options}}}" if options else name
    for anchor in reversed((_MODULE, *anchors)):
        text = f"{anchor}({text})"
    try:
        manager = PassManager.parse(text)
    except ValueError as error:
        # Like mlir-opt, nest a pass that runs on one kind of op.
        if not anchors and (needed := _NEEDS_ANCHOR.search(str(error))):
            return _upstream_step((needed[1],), name, options)
        if "does not refer to a registered pass" in str(error):
            raise PipelineError(f"unknown option or pass '{name}'") from None
        raise PipelineError(f"{name}: {str(error).strip().splitlines()[0]}") from None
    return lambda module: manager.run(module.operation)
