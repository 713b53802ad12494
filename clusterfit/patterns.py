"""Regular expressions that are compiled when first used. A check has many, and needs few."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`. Call the result's own methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Deferred(pattern, flags))
