"""Finding and loading what a command calls STACK: a blueprint's file, or a snapshot."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pydantic import ValidationError

from blueprints.kinds import Blueprint, by_kind
from blueprints.resolved.cluster import Cluster
from blueprints.validation.faults import choose_from, faults_in, listed, quoted
from clusterfit.errors import InputError, InputErrors
from clusterfit.inputs.documents import line_of, parse_verbatim
from clusterfit.inputs.text import read_text
from clusterfit.sources.refusals import refused

if TYPE_CHECKING:
    from blueprints.resolved.site import Site

SUFFIXES = (".py", ".yaml", ".yml", ".json")
FOLDER = "stacks"


class Stack(NamedTuple):
    name: str
    file: str
    blueprint: "Blueprint | None"
    """None for a snapshot."""
    cluster: "Cluster | Site"
    extend: Callable[[Any, Any], object] | None = None
    document: Any = None
    """A snapshot's JSON."""

    def declared(self) -> Blueprint:
        """The blueprint, for a command that cannot work from a snapshot."""
        if self.blueprint is None:
            raise InputError("this is a snapshot, not a blueprint", "name a stack", self.file)
        return self.blueprint


def project_root() -> Path:
    """The nearest folder that holds `cdktf.json`, or else the current one."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / "cdktf.json").is_file()), here)


def stack_files() -> list[Path]:
    """The project's stacks. A file whose name starts with `_` is a helper of theirs."""
    folder = Path(os.path.relpath(project_root() / FOLDER))
    files = (path for path in folder.glob("[!_.]*") if path.suffix.lower() in SUFFIXES)
    return sorted(files, key=lambda path: path.stem)


def load_stack(stack: str | os.PathLike[str]) -> Stack:
    path = _find(os.fspath(stack))
    if path.suffix.lower() != ".py":
        return _from_data(path)
    from clusterfit.sources.stack_modules import run_stack_file

    blueprint, extend = run_stack_file(str(path))
    return Stack(path.stem, str(path), blueprint, blueprint.resolve(), extend)


def load_stacks(wanted: Iterable[str]) -> list[Stack]:
    """These stacks, or with none all of the project's. The faults of all are told at once."""
    wanted = list(dict.fromkeys(wanted)) or [str(path) for path in stack_files()]
    if not wanted:
        fix = "give a blueprint's path, or start with `clusterfit init`"
        raise InputError("there is no stack in stacks/", fix)
    loaded, errors = [], []
    for each in wanted:
        try:
            loaded.append(load_stack(each))
        except InputError as error:
            errors.append(error)
    if errors:
        raise InputErrors(errors)
    return loaded


def _find(stack: str) -> Path:
    is_path = Path(stack).suffix.lower() in SUFFIXES or os.sep in stack
    files = [] if is_path else stack_files()
    named = [path for path in files if path.stem == stack]
    if len(named) > 1:
        cause = f"{listed(map(str, named))} are all the stack {quoted(stack)}"
        raise InputError(cause, "rename or remove all but one")
    if named or is_path or Path(stack).is_file():
        return named[0] if named else Path(stack)
    if not files:
        cause = f"there is no stack {quoted(stack)}, and no {FOLDER}/ folder with stacks here"
        raise InputError(cause, "give a blueprint's path, or start with `clusterfit init`")
    names = [path.stem for path in files]
    cause = f"there is no stack {quoted(stack)} in {FOLDER}/, which has: {listed(names)}"
    raise InputError(cause, choose_from(stack, names))


def _from_data(path: Path) -> Stack:
    file, text = str(path), read_text(path)
    document = parse_verbatim(text, file)
    if not isinstance(document, dict):
        fix = "write a mapping that starts with, for example, `kind: trainium`"
        raise InputError("this is not a blueprint", fix, file, 1)
    if "apiVersion" in document:
        fix = "name the stack first, and the job files after it"
        raise InputError("this is a Kubernetes object, not a blueprint", fix, file, 1)
    try:
        if document.get("kind") == "snapshot":
            from clusterfit.sources.snapshot import read_snapshot

            return Stack(path.stem, file, None, read_snapshot(document), document=document)
        fields = {key: value for key, value in document.items() if key != "$schema"}
        blueprint = cast(Blueprint, by_kind(fields.get("kind")).validate(fields))
    except ValidationError as error:
        raise refused(faults_in(error), file, lambda place: line_of(document, place)) from None
    return Stack(path.stem, file, blueprint, blueprint.resolve())
