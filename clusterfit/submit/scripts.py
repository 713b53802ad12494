"""Whether the script that a command starts will be there when the job runs."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from blueprints.common.jobs import Job
from blueprints.validation.faults import nearest, quoted
from clusterfit.errors import InputError
from generators.jobs.archive import Archive

_SCRIPT = re.compile(r"[\w./][\w./-]{0,250}\.(py|sh)")
# With these, a command may make its script, or run it in another folder.
_HARD_TO_FOLLOW = re.compile(r"[;&|$\n]|(^| )(-m|-C|--chdir|--directory|--no-python)\b")


def _script(command: Sequence[str]) -> str | None:
    words = " ".join(command).split(" ")
    for index, word in enumerate(words):
        if _SCRIPT.fullmatch(word):
            # A program with no slash in its name is looked for on the PATH.
            on_path = "/" not in word and (index == 0 or words[:index] == ["bash", "-c"])
            is_value = index > 0 and words[index - 1].startswith("--")
            return None if on_path or is_value else word
        if _HARD_TO_FOLLOW.search(word):
            return None
    return None


def refuse_script_left_behind(job: Job) -> None:
    """For a job with no source on an example image, which holds nobody's code."""
    script = _script(job.command)
    if script and Path(script).is_file() and not script.startswith(tuple(job.mounts.values())):
        cause = f"{quoted(script)} is on this machine, and would not reach the cluster"
        raise InputError(cause, "add `--source .`, or give an --image that holds it")


def refuse_script_missing_from(archive: Archive, job: Job) -> None:
    script = _script(job.command)
    path = posixpath.normpath(script or "/")
    if path.startswith(("/", "../")):
        return
    # A folder on the way may be a link.
    if any(part.as_posix() in archive.sizes for part in (Path(path), *Path(path).parents)):
        return
    scripts = [name for name in archive.sizes if name.endswith((".py", ".sh"))]
    same_name = (name for name in scripts if Path(name).name == Path(path).name)
    near = next(same_name, None) or nearest(path, scripts)
    fix = f"write {quoted(near)}" if near else "write its path from the source folder"
    cause = f"the job starts in its source folder, where there is no {quoted(path)}"
    raise InputError(cause, f"{fix}, or see that .gitignore does not list it")
