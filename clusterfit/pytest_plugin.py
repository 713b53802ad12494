"""Fixtures that snapshot a stack and check jobs against it.

pytest loads this wherever clusterfit is installed, so it imports the rest only when used.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from blueprints.kinds import Blueprint
    from clusterfit.sources.stacks import Stack

__all__ = ["assert_jobs_fit", "snapshot_stack"]


@pytest.fixture
def snapshot_stack(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`snapshot_stack(STACK)` compares its Terraform, addresses and jobs with the stored ones.

    STACK is a name in stacks/, a path from pytest's root folder, a blueprint, or a
    `TerraformStack` of your own, which has no jobs. `pytest --snapshot-update` stores them.
    """
    if not request.config.pluginmanager.hasplugin("syrupy"):
        pytest.fail("snapshot_stack needs syrupy: pip install syrupy", pytrace=False)
    snapshot = request.getfixturevalue("snapshot").use_extension(_text_files())

    def compare(stack: Any, *, engine: str = "cdktf") -> None:
        from clusterfit.synth.review import own_stack_texts, review_texts

        __tracebackhide__ = True
        with _in_project(request):
            is_own = hasattr(stack, "to_terraform")
            texts = own_stack_texts(stack) if is_own else review_texts(_loaded(stack), engine)
        changes = []
        for part, text in sorted(texts.items()):
            if text != snapshot(name=part):
                stored = snapshot.executions[snapshot.num_executions - 1].recalled_data
                changes.append(_change(part, stored, text))
        if changes:
            advice = "If you meant this, run `pytest --snapshot-update` and commit the result."
            pytest.fail("\n".join([*changes, advice]), pytrace=False)

    return compare


@pytest.fixture
def assert_jobs_fit(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`assert_jobs_fit(STACK, PATH...)` fails as `clusterfit check` would, and on no job at all.

    It takes `fail_on`, `namespace`, `jaxlib`, and `values` for templates.
    """

    def check(
        stack: "str | os.PathLike[str] | Blueprint",
        *paths: str | os.PathLike[str],
        fail_on: str = "error",
        **options: Any,
    ) -> None:
        from clusterfit.check import check_paths

        __tracebackhide__ = True
        with _in_project(request):
            loaded = _loaded(stack)
            report = check_paths(paths, loaded.cluster, stack=loaded.file, **options)
        if report.exit_status(fail_on) or not report.checked:
            pytest.fail(f"{report.as_text()}\n{report.summary()}".strip(), pytrace=False)

    return check


def _loaded(stack: "str | os.PathLike[str] | Blueprint") -> "Stack":
    from clusterfit.sources.stacks import Stack, load_stack

    if isinstance(stack, str | os.PathLike):
        return load_stack(stack)
    return Stack.of(stack)


@contextmanager
def _in_project(request: pytest.FixtureRequest) -> Iterator[None]:
    from clusterfit.errors import InputError

    try:
        with chdir(request.config.rootpath):
            yield
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _change(part: str, stored: str | None, text: str) -> str:
    from difflib import unified_diff

    if stored is None:
        return f"There is no snapshot of the {part} yet."
    sides = (stored.splitlines(), text.splitlines(), f"{part}, stored", f"{part}, now")
    return "\n".join(unified_diff(*sides, lineterm=""))


def _text_files() -> type:
    from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

    class TextFiles(SingleFileSnapshotExtension):
        _write_mode = WriteMode.TEXT
        file_extension = "txt"

    return TextFiles
