"""Two Trn2 nodes, with the examples for native PyTorch: a smoke job and FSDP."""

from blueprints import Ec2Pool, Queue, TrainiumBlueprint

blueprint = TrainiumBlueprint(
    name="trainium2",
    region="us-east-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="trn2", instance_type="trn2.48xlarge", zone="use2-az3", nodes=2)],
    queues=[Queue(name="training")],
    node_repair=True,
)
