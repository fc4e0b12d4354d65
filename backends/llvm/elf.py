"""Renames sections of a 64-bit little-endian ELF object.

LLVM puts the vector constants that it makes in sections of its own choosing, and has no setting for that.
"""

import struct

_TABLE_OFFSET, _TABLE_SHAPE = 0x28, 0x3A
"""In the file's header: e_shoff, and then e_shentsize, e_shnum and e_shstrndx."""
_FLAGS, _EXTENT, _ENTRY_SIZE = 0x08, 0x18, 0x38
"""In a section's header: sh_flags, sh_offset and sh_size, and sh_entsize."""
_ALLOCATED = 2


def rename_read_only_data(code: bytes, section: str) -> bytes:
    """Every .rodata section gets the name, through a longer copy of the table of names at the file's end."""
    (table,) = struct.unpack_from("<Q", code, _TABLE_OFFSET)
    stride, count, names_index = struct.unpack_from("<3H", code, _TABLE_SHAPE)
    names_extent = table + names_index * stride + _EXTENT
    start, size = struct.unpack_from("<2Q", code, names_extent)
    names = code[start : start + size] + section.encode() + b"\0"

    renamed = bytearray(code)
    struct.pack_into("<2Q", renamed, names_extent, len(code), len(names))
    for header in range(table, table + count * stride, stride):
        (name,) = struct.unpack_from("<I", code, header)
        if names.startswith(b".rodata", name):
            struct.pack_into("<I", renamed, header, size)
            # No longer mergeable, like the other sections of that name.
            struct.pack_into("<Q", renamed, header + _FLAGS, _ALLOCATED)
            struct.pack_into("<Q", renamed, header + _ENTRY_SIZE, 0)
    return bytes(renamed) + names
