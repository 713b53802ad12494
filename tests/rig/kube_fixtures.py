from contextlib import contextmanager

import pytest

from tests.rig.judge import Judge
from tests.rig.kube import Kube
from tests.rig.servers import SERVERS


@contextmanager
def _with_schemas():
    with Kube() as cluster:
        yield cluster.install_crds()


@contextmanager
def _judge():
    with Kube() as cluster:
        yield Judge(cluster)


@pytest.fixture(scope="module")
def kube():
    """A control plane with the upstream schemas, shared by all tests: for dry runs."""
    return SERVERS.get("kube", _with_schemas)


@pytest.fixture
def fresh_kube():
    """An empty control plane for one test."""
    with Kube() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def judge():
    return SERVERS.get("judge", _judge)
