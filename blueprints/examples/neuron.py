"""Ready-made jobs for Trainium."""

from typing import Literal

from pydantic import Field

from blueprints.cluster import Pool
from blueprints.jobs import Example, Job
from blueprints.names import Image, Name

IMAGE = "public.ecr.aws/neuron/pytorch-training-neuronx:2.9.0-neuronx-py312-sdk2.29.1-ubuntu24.04"


class BertPretrain(Example):
    """BERT-large pretraining, with a job that compiles its graphs first."""

    kind: Literal["bert-pretrain"] = Field("bert-pretrain", description="Names this class.")
    name: Name = Field("bert", description="Names the job and its file.")
    image: Image = Field(IMAGE, description="Left out, AWS's public Neuron training image.")


KINDS = (BertPretrain,)


def standard(pool: Pool, nodes: int) -> list[Job]:
    return [BertPretrain(nodes=nodes if pool.efa else 1)]
