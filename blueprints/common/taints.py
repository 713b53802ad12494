"""Taints of a user's own."""

from typing import Literal

from pydantic import Field

from blueprints.validation.model import Model
from blueprints.validation.names import LabelKey, LabelValue


class Taint(Model):
    """Keeps pods off a pool unless they tolerate it. Generated jobs and add-ons do."""

    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field(default="", description="Left out, empty.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(
        default="NoSchedule", description="What happens to pods that do not tolerate it."
    )
