"""The writes of rewritten Python are recorded, and can be refused or undone."""

import pytest

from capture.tracing import trace
from sporec._capture import Guards, converted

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
