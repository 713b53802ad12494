"""A real slurmctld's configuration and output, read back."""

import os

from clusterfit.sources.stacks import load_stack
from tests.rig.cli import clusterfit
from tests.rig.slurm import SETTINGS, Slurm
from tests.rig.tools import ROOT, require

BLUEPRINT = ROOT / "stacks/rocm.py"


def test_every_way_of_reading_a_site_gives_its_blueprints_facts(tmp_path, monkeypatch):
    # The rig's nodes are powered down in a cloud, and Slurm would hide them.
    monkeypatch.setattr("tests.rig.slurm.SETTINGS", f"{SETTINGS}PrivateData=cloud\n")
    with Slurm(load_stack(BLUEPRINT).cluster) as slurm:
        (tmp_path / "slurm.conf").write_text((slurm.folder / "slurm.conf").read_text())
        shown = (slurm.client("scontrol", "show", what).stdout for what in ("node", "partition"))
        (tmp_path / "scontrol.txt").write_text("".join(shown))
        inside = f"{require('nsenter')} --net=/proc/{slurm._process.pid}/ns/net"
        (tmp_path / "scontrol").write_text(f'#!/bin/sh\nexec {inside} {require("scontrol")} "$@"\n')
        (tmp_path / "scontrol").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("SLURM_CONF", str(slurm.folder / "slurm.conf"))
        (tmp_path / "site.json").write_text(clusterfit("snapshot", "--slurm").stdout)
    for name in ("slurm.conf", "scontrol.txt", "site.json"):
        result = clusterfit("diff", BLUEPRINT, tmp_path / name)
        assert (result.exit_code, result.output) == (0, "0 differences, 0 harmful\n"), name
    assert load_stack(tmp_path / "site.json").cluster.name == load_stack(BLUEPRINT).cluster.name
