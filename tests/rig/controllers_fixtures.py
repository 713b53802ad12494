import pytest

from tests.rig.controllers.cluster import Cluster
from tests.rig.controllers.stack import stack_of


@pytest.fixture(scope="session")
def cluster_for():
    """`cluster_for(blueprint, operators=None)` gives a cluster that holds that stack and no job.

    There is one cluster for each scheduler. Each call empties it, and so ends the last call's use.
    """
    clusters = {}

    def cluster_for(blueprint, operators=None):
        scheduler = stack_of(blueprint).scheduler
        cluster = clusters.pop(scheduler, None) or Cluster().__enter__()
        try:
            cluster.install(blueprint, operators)
        except BaseException:
            cluster.__exit__()  # The next test gets a new one.
            raise
        clusters[scheduler] = cluster
        return cluster

    yield cluster_for
    for cluster in clusters.values():
        cluster.__exit__()
