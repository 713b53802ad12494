"""A stack as it was at a git revision, with the helper modules of that revision."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from blueprints.validation.faults import quoted
from clusterfit.errors import InputError, InputErrors
from clusterfit.sources.project import SUFFIXES
from clusterfit.sources.stacks import Stack, load_stack


@contextmanager
def stack_at(revision: str, now: Stack) -> Iterator[Stack]:
    """The revision's files last as long as the block. The repository is only read."""
    file = Path(now.file).resolve()
    fix = "use --from with a stack that is in a git repository"
    top = Path(_git(file.parent, fix, "rev-parse", "--show-toplevel"))
    tree = _tree(top, revision)
    with TemporaryDirectory() as temporary:
        copy = Path(temporary).resolve() / "tree"
        copy.mkdir()
        index, fix = str(copy.with_name("index")), "fetch the revision, and run again"
        _git(top, fix, "read-tree", "--no-sparse-checkout", tree, index=index)
        _git(top, fix, "checkout-index", "--all", f"--prefix={copy}/", index=index)
        yield _load(revision, file.relative_to(top), top, copy)


def _tree(top: Path, revision: str) -> str:
    fix = "name a commit, branch or tag that is here; in CI, fetch it first"
    try:
        return _git(top, fix, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except InputError:
        raise InputError(f"git knows no revision {quoted(revision)}", fix) from None


def _load(revision: str, relative: Path, top: Path, copy: Path) -> Stack:
    # The stack may have been written in another format then.
    forms = (copy / relative, *(copy / relative.with_suffix(suffix) for suffix in SUFFIXES))
    file = next((form for form in forms if form.is_file()), None)
    if file is None:
        fix = "if it was renamed, compare with the old file; a new stack has nothing to lose"
        raise InputError(f"{relative} is not in the revision {quoted(revision)}", fix)

    def then(folder: str) -> Path | None:
        path = Path(folder).resolve()
        earlier = copy / path.relative_to(top) if path.is_relative_to(top) else None
        return earlier if earlier and earlier.is_dir() else None

    def named(path: str | None) -> str | None:
        return path and path.replace(f"{copy}/", f"{revision}:")

    first = list(filter(None, map(then, sys.path)))
    try:
        with chdir(then(".") or copy):
            return load_stack(file, first_on_path=first)
    except InputError as error:
        errors = error.errors if isinstance(error, InputErrors) else (error,)
        placed = [InputError(each.cause, each.fix, named(each.file), each.line) for each in errors]
        raise InputErrors(placed) from None


def _git(folder: Path, fix: str, *arguments: str, index: str | None = None) -> str:
    env = {**os.environ, "GIT_LFS_SKIP_SMUDGE": "1"}
    if index:
        env["GIT_INDEX_FILE"] = index
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=env, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise InputError("--from needs git, and there is none on PATH", "install git") from None
    if done.returncode:
        raise InputError(f"git says: {done.stderr.decode(errors='replace').strip()}", fix)
    return os.fsdecode(done.stdout).removesuffix("\n")
