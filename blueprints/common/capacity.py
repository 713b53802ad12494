"""How a pool's machines are bought."""

from typing import Literal

from pydantic import Field

from blueprints.validation.model import Model
from blueprints.validation.names import Text


class OnDemand(Model):
    """Machines at the list price, when the cloud has them."""

    kind: Literal["on-demand"] = Field(
        default="on-demand", description="Names this class in a file."
    )


class Spot(Model):
    """Cheaper machines that the cloud may take back at any time."""

    kind: Literal["spot"] = Field(default="spot", description="Names this class in a file.")


class Reservation(Model):
    """An EC2 On-Demand Capacity Reservation, or a Compute Engine reservation."""

    kind: Literal["reservation"] = Field(
        default="reservation", description="Names this class in a file."
    )
    id: Text = Field(min_length=1, description="Its id on AWS (`cr-…`), or its name on Google.")
    placement_group: Text | None = Field(
        default=None,
        description="On AWS, the placement group that it was made in. Left out, none is used.",
    )


class CapacityBlock(Model):
    """An EC2 Capacity Block for ML: machines reserved between two dates."""

    kind: Literal["capacity-block"] = Field(
        default="capacity-block", description="Names this class in a file."
    )
    id: Text = Field(min_length=1, description="The block's reservation id (`cr-…`).")
