"""Damages files a little. Each mutator takes bytes and a `random.Random`, and gives new bytes."""

import json
import math
import re
import struct

EDGES = (0, 1, -1, 2, 3, 7, -2, 127, 128, 255, 256, 65536, 10**6, 2**30, 2**31 - 1, -(2**31))
WIDE_EDGES = (*EDGES, 2**32, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 1e-30, 1e-45, 1e30, 3e38, math.inf, -math.inf, math.nan)
NAMES = ("", "*/ x /*", '"', "a\nb", "??/", "\\", "слой", "層", "\x1b[2J", "\u202e", "\0", "%s{}", "x" * 5000)
_TOKEN = re.compile(r'"[^"\n]*"|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|[A-Za-z_][\w.-]*|\s+|.')
_NUMBERS = (
    *map(str, WIDE_EDGES),
    "0.0",
    "1.0e-40",
    "1.0e+40",
    "1.0e+999",
    "nan",
    "inf",
    "9" * 30,
    "9" * 5000,
)


def mutate_bytes(data, rng):
    """Mostly whole words, so that a flatbuffer's offsets, counts and scales change and the rest holds."""
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at, kind = rng.randrange(len(data) - 4), rng.random()
        word = at - at % 4
        if kind < 0.3:
            changed[at] = rng.choice((rng.randrange(256), rng.randrange(8), data[at] ^ 1 << rng.randrange(8)))
        elif kind < 0.6:
            struct.pack_into("<i", changed, word, rng.choice(EDGES))
        elif kind < 0.85:
            (old,) = struct.unpack_from("<I", changed, word)
            struct.pack_into("<I", changed, word, (old + rng.choice((-4, -1, 1, 2, 4))) % 2**32)
        elif kind < 0.97:
            struct.pack_into("<f", changed, word, rng.choice(FLOATS))
        else:
            return bytes(changed[:at])
    return bytes(changed)


def mutate_text(data, rng):
    """Mostly a token for another of its sort, which gets past the lexer."""
    if rng.random() < 0.05:
        return mutate_bytes(data, rng)
    tokens = _TOKEN.findall(data.decode())
    numbers = [at for at, token in enumerate(tokens) if token[-1].isdigit() and not token[0].isalpha()]
    words = [at for at, token in enumerate(tokens) if token[0].isalpha() or token[0] == '"']
    at, kind = rng.randrange(len(tokens)), rng.random()
    if kind < 0.4 and numbers:
        tokens[rng.choice(numbers)] = rng.choice((rng.choice(_NUMBERS), str(rng.randrange(12))))
    elif kind < 0.65:
        tokens[rng.choice(words)] = tokens[rng.choice(words)]
    elif kind < 0.7:
        tokens[rng.choice(words)] = json.dumps(rng.choice(NAMES), ensure_ascii=False)
    elif kind < 0.8:
        del tokens[at : at + rng.choice((1, 1, 2, 3, 4, 50))]
    elif kind < 0.86:
        tokens.insert(at, rng.choice(tokens))
    elif kind < 0.89:
        tokens.insert(
            at, rng.choice(("[", "{", "(", "tensor<", "builtin.module(", "builtin.module {")) * 2000
        )
    else:
        lines = "".join(tokens).split("\n")
        taken = lines.pop(rng.randrange(len(lines)))
        for _ in range(rng.randrange(3)):
            lines.insert(rng.randint(0, len(lines)), taken)
        tokens = ["\n".join(lines)]
    return "".join(tokens).encode()


def _places(tree):
    """Every (container, key)."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def mutate_json(data, rng):
    if rng.random() < 0.1:
        return mutate_text(data, rng)
    tree = json.loads(data)
    places = list(_places(tree))
    (parent, key), kind = rng.choice(places), rng.random()
    if kind < 0.15:
        del parent[key]
    elif kind < 0.5:
        alike = [other[at] for other, at in places if at == key]
        parent[key] = json.loads(json.dumps(rng.choice(alike)))
    elif kind < 0.8 and isinstance(parent[key], str):
        parent[key] = rng.choice((*NAMES, "\ud800"))
    elif kind < 0.8:
        parent[key] = rng.choice((*WIDE_EDGES, *FLOATS, 10**400))
    else:
        parent[key] = rng.choice((None, True, [], {}, [[]], [1] * 100, [0], [-1], [None], "1", 1.5))
    return json.dumps(tree).encode()


def _fields(message):
    """Every (message, field) that is set, at any depth."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(inner)


def mutate_protobuf(model, rng):
    """Changes one field of a message in place."""
    places = list(_fields(model))
    message, field = rng.choice(places)
    value, kind = getattr(message, field.name), rng.random()
    repeated = hasattr(value, "extend")
    if kind < 0.1 or (field.message_type and not repeated):
        message.ClearField(field.name)
    elif repeated and (kind < 0.3 or field.message_type):
        if rng.random() < 0.5:
            del value[rng.randrange(len(value))]
        else:
            value.append(rng.choice(value))
    else:
        old = value[0] if repeated else value
        if isinstance(old, str):
            alike = [getattr(other, field.name) for other, same in places if same is field]
            new = rng.choice(NAMES) if kind < 0.45 else rng.choice(alike)
            new = new if isinstance(new, str) else rng.choice(new)
        elif isinstance(old, bytes):
            new = mutate_bytes(old, rng) if len(old) > 4 else rng.randbytes(len(old))
        elif isinstance(old, float):
            new = rng.choice(FLOATS)
        elif field.enum_type:
            new = rng.choice(field.enum_type.values).number
        else:
            new = rng.choice((*(WIDE_EDGES if field.type == field.TYPE_INT64 else EDGES), *range(13)))
        if repeated:
            value[rng.randrange(len(value))] = new
        else:
            setattr(message, field.name, new)
