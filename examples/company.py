"""Two teams on a Capacity Block, inside what a company already has. Every id here is made up."""

import blueprints as b

IAM = "arn:aws:iam::123456789012"
SUBNETS = {"use2-az1": "subnet-0aaaaaaaaaaaaaaaa", "use2-az2": "subnet-0bbbbbbbbbbbbbbbb"}
BLOCK = b.CapacityBlock(id="cr-0123456789abcdef0")

blueprint = b.P5Blueprint(
    name="company", region="us-east-2", kubernetes_version="1.35",
    network=b.AwsNetwork(vpc="vpc-0123456789abcdef0", subnets=SUBNETS, private_endpoint=True),
    state=b.S3State(bucket="example-terraform-state"),
    tags={"CostCenter": "4711", "Owner": "ml-platform"},
    permissions_boundary=f"{IAM}:policy/boundary",
    pools=[b.Ec2Pool(name="h200", instance_type="p5en.48xlarge", zone="use2-az1", nodes=16,
                     capacity=BLOCK)],
    queues=[b.Queue(name=team, max_accelerators=64, members=[f"{IAM}:role/{team}"])
            for team in ("speech", "vision")],
    volumes=[b.S3Volume(name="dataset", bucket="example-dataset", read_only=True),
             b.FsxVolume(name="checkpoints", file_system_id="fs-0123456789abcdef0")],
    jobs=[b.Job(name="train", queue="vision", nodes=8, image="registry.example.com/train:1.0",
                command=["python", "train.py"], secrets={"HF_TOKEN": "hugging-face/token"},
                mounts={"dataset": "/data", "checkpoints": "/checkpoints"})],
)  # fmt: skip
