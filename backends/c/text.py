"""Text from a model, made inert for C."""

import string

_HARMLESS = frozenset(string.ascii_letters + string.digits + " _-+.,:;/()[]<>=@#'!&|~^%$")
_LONGEST = 160


def harmless(text: str) -> str:
    """Without `*`, `?`, a backslash or a line break, nothing can end a comment or form a trigraph."""
    shown = text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
    return "".join(c if c in _HARMLESS else f"<U+{ord(c):04X}>" for c in shown)


def comment(text: str) -> str:
    return f"/* {harmless(text)} */"


def string_literal(text: str) -> str:
    plain = _HARMLESS | set("{}*")
    escaped = (chr(c) if chr(c) in plain else "\\n" if c == 10 else f"\\{c:03o}" for c in text.encode())
    return f'"{"".join(escaped)}"'
