"""Filling `envsubst` templates, which have to be filled before they can be parsed."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from clusterfit.errors import InputError
from clusterfit.inputs.text import MAX_FILE_BYTES

NAME = "[A-Za-z_][A-Za-z0-9_]*+"
_VARIABLE = re.compile(rf"\$(?:({NAME})|\{{({NAME})(?::?[-=][^{{}}\n$]*+)?\}})")
_BRACED = re.compile(r"\$\{([^{}\n$]*+)\}")
_WHOLE_VALUE = re.compile(
    rf"""(?:(?:^|[{{,])[ \t]*+(?:-[ ]++)?["']?[\w./-]++["']?:[ \t]*+\[?|^[ ]*+-[ ])[ \t]*+["']?"""
    rf"""\$\{{?({NAME})\}}?["']?[ \t]*+(?=[,}}\]#]|$)""",
    re.MULTILINE,
)


class Filled(NamedTuple):
    """The text with its variables filled. `added` has the lines that values brought, in order."""

    text: str
    added: tuple[int, ...] = ()

    def written_line(self, line: int) -> int:
        """The line of the file as written, for a line of the filled text."""
        return line - bisect_right(self.added, line)


def field_variables(text: str) -> set[str]:
    """Variables that are the whole value of a field. No shell fills those at run time."""
    lines = [line for line in text.split("\n") if "$" in line] if "$" in text else ()
    return {name for line in lines for name in _WHOLE_VALUE.findall(line)}


def fill(text: str, values: Mapping[str, str], file: str) -> Filled:
    """Replace `$NAME` and `${NAME}` for each name in `values`, and leave all others alone."""
    if not values or "$" not in text:
        return Filled(text)
    parts: list[str] = []
    added: list[int] = []
    position, line, size = 0, 1, len(text)
    for found in _VARIABLE.finditer(text):
        value = values.get(found[1] or found[2])
        if value is None:
            continue
        size += len(value) - len(found[0])
        if size > MAX_FILE_BYTES:
            cause = f"once filled, the file passes the limit of {MAX_FILE_BYTES // 2**20} MiB"
            raise InputError(cause, "give shorter values with --set", file)
        line += text.count("\n", position, found.start())
        added += range(line + 1, line + 1 + value.count("\n"))
        line += value.count("\n")
        parts += text[position : found.start()], value
        position = found.end()
    return Filled("".join([*parts, text[position:]]), tuple(added))


def without_braces(text: str) -> str:
    """`${NAME}` as `$NAME`, which YAML also accepts between `[ ]` and `{ }`."""
    return _BRACED.sub(lambda found: "$" + re.sub(r"\W.*", "_", found[1]), text)
