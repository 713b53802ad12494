"""Ready-made jobs for Slurm sites."""

from typing import Annotated, Literal

from pydantic import Field

from blueprints.examples.base import Example
from blueprints.validation.names import Image, Name, Text, shaped

ROCM_IMAGE = "rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1"
CUDA_IMAGE = "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"

_S3Url = Annotated[Text, shaped(r"s3://[^/\s]+(/.*)?", "an S3 URL", "write s3://BUCKET/PREFIX")]


class StreamingTrain(Example):
    """Trains a small model on shards that MosaicML Streaming reads from S3. For Slurm sites."""

    kind: Literal["streaming-train"] = Field(
        default="streaming-train", description="Names this class."
    )
    name: Name = Field(default="streaming", description="Names the job and its files.")
    image: Image = Field(
        default="",
        description="The image that the library is added to. Left out, the public PyTorch image "
        "for the partition's GPUs.",
    )
    remote: _S3Url | None = Field(
        default=None,
        description="Where the shards are. Left out, it is the script's first argument.",
    )


KINDS = (StreamingTrain,)
