import pytest

from tests.rig.controllers.cluster import Cluster
from tests.rig.controllers.stack import stack_of
from tests.rig.servers import SERVERS


@pytest.fixture(scope="session")
def cluster_for():
    """`cluster_for(blueprint, operators=None)` gives a cluster that holds that stack and no job.

    There is one cluster for each scheduler. Each call empties it, and so ends the last call's use.
    """

    def cluster_for(blueprint, operators=None):
        name = stack_of(blueprint).scheduler or "no scheduler"
        cluster = SERVERS.get(name, Cluster)
        try:
            cluster.install(blueprint, operators)
        except BaseException:
            SERVERS.stop(name)  # The next test gets a new one.
            raise
        return cluster

    return cluster_for
