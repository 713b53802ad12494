"""Four nodes of 8 H100s on EFA, with the standard examples: NCCL, FSDP and AXLearn."""

from blueprints import Ec2Pool, P5Blueprint, Queue

blueprint = P5Blueprint(
    name="p5",
    region="us-east-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="h100", instance_type="p5.48xlarge", zone="use2-az1", nodes=4)],
    queues=[Queue(name="training")],
    node_repair=True,
)
