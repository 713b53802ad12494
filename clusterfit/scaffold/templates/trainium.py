"""An EKS cluster of Trainium nodes. `cdktf deploy trainium` makes it."""

from blueprints import Ec2Pool, Queue, TrainiumBlueprint

blueprint = TrainiumBlueprint(
    # This prefixes cloud names and Terraform addresses: changing it later replaces the cluster.
    name="trainium",
    region="us-west-2",
    kubernetes_version="1.35",
    # Trn1 gets an older AMI, on which the legacy PyTorch/XLA starts. `ami_release` sets another.
    # `clusterfit preflight trainium` says which zones offer the type, and whether quota allows it.
    pools=[Ec2Pool(name="trn1", instance_type="trn1.32xlarge", zone="usw2-az4", nodes=2)],
    # Each queue gets a namespace of its name.
    queues=[Queue(name="training")],
    # With `jobs` left out, you get the standard examples. To declare your own, import Job and set
    # jobs=[Job(name="train", image="...", command=["torchrun", "train.py"], nodes=2)],
    # EKS replaces a node whose chips, network or kernel have failed.
    node_repair=True,
    # True takes the pools to zero nodes and keeps the rest.
    paused=False,
)
