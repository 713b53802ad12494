import pytest
from pydantic import ValidationError

from blueprints import (
    AxlearnFuji,
    BertPretrain,
    FsxScratch,
    Job,
    LlamaFsdp,
    NeuronSmoke,
    Queue,
    S3Volume,
)
from blueprints.catalog.ec2 import CATALOG
from blueprints.examples.fuji import image_repository
from blueprints.examples.llama import MODELS
from blueprints.validation.faults import faults_in
from tests.generators.jobs.eks.support import blueprint

VOLUMES = [
    FsxScratch(name="fsx", size_gib=1200),
    FsxScratch(name="frozen", size_gib=1200, read_only=True),
    S3Volume(name="s3", bucket="corpus"),
]
MOUNTS = {"fsx": "/fsx", "frozen": "/fsx/frozen", "s3": "/s3"}


def sizes(built):
    return {placement.job.name: placement.nodes for placement in built.resolve().jobs}


def fault(instance_type, *jobs, **fields):
    with pytest.raises(ValidationError) as refusal:
        blueprint(instance_type, *jobs, **{"nodes": 4, "volumes": VOLUMES, **fields})
    (only,) = faults_in(refusal.value)
    return only


def test_four_p5_nodes_get_all_five_llamas():
    llamas = ["llama2-7b", "llama2-13b", "llama2-70b", "llama3-1-8b", "llama3-1-70b"]
    names = ["nccl", *(f"fsdp-{llama}" for llama in llamas), "fuji"]
    assert sizes(blueprint("p5.48xlarge", nodes=4)) == dict.fromkeys(names, 4)


def test_standard_examples_keep_to_the_queue_and_leave_out_what_cannot_fit():
    built = blueprint("p5.48xlarge", nodes=4, queues=[Queue(name="few", max_accelerators=8)])
    assert set(sizes(built).values()) == {1}
    assert not [name for name in sizes(built) if "70b" in name]


@pytest.mark.parametrize("instance_type", [name for name in CATALOG if CATALOG[name]["chips"]])
@pytest.mark.parametrize("nodes", [1, 3])
def test_every_type_gets_its_smoke_job(instance_type, nodes):
    assert next(iter(sizes(blueprint(instance_type, nodes=nodes)))) in ("smoke", "nccl")


def test_the_shapes_give_the_published_parameter_counts():
    assert [shape.parameters for shape in MODELS.values()] == [
        6_738_415_616,
        13_015_864_320,
        68_976_648_192,
        8_030_261_248,
        70_553_706_496,
    ]


@pytest.mark.parametrize(
    ("instance_type", "job", "need"),
    [
        ("p5.48xlarge", LlamaFsdp(model="llama2_70b"), 3),
        ("p5.48xlarge", LlamaFsdp(model="llama3_1_70b"), 4),
        ("p5en.48xlarge", LlamaFsdp(model="llama3_1_70b"), 2),
        ("p5.4xlarge", LlamaFsdp(), 2),
        ("p5.48xlarge", AxlearnFuji(config="fuji-70B-v2-flash"), 2),
    ],
)
def test_a_model_that_cannot_fit_is_refused_with_the_nodes_that_it_needs(instance_type, job, need):
    refusal = fault(instance_type, job.model_copy(update={"nodes": need - 1}))
    assert refusal.place == ("jobs", 0, "nodes")
    assert refusal.fix.startswith(f"set nodes to {need},")
    assert sizes(blueprint(instance_type, job.model_copy(update={"nodes": need}), nodes=need))


@pytest.mark.parametrize(
    ("instance_type", "job", "field", "words"),
    [
        ("trn2.3xlarge", NeuronSmoke(nodes=3), "nodes", "set nodes to 2"),
        ("trn1.32xlarge", BertPretrain(name="b" * 46), "name", "shorten the name by 3"),
        ("trn1.32xlarge", BertPretrain(data_dir="/wiki"), "data_dir", "add a volume"),
        ("trn1.32xlarge", {"data_dir": "/fsxx"}, "data_dir", "none of the job's"),
        ("trn1.32xlarge", {"data_dir": "/fsx/../etc"}, "data_dir", "none of the job's"),
        ("trn1.32xlarge", {"cache_dir": "/s3/graphs"}, "cache_dir", "renames"),
        ("trn1.32xlarge", {"checkpoint_dir": "/fsx/frozen/a"}, "checkpoint_dir", "read-only"),
        ("p5.48xlarge", LlamaFsdp(batch_size=500), "batch_size", "lower batch_size"),
        ("p5.48xlarge", {"kind": "llama-fsdp", "model": "llama2-7b"}, "model", '"llama2_7b"'),
        ("p5.48xlarge", {"kind": "axlearn-fuji", "config": "fuji-7B"}, "config", '"fuji-7B-v1"'),
        ("p5.48xlarge", {"kind": "axlearn-fuji", "data_dir": "gs://a/b"}, "data_dir", "Google"),
        ("p5.4xlarge", AxlearnFuji(), "pool", "8 GPUs"),
    ],
)
def test_each_refusal_has_its_place_and_repair(instance_type, job, field, words):
    if isinstance(job, dict):
        job = {"kind": "bert-pretrain", "mounts": MOUNTS, **job}
    refusal = fault(instance_type, job)
    assert refusal.place == ("jobs", 0, field)
    assert words in refusal.cause + refusal.fix


def test_no_job_may_take_the_precompile_jobs_name():
    other = Job(name="bert-precompile", image="a:1", command="true")
    assert "bert-precompile" in fault("trn1.32xlarge", BertPretrain(), other).cause


def test_a_token_in_env_is_refused_without_being_repeated():
    with pytest.raises(ValidationError, match="Secret") as refusal:
        LlamaFsdp(env={"HF_TOKEN": "hf_abc"})
    assert "hf_abc" not in str(refusal.value)


def test_a_copy_of_another_model_is_named_after_it_unless_it_was_named():
    other = {"model": "llama2_13b"}
    assert LlamaFsdp(model="llama2_70b").model_copy(update=other).name == "fsdp-llama2-13b"
    assert LlamaFsdp(name="mine").model_copy(update=other).name == "mine"


def test_the_names_in_ones_own_module_are_not_judged():
    assert sizes(blueprint("p5.48xlarge", AxlearnFuji(module="gke_fuji", config="fuji-7B")))


def test_the_repository_stays_when_the_job_names_the_pushed_image():
    built = blueprint("p5.48xlarge", AxlearnFuji(image="example.com/lab-axlearn:1"))
    assert image_repository(built.resolve()) == "lab-axlearn"
    assert image_repository(blueprint("p5.48xlarge", LlamaFsdp()).resolve()) == "lab-axlearn"
