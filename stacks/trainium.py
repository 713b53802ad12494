"""Two Trn1 nodes, with the examples for the legacy PyTorch/XLA: a smoke job and BERT-large."""

from blueprints import Ec2Pool, Queue, TrainiumBlueprint

blueprint = TrainiumBlueprint(
    name="trainium",
    region="us-west-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="trn1", instance_type="trn1.32xlarge", zone="usw2-az4", nodes=2)],
    queues=[Queue(name="training")],
    node_repair=True,
)
