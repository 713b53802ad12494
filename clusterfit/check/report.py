"""The outcome of a check, and the three ways to print it."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clusterfit.check.files import FILE_UNREADABLE
from clusterfit.findings import Finding, Unchecked

SCHEMA_VERSION = 1
_COLOURS = {"error": "red", "warning": "yellow", "unchecked": "cyan"}


class Report(NamedTuple):
    """`checked` counts workloads, those that were checked only in part included."""

    checked: int
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def exit_status(self, fail_on: str = "error") -> int:
        if any(finding.rule == FILE_UNREADABLE.id for finding in self.findings):
            return 2
        counted = {
            "error": self.errors,
            "warning": self.findings,
            "unchecked": self.findings or self.unchecked,
        }
        return 1 if counted[fail_on] else 0

    def summary(self) -> str:
        errors = len(self.errors)
        counts = (
            (self.checked, "workload"),
            (errors, "error"),
            (len(self.findings) - errors, "warning"),
        )
        checked, *found = (f"{number} {noun}{'s' * (number != 1)}" for number, noun in counts)
        return f"{checked} checked: {', '.join(found)}, {len(self.unchecked)} unchecked"

    def as_text(self, paint: Callable[[str, str], str] = lambda word, _: word) -> str:
        """`paint` takes a word and the name of a colour."""
        lines = []
        for result in self._in_order():
            level = result.severity if isinstance(result, Finding) else "unchecked"
            start = f"{_printable(result.file)}:{result.line}: {paint(level, _COLOURS[level])}:"
            if isinstance(result, Finding):
                lines.append(f"{start} {_printable(result.message)}  [{result.rule}]")
                lines.append(f"  fix: {_printable(result.fix)}")
            else:
                lines.append(f"{start} {_printable(result.reason)}")
        return "\n".join(lines)

    def as_json(self) -> str:
        keys = ("rule", "severity", "file", "line", "message", "fix")
        return json.dumps(
            {
                "schema_version": SCHEMA_VERSION,
                "checked": self.checked,
                "unchecked": [
                    {"file": each.file, "line": each.line, "reason": each.reason}
                    for each in self.unchecked
                ],
                "findings": [{key: getattr(each, key) for key in keys} for each in self.findings],
            },
            indent=2,
        )

    def as_github(self) -> str:
        """Workflow commands, which GitHub Actions shows at the lines of a pull request."""
        lines = []
        for result in self._in_order():
            if isinstance(result, Finding):
                level, title = str(result.severity), result.rule
                body = f"{_data(result.message)}%0Afix: {_data(result.fix)}"
            else:
                level, title, body = "notice", "unchecked", _data(result.reason)
            file = _data(result.file).replace(":", "%3A").replace(",", "%2C")
            lines.append(f"::{level} file={file},line={result.line},title={title}::{body}")
        return "\n".join(lines)

    def _in_order(self) -> Iterator[Finding | Unchecked]:
        results: list[Finding | Unchecked] = [*self.findings, *self.unchecked]
        return iter(sorted(results, key=lambda result: (result.file, result.line)))


def _printable(text: str) -> str:
    """Text from a file must not be invisible, start a line of its own or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _data(text: str) -> str:
    return _printable(text).replace("%", "%25")
