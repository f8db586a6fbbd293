"""The guards of rewritten Python notice exactly what it has read."""

import threading
import types

import pytest

from capture.tracing import cases, trace
from sporec._capture import Guards, converted, depend_on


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
