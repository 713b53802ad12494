"""The shipped stacks, through the plugin that users have. A snapshot shows only that nothing
changed. An address that leaves one destroys that resource in every deployed cluster."""

import pytest

from tests.rig.tools import ROOT, require

STACKS = sorted(path.stem for path in (ROOT / "stacks").glob("*.py"))


@pytest.mark.parametrize("stack", STACKS)
def test_snapshot(snapshot_stack, stack):
    require("node")
    snapshot_stack(stack)
