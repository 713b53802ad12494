"""Fixes for batch scripts."""

import re
from typing import NamedTuple

from blueprints.resolved.site import Site
from clusterfit.check.fixes.editor import Editor
from clusterfit.check.fixes.task import Choices, only
from clusterfit.check.fixes.variables import assigned_xla_flags, remove_xla_flags
from clusterfit.findings import Finding

_PARTITION = re.compile(r"""\s(?:--part\w*(?:=|\s+)|-p\s*)["']?([^\s"']+)""")
_GPU_REQUEST = re.compile(r"^#SBATCH\s.*(?:--gres[=\s]+\S*gpu|--gpus|\s-G)", re.MULTILINE)


class ScriptTask(NamedTuple):
    finding: Finding
    editor: Editor
    site: Site
    choices: Choices


def partition_missing(task: ScriptTask) -> None:
    text = task.editor.file.rewritten
    start = text.line_starts[task.finding.line - 1]
    found = _PARTITION.search(text.text, start, (text.text + "\n").index("\n", start))
    if found is None:
        return
    partitions = task.site.partitions
    names = [partition.name for partition in partitions]
    kept = ",".join(name for name in found[1].split(",") if name in names)
    if _GPU_REQUEST.search(text.text):
        names = [partition.name for partition in partitions if partition.gpus]
    new = task.choices.pool or kept or only("partition", names, "--pool")
    task.editor.splice(*found.span(1), new)
    task.editor.steps.append(f"set the partition to {new}")


def xla_flags(task: ScriptTask) -> None:
    text = task.editor.file.text
    remove_xla_flags(task.editor, task.finding, assigned_xla_flags(text, 0, len(text)))
