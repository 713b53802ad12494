"""What a release offered, every later one offers.

The lists beside this file are plain files and not snapshots, so `--snapshot-update` cannot accept
a removal. A released list is never edited.
"""

from pathlib import Path

import pytest

from tests.promises.surface import surface
from tests.rig.tools import require

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.fixture(scope="module")
def offered():
    require("node")
    return set(surface())


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_nothing_that_was_released_is_gone(release, offered):
    assert sorted(set(release.read_text().splitlines()) - offered) == []


@pytest.mark.parametrize(
    "line",
    [
        "blueprints.Ec2Pool.zone",
        "clusterfit check --fail-on",
        "rule queue-missing",
        "json check .findings[].rule",
        "json diff .stranded[].line",
        "address aws_eks_cluster.p5",
    ],
)
def test_the_first_list_holds_every_sort_of_promise(line):
    assert line in RELEASES[0].read_text().splitlines()
