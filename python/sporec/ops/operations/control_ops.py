"""Primitives that loop."""

from sporec.ops import _control
from sporec.ops._primitive import Plain


class WhileLoop(Plain, function=_control.while_loop): ...


class ForiLoop(Plain, function=_control.fori_loop): ...


class Scan(Plain, function=_control.scan): ...
