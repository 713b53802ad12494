"""Write the rule reference from the rules themselves.

Usage: python scripts/rule_reference.py > docs/reference/rules.md
"""

import sys
from collections.abc import Iterator

from clusterfit.check import rulebook
from clusterfit.findings import Rule

INTRODUCTION = """\
# Rules

<!-- Generated: python scripts/rule_reference.py > docs/reference/rules.md -->

Each finding of `clusterfit check` ends with one of these ids. They do not change between releases.
[Checking jobs](../guides/checking.md) says how to run the command and how to silence a finding.
"""


def paragraphs(rule: Rule) -> Iterator[str]:
    yield rule.summary
    source = f"<{rule.source}>" if rule.source.startswith("https://") else rule.source
    yield f"- Repair: {rule.repair}\n- Source: {source}"


def reference() -> str:
    parts = [INTRODUCTION.rstrip()]
    for family, rules in rulebook.FAMILIES.items():
        parts.append(f"## {family}")
        for rule in rules:
            parts += f"### {rule.id}", *paragraphs(rule)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    sys.stdout.write(reference())
