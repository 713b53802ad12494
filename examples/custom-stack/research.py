"""Two clusters' blueprints. Nothing here starts Node, so tests and checks load it quickly."""

from blueprints import Ec2Pool, Job, P5Blueprint, Queue, TrainiumBlueprint

gpu = P5Blueprint(
    name="gpu",
    region="us-east-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="h200", instance_type="p5en.48xlarge", zone="use2-az1", nodes=2)],
    queues=[Queue(name="research")],
    jobs=[Job(name="train", image="example.com/train:1.0", command=["torchrun", "train.py"])],
)

neuron = TrainiumBlueprint(
    name="neuron",
    region="us-west-2",
    kubernetes_version="1.35",
    pools=[Ec2Pool(name="trn1", instance_type="trn1.32xlarge", zone="usw2-az4", nodes=2)],
)
