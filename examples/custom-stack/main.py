"""A CDKTF app of your own, with two clusters and a bucket in one stack."""

from cdktf import App, TerraformOutput, TerraformResource, TerraformStack
from constructs import Construct
from research import gpu, neuron

from generators.jobs import write_jobs
from generators.terraform import EksCluster


class Research(TerraformStack):
    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        cluster = EksCluster(self, "gpu", gpu)
        EksCluster(self, "neuron", neuron)

        # Any attribute can be overridden.
        cluster.node_groups["h200"].add_override("timeouts.create", "2h")

        # A resource of your own, made with the cluster's provider and named after the cluster.
        results = TerraformResource(
            self, "results", terraform_resource_type="aws_s3_bucket", provider=cluster.provider
        )
        results.add_override("bucket_prefix", f"{cluster.cluster_name}-results-")
        TerraformOutput(self, "node_role", value=cluster.node_role_arn)


app = App()
Research(app, "research")
app.synth()
write_jobs(gpu, "generated/gpu")
write_jobs(neuron, "generated/neuron")
