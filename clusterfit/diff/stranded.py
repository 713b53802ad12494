"""The jobs that fitted one cluster and do not fit another."""

import re
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from clusterfit.check import Finding, Report, check_paths
from clusterfit.check.files import FILE_UNREADABLE
from clusterfit.errors import InputError, InputErrors
from clusterfit.inputs.text import STDIN, display_name, read_text
from clusterfit.sources.stacks import Stack


def stranded(
    paths: Sequence[str], old: Stack, new: Stack, values: Mapping[str, str], namespace: str
) -> Report:
    """The report on `new`, with only the errors of jobs that had none on `old`."""
    with TemporaryDirectory() as folder:
        # Each file is read twice, which a pipe does not allow.
        copies = {path: str(Path(folder, str(n))) for n, path in enumerate(filter(_is_pipe, paths))}
        for path, copy in copies.items():
            Path(copy).write_text(read_text(path), encoding="utf-8")
        names = {copy: display_name(path) for path, copy in copies.items()}
        files = [copies.get(path, path) for path in paths]
        before, after = (
            check_paths(files, each.cluster, stack=each.file, values=values, namespace=namespace)
            for each in (old, new)
        )
        _refuse_unreadable(after.errors, names)
        errors = _new_errors(before.errors, after.errors)
    known = frozenset(before.unchecked)
    return Report(
        after.checked,
        tuple(each._replace(file=names.get(each.file, each.file)) for each in errors),
        tuple(
            each._replace(file=names.get(each.file, each.file))
            for each in after.unchecked
            if each not in known
        ),
    )


def _is_pipe(path: str) -> bool:
    return path == STDIN or Path(path).is_fifo()


def _refuse_unreadable(errors: Iterable[Finding], names: Mapping[str, str]) -> None:
    if unreadable := [
        InputError(error.message, error.fix, names.get(error.file, error.file), error.line)
        for error in errors
        if error.rule == FILE_UNREADABLE.id
    ]:
        raise InputErrors(unreadable)


def _new_errors(before: Iterable[Finding], after: Iterable[Finding]) -> list[Finding]:
    @cache
    def separators(file: str) -> list[int]:
        lines = enumerate(read_text(file).split("\n"), 1)
        return [number for number, line in lines if re.match(r"---(\s|$)", line)]

    def document(error: Finding) -> tuple[str, int]:
        return error.file, bisect(separators(error.file), error.line)

    broken = set(map(document, before))
    return [error for error in after if document(error) not in broken]
