"""What goes inside a cluster, on any cloud: add-ons, then namespaces, queues and claims.

Objects go in as the values of a small local chart. `kubernetes_manifest` would need the cluster
and its kinds at plan time, which rules out a single apply.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from blueprints.kubernetes import KubernetesBlueprint
from blueprints.resolved.cluster import Cluster
from generators.kubernetes.charts import Chart
from generators.kubernetes.manifests import Manifest
from generators.kubernetes.schedulers import scheduler_named
from generators.kubernetes.tenants import Source, Subject, claim_objects, namespace_objects
from generators.terraform.core import operators
from generators.terraform.core.expressions import call, jsonencode
from generators.terraform.core.kubectl import AWAIT_WEBHOOK, EXEC_API, Connection, step
from generators.terraform.core.resources import AnyBlock, Resource, Resources

_TIMEOUT_SECONDS = 900


class InClusterResources:
    """Installs into one cluster, always after the blocks in `ready`, which let pods run."""

    def __init__(
        self,
        resources: Resources,
        blueprint: KubernetesBlueprint,
        cluster: Cluster,
        connection: Connection,
        ready: Iterable[AnyBlock],
    ) -> None:
        self._resources = resources
        self._blueprint = blueprint
        self._cluster = cluster
        self._connection = connection
        self._ready = list(ready)
        self._objects_chart = resources.asset("objects", Path(__file__).with_name("objects_chart"))
        self.releases: dict[str, Resource] = {}
        login = {"api_version": EXEC_API, "command": connection.command, "args": connection.args}
        self.provider = resources.provider(
            "helm",
            kubernetes={
                "host": connection.host,
                "cluster_ca_certificate": call("base64decode", connection.certificate_base64),
                "exec": login,
            },
        )

    def require(self, block: AnyBlock) -> None:
        """Makes everything that is installed from now on wait for one more block."""
        self._ready.append(block)

    def chart(
        self,
        chart: Chart,
        values: Mapping[str, object],
        after: Iterable[AnyBlock] = (),
        wait: bool = True,
    ) -> Resource:
        """An upstream chart, from the mirror if there is one, with the user's values last."""
        theirs = self._blueprint.helm_values.get(chart.release)
        return self._release(
            chart.release,
            after,
            repository=self._blueprint.chart_mirror or chart.repository,
            chart=chart.name,
            version=chart.version,
            namespace=chart.namespace,
            create_namespace=chart.namespace != "kube-system",
            values=[jsonencode(layer) for layer in (values, theirs) if layer],
            wait=wait,
        )

    def objects(
        self, name: str, objects: list[Manifest], after: Iterable[AnyBlock] = (), wait: bool = False
    ) -> Resource:
        return self._release(
            name,
            after,
            name=f"clusterfit-{name}",
            chart=self._objects_chart,
            namespace="kube-system",
            values=[jsonencode({"objects": objects})],
            wait=wait,
        )

    def install(
        self,
        members: Mapping[str, Sequence[Subject]],
        volumes: Sequence[Source] = (),
        drivers: Sequence[AnyBlock] = (),
    ) -> None:
        """The scheduler and operators, then each queue with its namespace, members and claims.

        `members` is keyed by namespace. `drivers` are what the claims need in order to mount.
        """
        controllers = self._controllers()
        tenants = namespace_objects(self._blueprint, members)
        namespaces = self.objects("namespaces", tenants, controllers)
        queues = scheduler_named(self._cluster.scheduler).queue_objects(self._cluster)
        # Waiting makes a destroy keep the scheduler until it has let its queues go.
        self.objects("queues", queues, [namespaces], wait=True)
        for source in volumes:
            self._claims(source, [namespaces, *drivers])

    def _claims(self, source: Source, after: list[AnyBlock]) -> None:
        """Kubernetes lets neither a volume's source nor a claim's mode change, so a change of
        either replaces the release. The data is retained."""
        name = f"volume-{source.volume.name}"
        fixed = jsonencode([source.csi, source.volume.read_only])
        marker = self._resources.add("terraform_data", name, triggers_replace=fixed)
        release = self.objects(name, claim_objects(self._blueprint, source), after)
        release.construct.add_override("lifecycle.replace_triggered_by", [marker.address])

    def _controllers(self) -> list[Resource]:
        """Volcano comes before the operators, which look for its kinds when they start. Kueue
        comes after them, and after every other chart, whose pods its webhook would hold up."""
        scheduler = scheduler_named(self._cluster.scheduler)
        if self._cluster.scheduler == "kueue":
            installed = self._operators([])
            return [*installed, self._scheduler([*installed, *self.releases.values()])]
        answering = self._scheduler([])
        return [answering, *self._operators([self.releases[scheduler.CHART.release]])]

    def _scheduler(self, after: list[Resource]) -> Resource:
        """The scheduler's release, and a step that ends once its webhook answers. Volcano's has
        no readiness probe, so Helm returns too early, and a queue made then is refused."""
        scheduler = scheduler_named(self._cluster.scheduler)
        values = scheduler.chart_values(self._cluster, self._blueprint.image_mirror)
        release = self.chart(scheduler.CHART, values, after)
        probe = {"PROBE": jsonencode(scheduler.PROBE)}
        return self._resources.add(
            "terraform_data",
            f"{scheduler.CHART.release}_webhook",
            triggers_replace=[release["version"], release["values"], self._connection.host],
            provisioner=[step(AWAIT_WEBHOOK, self._connection.kubeconfig(), probe)],
        )

    def _operators(self, after: list[Resource]) -> list[Resource]:
        wanted = self._blueprint.installed_operators(self._cluster.jobs)
        mirror = self._blueprint.image_mirror
        installed = []
        if "jobset" in wanted:
            values = operators.jobset_values(mirror)
            installed.append(self.chart(operators.JOBSET_CHART, values, after))
        if "pytorchjob" in wanted:
            flags = scheduler_named(self._cluster.scheduler).PYTORCH_OPERATOR_FLAGS
            kustomization = operators.pytorch_kustomization(flags, mirror)
            kustomization |= self._blueprint.helm_values.get("pytorchjob", {})
            installed.append(
                operators.pytorch_operator(
                    self._resources, self._connection, kustomization, [*self._ready, *after]
                )
            )
        return installed

    def _release(self, key: str, after: Iterable[AnyBlock], /, **attributes: object) -> Resource:
        defaults = {"name": key, "timeout": _TIMEOUT_SECONDS, "max_history": 10}
        self.releases[key] = self._resources.add(
            "helm_release", key, after=[*self._ready, *after], **(defaults | attributes)
        )
        return self.releases[key]
