import pytest

from tests.rig.judge import Judge
from tests.rig.kube import Kube


@pytest.fixture(scope="session")
def kube():
    """A control plane with the upstream schemas, shared by all tests: for dry runs."""
    with Kube() as cluster:
        yield cluster.install_crds()


@pytest.fixture
def fresh_kube():
    """An empty control plane for one test."""
    with Kube() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def judge():
    with Kube() as cluster:
        yield Judge(cluster)
