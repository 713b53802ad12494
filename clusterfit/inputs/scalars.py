"""What an unquoted YAML word means to Kubernetes, whose parser differs from PyYAML's."""

import re
from functools import lru_cache

NULLS = frozenset({"", "~", "null", "Null", "NULL"})

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(NULLS),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE"), False),
    **dict.fromkeys(("on", "On", "ON"), True),
    **dict.fromkeys(("off", "Off", "OFF"), False),
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|(?P<integer>0|[1-9][0-9]*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?)"
)
_LONGEST_NUMBER = 64


@lru_cache(maxsize=4096)
def kubernetes_scalar(word: str) -> str | int | float | bool | None:
    """The value of a plain scalar. Times and dates stay text; `no` and `y` do not."""
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "0123456789+-." or len(word) > _LONGEST_NUMBER:
        return word
    digits = word.replace("_", "")
    number = _NUMBER.fullmatch(digits)
    if not number:
        return word
    if number["octal"]:
        return int(digits, 8)
    return int(digits, 0) if number["integer"] else float(digits)


def verbatim_scalar(word: str) -> str | None:
    """A plain scalar as it was written, unless it is a null."""
    return None if word in NULLS else word
