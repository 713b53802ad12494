"""Repositories for a team's own container images."""

from pydantic import Field

from blueprints.validation.model import Model
from blueprints.validation.names import Name


class Repository(Model):
    """A repository in ECR or Artifact Registry, which the cluster's nodes may pull from."""

    name: Name = Field(description="Its name, after the blueprint's and a hyphen.")
    keep: bool = Field(
        default=True, description="Whether it stays, with its images, when the stack is destroyed."
    )
