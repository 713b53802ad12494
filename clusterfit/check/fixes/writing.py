"""Puts fixed files on disk, or shows how they would change."""

import difflib
import io
import json
import os
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clusterfit.errors import InputError
from clusterfit.inputs.text import STDIN, decode, display_name


class Change(NamedTuple):
    """A file's bytes before and after. The path of standard input is `-`."""

    path: str
    old: bytes
    new: bytes


def write(changes: Sequence[Change]) -> None:
    """Write all the new files aside, and only then rename each into its place."""
    staged: list[tuple[Path, Path]] = []
    path = ""
    try:
        for change in changes:
            if change.path != STDIN:
                path = change.path
                _stage(change, staged)
        for temporary, target in staged:
            path = str(target)
            temporary.replace(target)
    except BaseException as error:
        for temporary, _ in staged:
            temporary.unlink(missing_ok=True)
        if isinstance(error, OSError):
            cause = f"the file cannot be written: {error.strerror}"
            raise InputError(cause, "check its folder and the disk, or use --diff", path) from None
        raise


def _stage(change: Change, staged: list[tuple[Path, Path]]) -> None:
    target = Path(change.path)
    # A link stays a link.
    target = target.resolve() if target.is_symlink() else target
    if not target.is_file():
        fix = "give it on standard input as -, or use --diff"
        raise InputError("this is not a regular file, so it cannot be edited", fix, change.path)
    status = target.stat()
    if not status.st_mode & 0o222:
        raise InputError("the file is read-only", "make it writable, or use --diff", change.path)
    if target.read_bytes() != change.old:
        raise InputError("the file changed while it was checked", "run this again", change.path)
    descriptor, name = tempfile.mkstemp(prefix=".clusterfit-", dir=target.parent)
    staged.append((Path(name), target))
    with os.fdopen(descriptor, "wb") as file:
        file.write(change.new)
        with suppress(PermissionError):
            os.fchown(descriptor, status.st_uid, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def patch(change: Change) -> bytes:
    """A unified diff, which `patch -p0` applies. A file in UTF-16 is shown in UTF-8."""
    name = os.fsencode(display_name(change.path))
    lines = difflib.diff_bytes(
        difflib.unified_diff, _lines(change.old), _lines(change.new), name + b"\t", name + b"\t"
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _lines(data: bytes) -> list[bytes]:
    if not json.detect_encoding(data).startswith("utf-8"):
        data = decode(data, "").encode()
    return io.BytesIO(data).readlines()
