"""Keeps what looks like a secret out of results, which end up in logs and pull requests."""

import re
from collections.abc import Iterable

from clusterfit.launch.programs import Launch
from clusterfit.patterns import regex

HIDDEN = "***"
_MIN_LENGTH = 6
_ENDING = r"(?:token|secret|passw(?:or)?d|credentials?|api.?key|access.?key|[-_]key)(?:_id)?"
_NAME = regex(rf"{_ENDING}$", re.IGNORECASE)
_SETTING = regex(rf"""{_ENDING}(?:=["']?| (?!-))([^\s"';]+)""", re.IGNORECASE)
_SHAPE = regex(
    r"(?<=://)[^/\s@]{1,500}(?=@)|(?<=[?&])(?:[\w-]*(?:signature|token|key|sig))=[^\s&\"]+"
    r"|\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|A[KS]IA[A-Z0-9]{16}|sk-[\w-]{20,})",
    re.IGNORECASE,
)


def secret_values(launches: Iterable[Launch]) -> list[str]:
    """The values of variables and options whose names speak of a secret, longest first."""
    values: set[str] = set()
    for launch in launches:
        variables = {**launch.script.variables, **launch.env}
        values.update(variables[name].raw for name in filter(_NAME.search, variables))
        # A word may be a whole script, with its assignments.
        text = " ".join([word.raw for command in launch.commands for word in command.words])
        values.update(_SETTING.findall(text))
    return sorted((value for value in values if len(value) >= _MIN_LENGTH), key=len, reverse=True)


def hide(text: str, values: list[str]) -> str:
    for value in values:
        text = text.replace(value, HIDDEN)
    return _SHAPE.sub(HIDDEN, text)
