"""Removes flags and variables that no longer exist or do harm, and sets those that are needed."""

import re

from clusterfit.check.fixes.editor import Editor, NotFixedError
from clusterfit.check.fixes.launch_text import LaunchText
from clusterfit.check.fixes.resources import accelerator_of
from clusterfit.check.fixes.task import Task
from clusterfit.check.rules.runtime.jaxlib import table
from clusterfit.findings import Finding
from clusterfit.kubernetes.readers.values import mappings, word

Stretch = tuple[int, int]

_ASSIGNMENT = re.compile(r"""XLA\w{0,60}\+?=(\\?"[^"]*+"|'[^']*+'|\S++)""")
_FLAG = re.compile(r"(?<![\w-])--(\w++)")
_INTERFACE = re.compile(r"(\w+_SOCKET_IFNAME)\b.*\beth0\b")
_VALUE = r"""(?:=[^\s"'\\]*+)?"""


def xla_flags(task: Task) -> None:
    file = task.editor.file
    for pods in task.pod_sets() or task.workload.pod_sets:
        for container in pods.pod.main_containers:
            stretches = [
                stretch
                for node in LaunchText(task, container).scalars
                for stretch in assigned_xla_flags(file.text, node.start, node.end)
            ]
            for entry in mappings(container.source, "env"):
                if "XLA" in word(entry, "name") and isinstance(entry.get("value"), str):
                    node = file.entry(entry, "value")[1].target
                    stretches.append((node.start, node.end))
            remove_xla_flags(task.editor, task.finding, stretches)


def assigned_xla_flags(text: str, start: int, end: int) -> list[Stretch]:
    """The values that a script gives to XLA_FLAGS, or to a variable of a like name."""
    return [found.span(1) for found in _ASSIGNMENT.finditer(text, start, end)]


def remove_xla_flags(editor: Editor, finding: Finding, stretches: list[Stretch]) -> None:
    """Remove the flags that the finding names and that some jaxlib has had."""
    names = [name for name in _FLAG.findall(finding.message) if name in table().flags]
    if not names:
        raise NotFixedError(
            "no jaxlib has had these flags, so they may be meant for something else"
        )
    if finding.severity != "error":
        editor.mark_unsafe("the image's jaxlib may still have these flags")
    flag = rf"--(?:{'|'.join(names)})(?!\w){_VALUE}"
    row = re.compile(rf"(?<![\w-]){flag}(?:[ \t]++{flag})*+")
    for start, end in stretches:
        for found in row.finditer(editor.file.text, start, end):
            editor.splice(*_with_blanks(editor.file.text, found, start, end), "", variables=True)
            editor.steps += (f"remove --{name}" for name in _FLAG.findall(found[0]))


def _with_blanks(text: str, flags: re.Match[str], start: int, end: int) -> Stretch:
    """The flags with their line if they are alone on it, or else with the blanks on one side."""
    before, after = text[start : flags.start()], text[flags.end() : end]
    indent = len(before) - len(before.rstrip(" \t"))
    rest = re.match(r"[ \t]*+(\\\n|\n|$)?", after)
    if rest and rest[1] is not None and before.rstrip(" \t").endswith("\n"):
        return flags.start() - indent - 1, flags.end() + len(rest[0].removesuffix("\n"))
    if indent and not before.rstrip(" \t").endswith("\n"):
        return flags.start() - indent, flags.end()
    return flags.start(), flags.end() + len(after) - len(after.lstrip(" \t"))


def remove_variable(task: Task) -> None:
    """Only where removing is the whole repair."""
    task.editor.mark_unsafe("the variable may have been set on purpose")
    name = task.finding.fix.removeprefix("remove ")
    for pods in task.pod_sets():
        for container in pods.pod.main_containers:
            entries = mappings(container.source, "env")
            indexes = [
                index
                for index, entry in enumerate(entries)
                if word(entry, "name") == name and entry.line_of("value") == task.finding.line
            ]
            if indexes:
                task.editor.remove_items(container.source, "env", indexes, f"remove {name}")


def socket_interface(task: Task) -> None:
    """A pod on its own network has one interface to the others."""
    found = _INTERFACE.search(task.finding.fix)
    if found is None:
        return
    name = found[1]
    for pods in task.pod_sets():
        for container in pods.pod.main_containers:
            text, steps = LaunchText(task, container), len(task.editor.steps)
            text.change(name, lambda _: "eth0")
            is_left_out = len(task.editor.steps) == steps and name not in container.env
            if is_left_out and name.startswith("CCOM") and accelerator_of(container):
                task.editor.update(container.source, {"env": [{"name": name, "value": "eth0"}]})


def unexpanded(task: Task) -> None:
    """With no shell, only Kubernetes fills a variable, and it knows only `$(NAME)`."""
    named = re.search(r"\$\((\w+)\)", task.finding.fix)
    if named is None:
        return
    pattern = re.compile(rf"\$(?:\{{{named[1]}\}}|{named[1]}\b)")
    for pods in task.pod_sets():
        for container in pods.pod.main_containers:
            for node in LaunchText(task, container).words:
                if node.line == task.finding.line:
                    for found in pattern.finditer(task.editor.file.text, node.start, node.end):
                        task.editor.splice(*found.span(), named[0], variables=True)
                        task.editor.steps.append(f"write {found[0]} as {named[0]}")
