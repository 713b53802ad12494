"""On-demand list prices in US dollars, as a guide. `clusterfit preflight` asks AWS for today's."""

from typing import NamedTuple


class Price(NamedTuple):
    """What one node costs for an hour, and where and when that was the list price."""

    dollars: float
    region: str
    date: str

    def for_nodes(self, nodes: int) -> str:
        total = f"${self.dollars * nodes:,.2f} an hour"
        return f"{total} (list price in {self.region}, {self.date})"
