"""Damages files a little. Each mutator takes bytes and a `random.Random`, and gives new bytes."""

import io
import json
import math
import pickletools
import re
import struct
import zipfile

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
    if len(data) <= 4:
        return rng.randbytes(rng.randrange(9))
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
    tree = json.loads(data)
    places = list(_places(tree))
    if rng.random() < 0.1 or not places:
        return mutate_text(data, rng)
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


def mutate_exported_graph(data, rng):
    """Most of such a file is notes that nobody reads, so this aims at the ops and their arguments."""
    tree, kind = json.loads(data), rng.random()
    if kind < 0.35:
        return mutate_json(data, rng)
    nodes = tree["graph_module"]["graph"]["nodes"]
    if kind < 0.45:
        rng.choice(nodes)["target"] = rng.choice(nodes)["target"]
        return json.dumps(tree).encode()
    arguments = [given for node in nodes for given in node["inputs"]]
    numbers = [(at, key) for at, key in _places(arguments) if key != "kind" and type(at[key]) in (int, float)]
    if kind < 0.6:
        rng.choice(arguments)["arg"] = rng.choice(arguments)["arg"]
    else:
        parent, key = rng.choice(numbers)
        parent[key] = rng.choice(FLOATS if isinstance(parent[key], float) else (*WIDE_EDGES, *range(-3, 9)))
    return json.dumps(tree).encode()


_ARRAY_TYPES = (
    "<f8",
    ">f4",
    "<f2",
    "<f16",
    "|i1",
    "<u8",
    ">i8",
    "|b1",
    "<c8",
    "|O",
    "<U1",
    "|V0",
    "|S4",
    "<M8[s]",
)


def mutate_npy(data, rng):
    """Mostly the header, whose stated length is kept right."""
    end, kind = data.index(b"\n", 10), rng.random()
    header, values = data[10:end].rstrip(), data[end + 1 :]
    if kind < 0.15:
        return mutate_bytes(data, rng)
    if kind < 0.35:
        values = mutate_bytes(values, rng)
    elif kind < 0.55:
        header = re.sub(rb"'[<|]\w+'", repr(rng.choice(_ARRAY_TYPES)).encode(), header)
        values *= 4
    else:
        header = mutate_text(header, rng)
    return data[:8] + struct.pack("<H", len(header) + 1) + header + b"\n" + values


def mutate_pickle(data, rng):
    """Mostly whole instructions."""
    if rng.random() < 0.3:
        return mutate_bytes(data, rng)
    found = list(pickletools.genops(data))
    ends = [start for _, _, start in found[1:]] + [len(data)]
    codes = [data[start:end] for (op, _, start), end in zip(found, ends, strict=True) if op.name != "FRAME"]
    at, kind = rng.randrange(len(codes)), rng.random()
    if kind < 0.4:
        at = rng.choice([index for index, code in enumerate(codes) if code[:1] in b"IJKM"])
        codes[at] = b"I%d\n" % rng.choice(WIDE_EDGES)
    elif kind < 0.5:  # a length, or a place in the memo, far beyond the file's size
        codes.insert(
            at, rng.choice((b"r", b"B", b"X", b"\x8e", b"\x96")) + struct.pack("<q", rng.choice(EDGES))
        )
    else:
        codes[at : at + rng.randrange(2)] = rng.sample(codes, rng.randrange(2))
    return b"".join(codes)


def mutate_archive(data, rng, mutators):
    """One member of a zip file, with its checksum kept right, or else the zip's own records.

    `mutators` has a pattern for members' names, and a mutator, in each row. Rows are equally likely.
    """
    kind = rng.random()
    if kind < 0.12:
        start = rng.choice((0, data.index(b"PK\1\2")))  # the latter is the directory
        return data[:start] + mutate_bytes(data[start:], rng)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = [([name for name in members if re.search(pattern, name)], mutate) for pattern, mutate in mutators]
    names, mutate = rng.choice([row for row in rows if row[0]])
    name = rng.choice(names)
    if kind < 0.14:
        del members[name]
    elif kind < 0.16:
        members[rng.choice(NAMES)] = members.pop(name)
    elif kind < 0.19:
        members[name] = rng.choice([b"", *members.values()])
    else:
        members[name] = mutate(members[name], rng)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def mutate_arrays(data, rng):
    """An .npz file, an .npy file or a pickle."""
    if data.startswith(b"PK"):
        return mutate_archive(data, rng, [("", mutate_npy)])
    return mutate_npy(data, rng) if data.startswith(b"\x93NUMPY") else mutate_pickle(data, rng)


def _mutate_torch_pickle(data, rng):
    return mutate_archive(data, rng, [(r"\.pkl$", mutate_pickle)])


def mutate_pt2(data, rng):
    graph = [(r"models/.*json$", mutate_exported_graph)] * 4
    records = [(r"weights_config\.json$", mutate_json), (r"_config\.json$", mutate_json)]
    values = [(r"/(weight|tensor)_\d+$", mutate_bytes), (r"weights/model\.pt$", _mutate_torch_pickle)]
    return mutate_archive(data, rng, [*graph, *records, *values])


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
