"""Lengths of time, written like `90m` or `1d12h`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from blueprints.validation.faults import described, refusal

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# Kubernetes keeps several of these in 32 bits.
_MAX_DAYS = 3650


def seconds(duration: str) -> int:
    parts = re.findall(r"(\d+)([dhms])", duration)
    return sum(int(count) * _UNIT_SECONDS[unit] for count, unit in parts)


def _duration(text: Any) -> Any:
    if not isinstance(text, str) or not re.fullmatch(r"([0-9]{1,9}[dhms]){1,4}", text):
        raise refusal(
            f"{described(text)} is not a length of time",
            "give whole numbers with units, such as 90m, 2h or 1d12h",
        )
    if not 0 < seconds(text) <= _MAX_DAYS * _UNIT_SECONDS["d"]:
        raise refusal(f"{described(text)} is out of range", f"give from 1s to {_MAX_DAYS}d")
    return text


Duration = Annotated[str, BeforeValidator(_duration)]
