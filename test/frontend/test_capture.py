"""Rewritten Python behaves as the original, and its guards notice exactly what it has read."""

import ast
import importlib.util
import itertools
import linecache
import sys
import textwrap
import threading
import traceback
import types

import pytest

from sporec._capture import Guards, configure, converted, depend_on, functions

PRELUDE = """\
import argparse, collections, contextlib, dataclasses, enum, functools, logging, math, os, random
import time, types
import numpy as np
from library import Cell, Tensor, Dense, Layers, apply, wrap
"""
LIBRARY = """
from sporec._capture import converted, depend_on

class Tensor:
    _guarded_by_identity = True
    def __init__(self, value=0): self.value = value
    def __iadd__(self, other):
        self.value += other
        return self
    def __repr__(self): raise AssertionError("a guard must not show a tensor")

class Cell:
    _guards_itself = True
    _unguarded = frozenset(["_cache"])
    _mode = False
    def __call__(self, *args): return converted(self.construct)(*args)
    @property
    def mode(self):
        depend_on(self, "_mode")
        return self._mode

class Dense(Cell):
    def __init__(self): self.rate, self.sizes, self.weight, self._cache = 0.1, [1], Tensor(), {}
    def construct(self): return self.rate

class Layers(Cell):
    def __init__(self, *cells): self._cells = dict(enumerate(cells))
    def __iter__(self): return iter(self._cells.values())
    def __getitem__(self, index): return self._cells[index]

def apply(function): return function()
def wrap(function): return lambda: converted(function)()
"""
_numbers = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports source text as a module, with stand-ins for the library's classes."""
    library = types.ModuleType("sporec_stand_ins")
    exec(LIBRARY, vars(library))
    monkeypatch.setitem(sys.modules, "library", library)

    def load_source(source):
        name = f"user{next(_numbers)}"
        path = tmp_path / f"{name}.py"
        path.write_text(PRELUDE + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load_source


def trace(function, *args, writes=None):
    guards = Guards(([] if writes is None else writes).append)
    with guards.recording():
        return guards, converted(function)(*args)


def is_rewritten(function):
    with Guards(print).recording():
        return isinstance(converted(function), types.FunctionType)


def cases(text):
    """Blocks of source, each after a line `## title`."""
    blocks = [block.split("\n", 1) for block in text.split("\n## ")[1:]]
    return pytest.mark.parametrize("source", [pytest.param(b, id=title) for title, b in blocks])


@cases(r'''
## comprehensions
N, x = 3, [5, 6]
def f():
    return [x for x in x], {i: [j * N for j in range(i)] for i in range(N) if i}, sum(i for i in x)
## walrus
G = 0
def f():
    global G
    found = [last := i * 2 for i in range(3)]
    return found, last, (G := 7), G
## match
class Color(enum.Enum): RED, BLUE = 1, 2
@dataclasses.dataclass
class Point: x: int; y: int
def kind(value):
    match value:
        case Color.RED: return "red"
        case Point(0, y=y) if y > 1: return y
        case [first, *rest]: return first, rest
        case {"k": v, **others}: return v, others
        case _: return None
def f(): return [kind(v) for v in (Color.RED, Color.BLUE, Point(0, 2), [1, 2], {"k": 1, "j": 2})]
## try and with
log = []
@contextlib.contextmanager
def section(name):
    log.append(name)
    try: yield name
    finally: log.append("end")
def f():
    try:
        with section("a") as a, section("b"): {}[a]
    except KeyError as error: log.append(repr(error))
    else: log.append("no")
    try: undefined
    except NameError as error: log.append(str(error))
    return log
## generators
def inner(n):
    received = yield n
    return received
def outer(): yield (yield from inner(1))
def f():
    g = outer()
    return next(g), g.send(5)
## coroutines
async def twice(n): return 2 * n
def f():
    async def main(): return await twice(4)
    try: main().send(None)
    except StopIteration as stop: return stop.value
## nested classes
SIZE = 2
def f():
    @dataclasses.dataclass
    class Inner:
        """Text."""
        SIZE: int = 5
        double = SIZE * 2
        __hidden = 3
        def get(self): return SIZE, self.SIZE, self.__hidden
    class Child(Inner):
        def get(self): return super().get()
    return Child().get(), Inner.double, repr(Inner()), Child.get.__qualname__, Inner.__doc__
## decorators
def scaled(by):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs): return by * function(*args, **kwargs)
        return wrapper
    return decorate
@scaled(2)
@scaled(3)
def g(a): return a
def f():
    @scaled(5)
    def h(): return g(1)
    return h(), h.__name__
## arguments
def g(a, /, b=2, *rest, function=3, self=0, **more): return a, b, rest, function, self, more
def f(): return g(1), g(*[1, 2, 3], function=4, self=5, **{"a": 6}), functools.partial(g, 1)(b=0)
## f-strings
WIDTH, table = 6, {"k": 1.5}
def f(): return f"{table['k']:>{WIDTH}.2f} {WIDTH=} {table!r}"
## del
box, table, row, G = types.SimpleNamespace(a=1), {"a": 1, "b": 2}, [1, 2, 3, 4], 1
def f():
    global G
    local = 1
    del box.a, table["a"], row[:2], local, G
    return box, table, row, "G" in globals()
## augmented and annotated assignment
box, row, G, order = types.SimpleNamespace(a=1, b=[]), [1, 2], 1, []
def note(value):
    order.append(value)
    return value
def f():
    global G
    G += 2; box.a *= 5; box.b += [1]
    row[note(-1)] -= note(3)
    row[note(0)] = note(9)
    box.c: Undefined = 4
    local: Undefined
    for G in range(2): pass
    box.d, (row[0], *G) = 1, (2, 3, 4)
    return box, row, G, order
## private names
__scale = 1
_Base__scale = 2
class Base:
    def __init__(self): self.__value = 3
    def __twice(self, __n): return __n * __scale
    def get(self): return self.__twice(self.__value), Base.__name__, [self.__value for _ in "a"]
def f(): return Base().get(), vars(Base())
## super
class A:
    def __new__(cls, *args): return super().__new__(cls)
    def __init__(self, n): self.n = n
    @classmethod
    def make(cls): return cls(1)
    @staticmethod
    def same(x): return x
    @property
    def size(self): return self.n
class B(A):
    def __init__(self, n): super().__init__(n + 1)
    @classmethod
    def make(cls): return super().make()
    @property
    def size(self): return super().size and super().same(self.n * 2)
def f(): return B.make().size, B.same(1)
## closures
def counter():
    n = 0
    def step():
        nonlocal n
        def inner():
            nonlocal n
            n += 1
        inner()
        return n
    return step
step = counter()
def f(): return step(), step(), counter()()
## recursion
def fact(n): return n * fact(n - 1) if n else 1
def f(): return fact(5)
## lambdas on one line
a, b, c = lambda: 1, lambda: 2, lambda x: lambda: x + 3
def f(): return a(), b(), c(1)()
## the frame
def f(a=1):
    b = math.floor(2.5)
    return sorted(locals()), sorted(vars()), eval("a + b"), globals()["__name__"] == __name__
## special methods
class Bag:
    def __init__(self): object.__setattr__(self, "data", {})
    def __getattr__(self, name):
        if name in self.data: return self.data[name]
        raise AttributeError(name)
    def __setattr__(self, name, value): self.data[name] = value
    def __getitem__(self, key): return key
    def __setitem__(self, key, value): self.data[str(key)] = value
    def __call__(self, n): return n + 1
bag = Bag()
def f():
    bag.a = 1; bag.a += 1; bag[1:2] = 3
    return bag.data, bag[1:, ..., 2], bag(1), hasattr(bag, "z"), getattr(bag, "z", 4)
## descriptors
class Doubled:
    def __get__(self, obj, cls): return cls.__name__ if obj is None else obj.raw * 2
    def __set__(self, obj, value): obj.raw = value
class Holder:
    value = Doubled()
    @functools.cached_property
    def once(self): return [1]
    @property
    def p(self): return self.raw
    @p.setter
    def p(self, value): self.raw = -value
h = Holder()
def f():
    h.value = 2; h.p += 1
    return h.value, Holder.value, h.once is h.once
## library containers
Pair = collections.namedtuple("Pair", "a b")
pair, groups, tally = Pair(1, 2), collections.defaultdict(list), collections.Counter()
queue, array = collections.deque([1, 2]), np.arange(4)
def f():
    groups["a"].append(pair.a); tally["x"] += pair[1]; tally.update("xy"); queue.rotate()
    array[1:3] += 1
    return groups, tally, queue[0], pair._replace(a=5), array.tolist(), array.shape, list[int]
## imports
def f():
    import os.path as p
    from math import pi as half_turn, tau
    return p.basename("a/b"), half_turn, tau
## callbacks
words = ["bb", "a"]
def size(word): return len(word)
def f(): return sorted(words, key=size), list(map(size, words)), max(words, key=lambda w: size(w))
## errors
class Plain: pass
plain, table = Plain(), {}
def message(function):
    try: function()
    except Exception as error: return repr(error)
def f():
    return [message(g) for g in (
        lambda: plain.absent, lambda: Plain.absent, lambda: math.absent, lambda: plain[0],
        lambda: table[[]], lambda: table[1], lambda: plain(), lambda: Plain(1), lambda: message(),
        lambda: getattr(plain, 1), lambda: None.x, lambda: table.get([]), lambda: table[([],)],
    )]
''')
def test_rewritten_code_behaves_as_the_original(load, source):
    expected = load(source).f()
    module = load(source)
    assert is_rewritten(module.f)
    assert repr(trace(module.f)[1]) == repr(expected)

    with Guards(print).recording():
        outliving = converted(load(source).f)
    assert repr(outliving()) == repr(expected)


# Each ends in three lines: an unrelated change, a change that matters, and its description.
@cases(r"""
## global
SCALE, OTHER = 2, 3
def f(): return SCALE
OTHER = 4
SCALE = 5
SCALE changed from 2 to 5
## shadowed builtin
def f(): return abs(-1)
other = 1
abs = 3
abs changed from nothing to 3
## free variable
def make(a, b): return lambda: a, lambda: b
f, g = make(1, 2)
g.__closure__[0].cell_contents = 3
f.__closure__[0].cell_contents = 3
a changed from 1 to 3
## item
config = {"scale": 2, "words": ["a"]}
def f(): return config["scale"]
config["words"].append("b"); config["new"] = 1
config["scale"] = 5
config['scale'] changed from 2 to 5
## absent item
config = {}
def f(): return config.get("scale", 1)
config["other"] = 1
config["scale"] = None
config['scale'] changed from nothing to None
## element
rows = [[1], [2], [3]]
def f(): return rows[1][0]
rows[0][0] = 9; rows.append(1)
rows[1][0] = 9
rows[1][0] changed from 2 to 9
## last element
row = [1, 2]
def f(): return row[-1]
row[0] = 9
row.append(2)
len(row) changed from 2 to 3
## removed element
row = [1, 2]
def f(): return row[1]
row[0] = 9
row.pop()
row[1] changed from 2 to nothing
## iterated container
data = {"a": ([1], 2)}
def f(): return [v for v in data.values()]
data["a"][0][0] = 1
data["a"][0][0] = 1.0
data['a'][0][0] changed from 1 to 1.0
## order of keys
data = {"a": 1, "b": 2}
def f(): return list(data)
data["b"] = data.pop("b")
data["a"] = data.pop("a")
the members of data changed
## set
names = {"a"}
def f(): return "a" in names
names.add("a")
names.clear(); names.add("b")
the members of names changed
## array
table = np.array([0.0, np.nan])
def f(): return table[0]
table[1] = np.nan
table[0] = -0.0
the contents of table changed
## shape of an array
table = np.zeros(4)
def f(): return table.shape
table[0] = 1
table.resize((2, 2), refcheck=False)
table.shape changed from (4,) to (2, 2)
## chain of attributes
net = types.SimpleNamespace(block=types.SimpleNamespace(rate=0.1, other=1))
def f(): return net.block.rate
net.block.other = 2; net.block.rate = float("0.1")
net.block.rate = 0.2
net.block.rate changed from 0.1 to 0.2
## link of a chain
net = argparse.Namespace(block=argparse.Namespace(rate=0.1))
def f(): return net.block.rate
net.other = 2
net.block = argparse.Namespace(rate=0.1)
net.block changed to another Namespace
## through a local
layers = [types.SimpleNamespace(rate=1, other=1)]
def f():
    for layer in layers: return layer.rate
layers[0].other = 2
layers[0].rate = 2
layers[0].rate changed from 1 to 2
## class attribute
class Base: rate = other = 1
class Child(Base): pass
def f(): return Child().rate
Base.other = 2
Base.rate = 2
Child.rate changed from 1 to 2
## shadowed class attribute
class Config: rate = 1
config = Config()
def f(): return config.rate
config.other = 2
config.rate = 2
config.rate changed from nothing to 2
## slot
@dataclasses.dataclass(slots=True)
class Config: rate: int; other: int
config = Config(1, 1)
def g(c): return c.rate
def f(): return g(config)
config.other = 2
config.rate = True
config.rate changed from 1 to True
## probed attribute
config = types.SimpleNamespace()
def f(): return hasattr(config, "bias")
config.other = 1
config.bias = 1
config.bias changed from nothing to 1
## module attribute
settings = types.ModuleType("settings"); settings.RATE = 1
def f(): return settings.RATE
settings.OTHER = 1
settings.RATE = 2
settings.RATE changed from 1 to 2
## imported name
import library; library.RATE = 1
def f():
    from library import RATE
    return RATE
library.OTHER = 1
library.RATE = 2
sporec_stand_ins.RATE changed from 1 to 2
## property
class Config:
    @property
    def rate(self): return self.raw * 2
config = Config(); config.raw = 1
def f(): return config.rate
config.other = 1
config.raw = 2
config.raw changed from 1 to 2
## __getattr__ and __getitem__
class Config:
    def __init__(self): self.data = {"a": 1, "b": 1}
    def __getattr__(self, name): return self[name]
    def __getitem__(self, name): return self.data[name]
config = Config()
def f(): return config.a
config.data["b"] = 2
config.data["a"] = 2
config.data['a'] changed from 1 to 2
## dictionary with attributes
class Config(dict): __getattr__ = dict.__getitem__
config = Config(a=1)
def f(): return config.a
other = 1
config["a"] = 2
config['a'] changed from 1 to 2
## operator
SCALE = 1
class Scale:
    def __rmul__(self, x): return x * SCALE
scale = Scale()
def f(): return 2 * scale
other = 1
SCALE = 2
SCALE changed from 1 to 2
## operator of a new object
config = types.SimpleNamespace(rate=1)
class Scale:
    def __init__(self): self.config = config
    def __rmul__(self, x): return x * self.config.rate
def make(c):
    scale = Scale(); scale.config = c
    return scale
given = types.SimpleNamespace(rate=1)
def f(): return 2 * make(given)
other = 1
given.rate = 2
given.rate changed from 1 to 2
## comparison
@dataclasses.dataclass
class Config: rate: int
config = Config(1)
def f(): return config == Config(1)
other = 1
config.rate = 2
config.rate changed from 1 to 2
## pattern
class Kinds: A = 1
def f():
    match 1:
        case Kinds.A: return 1
Kinds.B = 2
Kinds.A = 2
Kinds.A changed from 1 to 2
## named tuple
pair = collections.namedtuple("Pair", "a b")([1], 2)
def f(): return pair.a[0]
other = 1
pair.a[0] = 2
pair[0][0] changed from 1 to 2
## method
class Net:
    def step(self): return 1
net = Net()
def f(): return net.step()
Net.other = 1
Net.step = lambda self: 2
net.step changed to another function
## inherited method
class Base:
    def step(self): return 1
class Net(Base):
    def step(self): return super().step()
def f(): return Net().step()
Base.other = 1
Base.step = lambda self: 2
super().step changed to another function
## defaults
def f(a=1): return a
f.other = 1
f.__defaults__ = (2,)
f.__defaults__ changed from (1,) to (2,)
## code
def f(): return 1
f.other = 1
f.__code__ = (lambda: 2).__code__
the code of f changed to another code
## partial
config = {"a": 1}
f = functools.partial(lambda c: c["a"], config)
g = f; f = lambda: g()
other = 1
config["a"] = 2
g.args[0]['a'] changed from 1 to 2
## constructor
RATE = 1
class Made:
    def __init__(self): self.rate = RATE
def f(): return Made().rate
other = 1
RATE = 2
RATE changed from 1 to 2
## callback
config = {"a": 1, "b": 1}
def key(x): return config["a"]
def f(): return sorted([1], key=key), apply(lambda: 1)
config["b"] = 2
config["a"] = 2
config['a'] changed from 1 to 2
## no source
config = {"a": 1}
exec("def g(): return [config['a'] for _ in 'x']")
def f(): return g()
other = 1
config["a"] = 2
config['a'] changed from 1 to 2
## opaque
settings = types.ModuleType("settings"); settings.RATE = 1
def f(): return settings.RATE
f._sporec_opaque = True
settings.OTHER = 1
settings.RATE = 2
settings.RATE changed from 1 to 2
## wrapped by the standard library
RATE = 1
@contextlib.contextmanager
def rate(): yield RATE
def f():
    with rate() as r: return r
other = 1
RATE = 2
RATE changed from 1 to 2
## wrapped by the library
calls, net = [], Dense()
def g(): calls.append(1)
wrapped = wrap(g), wrap(net)
def f(): return wrapped[0](), wrapped[1]()
calls.append(1)
net.rate = 0.2
function.rate changed from 0.1 to 0.2
## given to a library
config = types.SimpleNamespace(inner=types.SimpleNamespace(a=[1]), log=logging.Logger("a"))
def f(): return repr([config])
config.log.setLevel(3)
config.inner.a.append(2)
len(config.inner.a) changed from 1 to 2
## environment
environ = collections.UserDict(a="1")
def f(): return environ.get("a")
other = 1
environ["a"] = "2"
environ.data['a'] changed from '1' to '2'
## library cell
class Net(Cell):
    def construct(self):
        self.calls += 1
        return self.dense(), self.mode
net = Net(); net.dense, net.calls = Dense(), 0
def f(): return net()
net.other = net.dense._cache["k"] = net.dense.weight.value = 1
net.dense.sizes[0] = 2
net.dense.sizes[0] changed from 1 to 2
## library property
net = Dense()
def f(): return net.mode
net.rate = 1
net._mode = True
net._mode changed from nothing to True
## nested lists of cells
stages = Layers(Layers(Dense()), Dense())
def f():
    for stage in stages: return [layer() for layer in stage]
stages[1].rate = 1
stages[0][0].rate = 1
stages._cells[0]._cells[0].rate changed from 0.1 to 1
## tensor
weight = Tensor()
def f():
    global weight
    weight += 1
    return weight.value
weight.value = 5
weight = Tensor()
weight changed to another Tensor
""")
def test_guards_notice_what_was_read_and_nothing_else(load, source):
    *setup, unrelated, change, description = source.strip().split("\n")
    module = load("\n".join(setup))
    guards, _ = trace(module.f)
    assert guards.hold(), guards.changed()
    exec(unrelated, vars(module))
    assert guards.hold(), guards.changed()
    assert guards.changed() == ""
    exec(change, vars(module))
    assert not guards.hold()
    assert guards.changed() == description


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ("10**9", "10**9", True),
        ("'a' * 5000", "'a' * 5000", True),
        ("(1, (2.5, 'a'))", "(1, (2.5, 'a'))", True),
        ("float('nan')", "float('nan')", True),
        ("np.float32(2)", "np.float32(2)", True),
        ("1", "1.0", False),
        ("1", "True", False),
        ("0.0", "-0.0", False),
        ("(1,)", "(True,)", False),
        ("[1]", "[1]", False),
    ],
)
def test_equal_values_hold(load, old, new, holds):
    module = load(f"value = {old}\ndef f(): return value")
    guards, _ = trace(module.f)
    module.value = eval(new, vars(module))
    assert [guards.hold(), guards.hold()] == [holds, holds]


STATE = """
class Box:
    shared = 0
    def __init__(self): self.n, self.log = 0, []
    def __repr__(self): return repr((sorted(vars(self).items()), Box.shared))
box, calls, stats, seen, array, N = Box(), [0], {"n": 0}, {1}, np.zeros(2), 0
groups = collections.defaultdict(list)
def state():
    return repr((box, calls, stats, seen, array, N, groups, f.__closure__[0].cell_contents))
def make(n):
    def f():
        global N
        nonlocal n
        STATEMENTS
    return f
f = make(0)
"""


@pytest.mark.parametrize(
    ("write", "name", "read", "holds_with_read"),
    [
        ("calls.append(1)", "calls.append()", "len(calls)", False),
        ("calls[0] += 1", "calls[0]", "calls[0]", False),
        ("box.n += 1", "box.n", "box.n", False),
        ("box.shared += 1", "box.shared", "box.shared", False),
        ("Box.shared += 1", "Box.shared", "box.shared", False),
        ("box.log += [1]", "box.log", "bool(box.log)", False),
        ("stats['n'] += 1", "stats['n']", "[*stats.values()]", False),
        ("stats.update(n=5)", "stats.update()", "stats['n']", False),
        ("seen.add(2)", "seen.add()", "2 in seen", False),
        ("array[0] = 1", "array[0]", "array.sum()", False),
        ("n += 1", "n", "n", False),
        ("N += 1", "N", "N", False),
        ("del stats['n']", "stats['n']", "len(stats)", False),
        ("box.n = Box(); box.n.n = 1", "box.n", "box.n.n", True),
        ("box.new = []", "box.new", "box.new", True),
        ("setattr(box, 'n', 4)", "box.n", "box.n", True),
        ("del box.n", "box.n", "hasattr(box, 'n')", True),
        ("stats['m'] = object()", "stats['m']", "stats['m']", True),
        ("calls.clear(); calls.append(object())", "calls.clear()", "[*calls]", True),
        ("N = object()", "N", "N", True),
        ("(n := object())", "n", "n", True),
    ],
)
def test_own_writes(load, write, name, read, holds_with_read):
    for statements, holds in [(write, True), (f"{write}; {read}", holds_with_read)]:
        module, writes = load(STATE.replace("STATEMENTS", statements)), []
        before = module.state()
        guards, _ = trace(module.f, writes=writes)
        assert writes[0] == name
        assert guards.hold() is holds, guards.changed()
        guards.undo()
        assert module.state() == before

    module = load(STATE.replace("STATEMENTS", f"{read.replace('.n.n', '.n')}; {write}"))
    if "new" not in write and "'m'" not in write:
        assert not trace(module.f)[0].hold()


def test_a_write_can_be_refused(load):
    def refuse(name):
        raise PermissionError(name)

    for statement in ["box.n = 1", "calls.append(1)", "N += 1", "groups[1]", "calls.pop()"]:
        module = load(STATE.replace("STATEMENTS", statement))
        before = module.state()
        with pytest.raises(PermissionError), Guards(refuse).recording():
            converted(module.f)()
        assert module.state() == before


def test_new_objects_and_tensors_updated_in_place_are_not_writes(load):
    module = load("""
        class Box: pass
        net, weights = Dense(), [Tensor()]
        def f():
            box, row = Box(), []
            box.n = 1; row.append(box); row[0].n += 1
            net.weight += 1; weights[0] += 1
            return box
    """)
    writes = []
    guards, box = trace(module.f, writes=writes)
    box.n = 7
    assert (writes, guards.hold(), guards.is_outside(box)) == ([], True, False)
    assert guards.is_outside(module.net)


def test_a_stored_closure_is_guarded_by_a_later_trace(load):
    module = load("""
        def f():
            global stored
            config = {"a": 1}
            stored = lambda: config["a"]
            return config
        def g(): return stored()
    """)
    _, config = trace(module.f)
    guards, _ = trace(module.g)
    config["a"] = 2
    assert module.stored() == 2
    assert guards.changed() == "config['a'] changed from 1 to 2"


def test_arguments_and_nesting():
    config, row = types.SimpleNamespace(rate=1, size=[2]), [1]
    outer, inner = Guards(print), Guards(print)
    with outer.recording():
        with inner.recording():
            assert Guards.current() is inner
            inner.admit(config, "config")
            inner.admit(row, "row")
            converted(lambda c: c.rate)(config)
            depend_on(config, "size")
        assert Guards.current() is outer
        seen = []
        thread = threading.Thread(target=lambda: seen.append(Guards.current()))
        thread.start()
        thread.join()
    assert (Guards.current(), seen, converted(trace)) == (None, [None], trace)
    config.size.append(1)
    assert outer.hold()
    assert inner.changed() == "len(config.size) changed from 1 to 2"
    row[0] = config.rate = 2
    assert inner.changed() == "row[0] changed from 1 to 2"


def test_sources_of_fresh_values_are_named(load):
    module = load("""
        generator = np.random.default_rng(0)
        def f():
            np.random.rand(); generator.normal(); random.random(); random.randint(0, 1)
            time.time(); time.time(); next(iter([1])); np.ones(1)
    """)
    guards, _ = trace(module.f)
    assert guards.hold()
    assert guards.volatile == [
        *["numpy.random.rand", "numpy.random.normal", "random.random", "random.randint"],
        "time.time",
    ]


def test_tracebacks_point_at_the_users_lines(load):
    module = load("def g(x):\n    return 1 / x\ndef f():\n    return [\n        g(0)]")
    with pytest.raises(ZeroDivisionError) as caught:
        trace(module.f)
    frames = traceback.extract_tb(caught.tb)[-2:]
    assert [(f.name, f.filename, f.line) for f in frames] == [
        ("f", module.__file__, "g(0)]"),
        ("g", module.__file__, "return 1 / x"),
    ]


def test_edited_source_is_not_used(load, tmp_path):
    module = load("def f(): return 1\ndef g(): return 3")
    path = tmp_path / module.__file__
    path.write_text(path.read_text().replace("return 1", "return 22"))
    assert (is_rewritten(module.f), is_rewritten(module.g)) == (False, True)
    assert trace(module.f)[1] == 1


def test_asserts_that_pytest_rewrote():
    def checked(x):
        assert x > 0, "positive"
        return [x for _ in range(2) if x]

    assert is_rewritten(checked)
    assert trace(checked, 1)[1] == [1, 1]


def test_a_notebook_cell(monkeypatch):
    lines = ["import math\n", "def f(): return math.floor(1.5)\n"]
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, lines, "<cell 1>"))
    names = {"__name__": "__main__"}
    for piece in (lines[0], "\n" + lines[1]):
        exec(compile(piece, "<cell 1>", "exec"), names)
    assert is_rewritten(names["f"])
    assert trace(names["f"])[1] == 1


def test_a_further_transform_and_substitutes(load, monkeypatch):
    def return_the_name(node):
        node.body[-1].value.elts[0] = ast.Name("_sporec_extra", ast.Load())
        return node

    monkeypatch.setattr(functions, "settings", functions.settings)
    monkeypatch.setattr(functions, "_codes", {})
    configure(return_the_name, {"_sporec_extra": 5}, {abs: str})
    assert trace(load("def f(): return 0, abs(-1)").f)[1] == (5, "-1")
