"""Rewritten Python behaves as the original."""

import ast
import linecache
import traceback

import pytest

from capture.tracing import cases, is_rewritten, trace
from sporec._capture import Guards, configure, converted, functions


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
