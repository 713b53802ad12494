"""What every Kubernetes blueprint refuses, shown on the Trainium one."""

import pytest
from pydantic import ValidationError

import blueprints
from blueprints import BertPretrain, Ec2Pool, Job, Queue, TrainiumBlueprint
from blueprints.validation.faults import faults_in

POOL = {"name": "trn1", "instance_type": "trn1.32xlarge", "zone": "usw2-az4", "nodes": 2}
JOB = {"name": "train", "image": "example.com/train:1", "command": ["torchrun", "train.py"]}
BASE = {"name": "lab", "region": "us-west-2", "kubernetes_version": "1.35", "pools": [POOL]}
DATA = {"kind": "s3", "name": "data", "bucket": "shards"}


def faults(**fields):
    with pytest.raises(ValidationError) as raised:
        TrainiumBlueprint(**BASE | fields)
    return faults_in(raised.value)


def job(**fields):
    return {"jobs": [JOB | fields]}


def pool(**fields):
    return {"pools": [POOL | fields]}


@pytest.mark.parametrize(
    ("fields", "place", "cause", "fix"),
    [
        ({"Region": "x"}, "Region", 'no field "Region"', 'write "region"'),
        (pool(instance_type="trn1.32large"), "pools.0.instance_type", "unknown", '"trn1.32xlarge"'),
        (pool(instance_type="p5.48xlarge"), "pools.0.instance_type", "p5.48", "P5Blueprint"),
        (pool(nodes="two"), "pools.0.nodes", 'found "two", expected a whole number', "change"),
        (pool(nodes=-1), "pools.0.nodes", "greater than or equal to 0", "change"),
        (pool(name="system"), "pools.0.name", "holds the add-ons", "another name"),
        (pool(labels={"a": "${HOME}"}), "pools.0.labels.a", "label value", "tags"),
        (pool(capacity="Spot"), "pools.0.capacity.kind", "unknown kind", 'write "spot"'),
        ({"pools": [POOL, POOL]}, "pools.1.name", 'two pools are named "trn1"', "its own"),
        (
            {"scheduler": "kueue", "pools": [POOL | {"name": f"p{n}"} for n in range(64)]},
            "pools",
            "at most 63 pools",
            "Volcano",
        ),
        ({"pools": []}, "pools", "no pool", "declare"),
        ({"pools": Ec2Pool(**POOL)}, "pools", "Ec2Pool, expected a list", "as a list"),
        ({"jobs": BertPretrain()}, "jobs", "BertPretrain, expected a list", "as a list"),
        ({"jobs": [BertPretrain]}, "jobs.0", "the class BertPretrain", "BertPretrain(...)"),
        ({"queues": [Queue]}, "queues.0", "the class Queue", "write Queue(...)"),
        ({"queues": [Ec2Pool(**POOL)]}, "queues.0", "an instance of Queue", "change"),
        ({"helm_values": {"efa": {"a": (1,)}}}, "helm_values.efa.a", "no tuples", "change"),
        ({"pools": POOL}, "pools", "found a mapping, expected a list", "as a list"),
        ({"kubernetes_version": 1.3}, "kubernetes_version", "found 1.3, expected text", "quotes"),
        ({"scheduler": "Kueue"}, "scheduler", "'volcano' or 'kueue'", "change"),
        ({"queues": [{"name": "a"}] * 2}, "queues.1.name", "two queues", "its own"),
        ({"queues": [{"name": "root"}]}, "queues.0.name", "Volcano keeps", "another"),
        ({"queues": [{"name": "default", "weight": 2}]}, "queues.0.name", "Volcano", "another"),
        ({"queues": [{"name": "kube-system"}]}, "queues.0.namespace", "kept", "namespace"),
        ({"queues": [{"name": "q" * 64}]}, "queues.0.name", "limit is 63", "by 1"),
        ({"helm_values": {"vulcano": {}}}, "helm_values.vulcano", "no add-on", '"volcano"'),
        ({"volumes": [DATA | {"queues": ["x"]}]}, "volumes.0.queues.0", "not declared", "training"),
        ({"jobs": [JOB, JOB]}, "jobs.1.name", "two jobs", "its own"),
        (job(nodes=3), "jobs.0.nodes", "needs 3 nodes", "give the pool 3 nodes"),
        (job(slices=1), "jobs.0.slices", "no TPU slices", "set nodes"),
        (job(queue="test"), "jobs.0.queue", 'queue "test" is not declared', "training"),
        (job(pool="trn2"), "jobs.0.pool", 'pool "trn2" is not declared', "one of: trn1"),
        (job(name="j" * 55), "jobs.0.name", "-worker-0", "shorten the name by 1"),
        (job(name="llama2_7b"), "jobs.0.name", "not a valid name", "hyphens"),
        (job(command={"python", "train.py"}), "jobs.0.command", "no order", "as a list"),
        ({"state": {"kind": "s3", "bucket": "abc", "region": "x"}}, "state.region", "AWS", "us-"),
        (job(command=[]), "jobs.0.command", "empty", "program"),
        (job(env={"A": "\0"}), "jobs.0.env.A", "NUL", "remove"),
        (job(env={"A": "1"}, secrets={"A": "s"}), "jobs.0.env.A", "both", "remove"),
        (job(mounts={"data": "/data"}), "jobs.0.mounts.data", "not declared", "add a volume"),
        (job(mounts={"data": "/dev/shm/"}), "jobs.0.mounts.data", "something else", "another"),
        (job(kind="bert-pretrain"), "jobs.0.command", "its own command", "Job"),
        (job(nodes=2) | pool(instance_type="trn1.2xlarge"), "jobs.0.nodes", "no EFA", "to 1"),
        (
            job(nodes=2) | {"queues": [Queue(name="small", max_accelerators=16)]},
            "jobs.0.nodes",
            'needs 32 chips, and queue "small" allows 16',
            "max_accelerators to 32",
        ),
        (
            job() | {"queues": [Queue(name="a"), Queue(name="b")]},
            "jobs.0.queue",
            "several queues",
            "a, b",
        ),
    ],
)
def test_a_fault_has_its_place_cause_and_repair(fields, place, cause, fix):
    (fault,) = faults(**fields)
    assert ".".join(map(str, fault.place)) == place
    assert cause in fault.cause
    assert fix in fault.fix


def test_faults_of_every_depth_come_at_once():
    found = faults(
        regon="us-west-2",
        pools=[POOL | {"instance_type": "trn9", "lables": {}}, POOL | {"name": "b"}],
        queues=[Queue(name="a"), Queue(name="a")],
        jobs=[BertPretrain(nodes=4, pool="b"), JOB | {"pool": "b", "queue": "test"}],
    )
    assert {fault.place for fault in found} == {
        ("regon",),
        ("pools", 0, "lables"),
        ("pools", 0, "instance_type"),
        ("queues", 1, "name"),
        ("jobs", 0, "nodes"),
        ("jobs", 1, "queue"),
    }


P5 = BASE | pool(instance_type="p5.48xlarge")
TPU = {"name": "lab", "zone": "us-east5-b", "pools": [{"name": "a", "accelerator": "v6e-16"}]}


@pytest.mark.parametrize(
    ("platform", "fields", "foreign", "offered"),
    [
        ("TrainiumBlueprint", BASE, "LlamaFsdp", "BertPretrain"),
        ("TrainiumBlueprint", BASE, "AxlearnFuji", "BertPretrain"),
        ("P5Blueprint", P5, "BertPretrain", "LlamaFsdp"),
        ("P5Blueprint", P5, "JaxSmoke", "LlamaFsdp"),
        ("TpuBlueprint", TPU, "LlamaFsdp", "JaxSmoke"),
        ("TpuBlueprint", TPU, "NeuronSmoke", "JaxSmoke"),
        ("TpuBlueprint", TPU, "StreamingTrain", "JaxSmoke"),
    ],
)
def test_an_example_of_another_platform_is_refused(platform, fields, foreign, offered):
    with pytest.raises(ValidationError) as raised:
        getattr(blueprints, platform)(**fields, jobs=[getattr(blueprints, foreign)()])
    (fault,) = faults_in(raised.value)
    assert fault.place == ("jobs", 0)
    assert fault.cause == f"{foreign} is not an example for {platform}"
    assert offered in fault.fix


def test_a_subclass_of_job_is_a_job():
    own = type("OwnJob", (Job,), {})(**JOB)
    assert TrainiumBlueprint(**BASE, jobs=[own]).jobs == (own,)


def test_entries_from_a_generator_bring_no_false_fault():
    found = faults(pools=(POOL | {"zone": zone} for zone in ["west"]))
    assert [fault.place for fault in found] == [("pools", 0, "zone")]


def test_a_misspelt_required_field_is_not_also_called_missing():
    with pytest.raises(ValidationError) as raised:
        Ec2Pool(name="a", instancetype="trn1.32xlarge", zone="usw2-az4", nodes=1)
    assert [fault.fix for fault in faults_in(raised.value)] == ['write "instance_type"']


def test_a_pasted_secret_is_refused_and_not_repeated():
    with pytest.raises(ValidationError, match="never the value") as raised:
        Job(**JOB, secrets={"HF_TOKEN": "hf_SoSecret"})
    assert "SoSecret" not in str(raised.value) + raised.value.json()


def test_a_copy_is_checked_too():
    blueprint = TrainiumBlueprint(**BASE | job(nodes=2))
    assert blueprint.model_copy(update={"paused": True}).resolve().paused
    with pytest.raises(ValidationError, match="needs 2 nodes"):
        blueprint.model_copy(update=pool(nodes=1))


def test_a_blueprint_survives_json():
    blueprint = TrainiumBlueprint(
        **BASE | pool(capacity="spot"), volumes=[DATA], jobs=[BertPretrain(nodes=2), JOB]
    )
    assert TrainiumBlueprint.model_validate_json(blueprint.model_dump_json()) == blueprint


@pytest.mark.parametrize("name", blueprints.__all__)
def test_every_public_class_is_frozen_and_described(name):
    model = getattr(blueprints, name)
    assert model.__doc__
    assert model.model_config["frozen"]
    assert [key for key, field in model.model_fields.items() if not field.description] == []
