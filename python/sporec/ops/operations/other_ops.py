"""Primitives that change a parameter, or only how a value is differentiated."""

from sporec.ops import functional as F
from sporec.ops._primitive import Plain


class Assign(Plain, function=F.assign): ...


class AssignAdd(Plain, function=F.assign_add): ...


class AssignSub(Plain, function=F.assign_sub): ...


class Depend(Plain, function=F.depend): ...


class Partial(Plain, function=F.partial): ...


class StopGradient(Plain, function=F.stop_gradient): ...
