"""What a node group's nodes cost."""

from blueprints.catalog import ec2_prices, gce_prices
from blueprints.catalog.prices import Price
from blueprints.resolved.node_group import NodeGroup


def hourly_price(group: NodeGroup, region: str) -> Price | None:
    """None where it is not known, and for the kinds of capacity that have no list price."""
    if group.capacity not in ("on-demand", "reservation"):
        return None
    return ec2_prices.price(group.machine_type) or gce_prices.price(group.machine_type, region)
