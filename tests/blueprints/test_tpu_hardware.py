import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueprints.catalog import tpu as hardware
from blueprints.catalog.tpu import GENERATIONS, MACHINES
from tests.rig.tools import run, tool_python

XPK_TABLE = """
import json
from xpk.core.system_characteristics import UserFacingNameToSystemCharacteristics as table
print(json.dumps([
    {"name": name, "machine": row.gce_machine_type, "topology": row.topology,
     "hosts": row.vms_per_slice, "chips": row.chips_per_vm, "label": row.gke_accelerator,
     "policy": row.requires_workload_policy}
    for name, row in table.items() if row.accelerator_type.name == "TPU"
]))
"""


@pytest.fixture(scope="module")
def xpk():
    listing = run(tool_python("xpk"), "-c", XPK_TABLE, env={"TELEMETRY_ENABLED": "false"})
    # It also lists a "tpu7", which the catalog does not have.
    return [row for row in json.loads(listing.stdout) if not row["name"].startswith("tpu7-")]


@pytest.mark.integration
def test_every_shape_in_xpks_table_has_the_same_hosts_here(xpk):
    assert len(xpk) > 1500
    for row in xpk:
        shape = hardware.shape(row["machine"], row["topology"])
        assert shape, row
        assert (shape.hosts, shape.machine.chips) == (row["hosts"], row["chips"]), row
        assert shape.machine.generation.label == row["label"], row
        if shape.hosts > 1:
            assert shape.machine.generation.workload_policy == row["policy"], row


@pytest.mark.integration
def test_every_short_name_in_xpks_table_has_that_reading_here(xpk):
    named = [row for row in xpk if row["name"].rpartition("-")[2].isdigit()]
    assert len(named) > 200
    for row in named:
        meant = {(shape.machine.name, shape.hosts) for shape in hardware.readings(row["name"])}
        assert (row["machine"], row["hosts"]) in meant, row


@pytest.mark.integration
def test_no_multi_host_shape_here_is_unknown_to_xpk(xpk):
    ours = {
        (shape.machine.name, topology)
        for generation in GENERATIONS.values()
        for topology in hardware.topologies(generation)
        for shape in hardware.shapes_of(generation, topology)
        if shape.hosts > 1
    }
    assert ours == {(row["machine"], row["topology"]) for row in xpk if row["hosts"] > 1}


@pytest.mark.parametrize(
    ("name", "topology", "hosts"),
    [
        ("v6e-128", "8x16", 32),
        ("v5p-128", "4x4x4", 16),
        ("v5p-1024", "8x8x8", 128),
        ("v4-2048", "8x8x16", 256),
        ("v5litepod-4", "2x2", 1),
        ("tpu-v5e-1", "1x1", 1),
        ("7x-2", "1x1x1", 1),
        ("TPU7x-16", "2x2x2", 2),
    ],
)
def test_a_short_name_means_the_usual_topology(name, topology, hosts):
    assert [(one.topology, one.hosts) for one in hardware.readings(name)] == [(topology, hosts)]


@given(
    st.sampled_from(sorted(MACHINES)),
    st.text() | st.lists(st.integers(0, 300).map(str), min_size=1).map("x".join),
)
def test_the_nearest_topologies_are_always_valid(machine_type, written):
    nearest = hardware.nearest_topologies(MACHINES[machine_type], written)
    assert nearest
    assert all(hardware.shape(machine_type, topology) for topology in nearest)
