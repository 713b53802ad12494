"""Where Terraform keeps a stack's state."""

from typing import Literal

from pydantic import Field

from blueprints.common.volumes import Bucket
from blueprints.validation.model import Model
from blueprints.validation.names import AwsRegion, Text


class LocalState(Model):
    """`terraform.STACK.tfstate` in the project's root."""

    kind: Literal["local"] = Field(default="local", description="Names this class in a file.")


class S3State(Model):
    """An encrypted object in an existing S3 bucket, with a lock file beside it."""

    kind: Literal["s3"] = Field(default="s3", description="Names this class in a file.")
    bucket: Bucket = Field(description="The bucket's name.")
    key: Text | None = Field(default=None, description="Left out, `clusterfit/STACK.tfstate`.")
    region: AwsRegion | None = Field(
        default=None, description="The bucket's region. Left out, the cluster's."
    )


class GcsState(Model):
    """An object in an existing Cloud Storage bucket, which Terraform locks by itself."""

    kind: Literal["gcs"] = Field(default="gcs", description="Names this class in a file.")
    bucket: Bucket = Field(description="The bucket's name.")
    prefix: Text | None = Field(default=None, description="Left out, `clusterfit/STACK`.")
