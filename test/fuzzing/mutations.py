"""Ways to damage data. Each takes bytes and a `random.Random`, and knows at most their syntax."""

import contextlib
import json
import re
import sqlite3

EDGES = [0, 1, 2, 3, 7, 33, 64, 65, 255, 4097, -1, -2, -(2**31), -(2**63), 10**30]
EDGES += [2**bits + step for bits in (16, 31, 32, 40, 63, 64) for step in (-1, 0)]
_ODD = [None, True, 0.5, float("inf"), float("nan"), "", "1", "/", "\0", "\udc80", "x" * 9000]
_ODD += [[], [[]], [None], {}, {"": 0}]
_DEPTHS = [40, 140, 400, 900, 30_000]
_COPIES = [2, 2, 2, 3, 70, 1000]
_LARGEST = 1 << 18  # bytes that copies may add


def _number(old, rng):
    return rng.choice([rng.choice(EDGES), old + rng.choice([-64, -1, 1, 64]), old * 2])


def _copies(size, rng):
    return min(rng.choice(_COPIES), 2 + _LARGEST // (size + 1))


def of_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    if data[at : at + 32] == bytes(32):  # little is to be found in padding
        at = rng.randrange(len(data[:at].rstrip(b"\0")) + 1)
    size = rng.choice([1, 1, 2, 4, 8])
    old, order = data[at : at + size], rng.choice(["little", "little", "big"])
    number = int.from_bytes(old, order)
    match rng.randrange(10):
        case 0:
            return data[:at]
        case 1:
            new = rng.choice([b"", old * 2, rng.randbytes(size) + old])
        case 2 | 3:
            new = rng.randbytes(size)
        case 4 | 5 | 6:
            new = (number ^ 1 << rng.randrange(8 * size)).to_bytes(size, order)
        case _:
            new = (_number(number, rng) % 256**size).to_bytes(size, order)
    return data[:at] + new + data[at + size :]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)


def of_tree(tree, rng):
    """Changes lists and dicts in place, and returns the root."""
    places = list(_places(root := [tree]))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    old, chance = holder[key], rng.random()
    if chance < 0.15 and holder is not root:
        del holder[key]
    elif chance < 0.4:
        holder[key] = rng.choice(_ODD)
    elif type(old) is int:
        holder[key] = _number(old, rng)
    elif type(old) is list and chance < 0.7:
        holder[key] = old * _copies(len(str(old)), rng)
    else:
        holder[key] = json.loads(json.dumps(other[other_key]))
    return root[0]


def of_json(data, rng):
    try:
        tree = json.loads(data)
    except ValueError:
        return of_bytes(data, rng)
    if rng.random() < 0.95:
        return json.dumps(of_tree(tree, rng)).encode()
    holder, key = rng.choice(list(_places(root := [tree])))
    inner, holder[key], depth = json.dumps(holder[key]), "<here>", rng.choice(_DEPTHS)
    start, end = rng.choice(
        [("[", "]"), ('[{"kind": "loop", "condition": [3, 0], "body": ', "}]"), ('{"dict": ', "}")]
    )
    return json.dumps(root[0]).replace('"<here>"', start * depth + inner + end * depth).encode()


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _fields(data):
    """A protobuf message as pairs of a tag and a number or bytes. Nothing if it is no message."""
    fields, at = [], 0

    def varint():
        nonlocal at
        start, at = at, next(x + 1 for x in range(at, at + 10) if data[x] < 128)
        return sum((byte & 127) << 7 * n for n, byte in enumerate(data[start:at]))

    with contextlib.suppress(LookupError, StopIteration):
        while at < len(data):
            if (tag := varint()) & 7 == 0:
                fields.append((tag, varint()))
            else:
                size = varint() if tag & 7 == 2 else {1: 8, 5: 4}[tag & 7]
                fields.append((tag, data[at : (at := at + size)]))
        return fields if at == len(data) and all(tag >> 3 for tag, _ in fields) else []
    return []


def field(tag, value):
    if isinstance(value, int):
        return _varint(tag) + _varint(value)
    return _varint(tag) + (_varint(len(value)) if tag & 7 == 2 else b"") + value


def of_protobuf(data, rng):
    """Changes one field, at any depth, and keeps the lengths around it right."""
    if data.startswith((b"{", b"[")):
        return of_json(data, rng)
    if not (fields := _fields(data)):
        return rng.choice([of_bytes(data, rng), of_text(data, rng), data * _copies(len(data), rng)])
    weights = [3 if isinstance(value, int) else len(value) ** 0.6 + 1 for _, value in fields]
    (at,) = rng.choices(range(len(fields)), weights)
    (tag, value), chance = fields[at], rng.random()
    if chance < 0.07:
        new = []
    elif chance < 0.14:
        new = [fields[at]] * _copies(len(field(tag, value)), rng)
    elif chance < 0.17:
        new = [(rng.randrange(1, 19) << 3 | tag & 7, value)]
    elif chance < 0.24:
        new = [(tag, rng.choice([x for other, x in fields if other & 7 == tag & 7]))]
    elif isinstance(value, int):
        new = [(tag, rng.choice([_number(value, rng), rng.randrange(42)]))]
    elif tag & 7 != 2:
        new = [(tag, rng.randbytes(len(value)))]
    elif chance < 0.25:
        for _ in range(rng.choice(_DEPTHS[:3])):
            value = field(tag, value)
        new = [(tag, value)]
    else:
        new = [(tag, of_protobuf(value, rng))]
    return b"".join(field(*each) for each in (*fields[:at], *new, *fields[at + 1 :]))


# The tokens of a kind may take each other's places.
_TOKENS = [
    rb"(?<![\w%#^])-?\d+|(?<=x)\d+",
    rb"%\w+",
    rb'"[^"\n]*"',
    rb"tensor<[^<>]*>",
    rb"(?:bf|f|i|ui)\d+\b",
    rb"(?<== )(?:array<[^<>]*>|\[[^=]*\]|[^,}\n]+)",
    rb"[a-z][\w.-]+",
    rb"[^\w\s]",
    rb"(?m)^.*\n",
]
_NESTS = [(b"[", b"]"), (b"tuple<", b">"), (b"a(", b")"), (b'"a.b"() ({', b"}) : () -> ()\n")]


def of_text(data, rng):
    tokens = list(re.finditer(rng.choice(_TOKENS[:6] * 2 + _TOKENS), data))
    if not tokens:
        return of_bytes(data, rng)
    token, chance = rng.choice(tokens), rng.random()
    if chance < 0.08:
        new = b""
    elif chance < 0.14:
        new = b", ".join([token[0]] * _copies(len(token[0]), rng))
    elif chance < 0.17:
        (start, end), depth = rng.choice(_NESTS), rng.choice(_DEPTHS)
        new = start * depth + token[0] + end * depth
    elif re.fullmatch(rb"-?\d{1,30}", token[0]):
        new = b"%d" % _number(int(token[0]), rng)
    else:
        new = rng.choice(tokens)[0]
    return data[: token.start()] + new + data[token.end() :]


def of_types(data, rng):
    """Changes a type wherever it stands, so that more than the parser has to notice."""
    old = rng.choice(re.findall(rb"tensor<[^<>]*>", data) or [b"i32"])
    *sizes, dtype = old.removeprefix(b"tensor<").removesuffix(b">").split(b"x")
    at, size = rng.randrange(len(sizes) + 1), b"%d" % abs(rng.choice(EDGES[:4] * 8 + EDGES))
    if rng.random() < 0.3:
        dtype = rng.choice(b"i1 i8 i32 i64 ui8 ui64 i4 f16 bf16 f32 f64 index complex<f32>".split())
    else:
        sizes[at : at + rng.choice([0, 1, 1])] = rng.choice([[size], [size], [size], [], [b"?"]])
    return data.replace(old, b"tensor<%b>" % b"x".join([*sizes, dtype]))


def of_attributes(data, rng):
    """Changes one op's attributes."""
    if not (found := list(re.finditer(rb"\{[\w.]+ = .*\}", data))):
        return of_text(data, rng)
    start, end = rng.choice(found).span()
    return data[:start] + of_text(data[start:end], rng) + data[end:]


def of_database(data, rng):
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        names = [x[1] for x in database.execute("PRAGMA table_info(INDEXES)")]
        name, row = rng.choice(names), f"ROW_ID = {rng.randrange(4)}"
        value = rng.choice([rng.choice(EDGES), f"{name} + 1", f"{name} * 2", "'x'", 0.5, "x'00'"])
        endless = (
            "WITH RECURSIVE r AS (SELECT * FROM OLD UNION ALL SELECT * FROM r) SELECT * FROM r"
        )
        rare = [
            f"DELETE FROM INDEXES WHERE {row}",
            f"ALTER TABLE INDEXES RENAME COLUMN {name} TO OTHER",
            f"ALTER TABLE INDEXES RENAME TO OLD; CREATE VIEW INDEXES AS {endless}",
        ]
        update = f"UPDATE OR REPLACE INDEXES SET {name} = {value} WHERE {row}"
        database.executescript(rng.choice(rare) if rng.random() < 0.1 else update)
        return database.serialize()


def any_of(*mutations):
    return lambda data, rng: rng.choice(mutations)(data, rng)
