"""Trivy, offline, on the shipped stacks. docs/guides/company.md explains each high finding."""

import json
import re
from pathlib import Path

import pytest

from tests.rig.tools import ROOT, require, run

MAPS = {"tags", "labels", "resource_labels", "resource_manager_tags", "metadata", "for_each"}
NOT_FOR_TRIVY = {"//", "provider", "depends_on", "lifecycle"}


def expression(value):
    if isinstance(value, list):
        return f"[{', '.join(map(expression, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {expression(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str) and value.startswith("${") and value.endswith("}"):
        return value[2:-1]
    return json.dumps(value)


def body(fields):
    lines = []
    for key, value in fields.items():
        items = value if isinstance(value, list) else [value]
        if key in NOT_FOR_TRIVY:
            continue
        if key not in MAPS and items and isinstance(items[0], dict):
            lines += [f"{key} {body(item)}" for item in items]
        else:
            lines.append(f"{key} = {expression(value)}")
    return "\n".join(["{", *lines, "}"])


def as_hcl(document):
    """Trivy 0.70 finds the resources in Terraform's JSON form, but none of their attributes."""
    return "\n".join(
        f'resource "{kind}" "{name}" {body(fields)}'
        for kind, resources in document["resource"].items()
        for name, fields in resources.items()
        if kind.startswith(("aws_", "google_"))
    )


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """For each stack, the ids of its high and critical findings."""
    trivy, folder = require("trivy"), tmp_path_factory.mktemp("scan")
    company = Path(__file__).parent / "eks/company.yaml"
    run(
        "clusterfit", "synth", *ROOT.glob("stacks/*.py"), company, "--out", folder / "out", cwd=ROOT
    )
    files = (folder / "out").glob("stacks/*/cdk.tf.json")
    stacks = {file.parent.name: as_hcl(json.loads(file.read_text())) for file in files}
    stacks["weakened"] = stacks["trainium"].replace('"required"', '"optional"')
    for name, text in stacks.items():
        (folder / "hcl" / name).mkdir(parents=True)
        (folder / "hcl" / name / "main.tf").write_text(text)
    offline = ["--skip-check-update", "--skip-version-check", "--disable-telemetry"]
    options = ["--misconfig-scanners=terraform", "--severity=HIGH,CRITICAL", "--format=json"]
    scan = run(trivy, "config", *offline, *options, "--cache-dir", folder / "cache", folder / "hcl")
    assert "Error parsing" not in scan.stderr
    found = {name: set() for name in stacks}
    for result in json.loads(scan.stdout)["Results"]:
        found[result["Target"].split("/")[0]] |= {
            m["ID"] for m in result.get("Misconfigurations", ())
        }
    return found


def test_the_high_findings_are_exactly_those_that_the_manual_explains(findings):
    manual = (ROOT / "docs/guides/company.md").read_text()
    explained = set(re.findall(r"^\| ((?:AWS|GCP)-\d+) \|", manual, re.M))
    shipped = [ids for name, ids in findings.items() if name != "weakened"]
    assert len(shipped) >= 4
    assert all(shipped)
    assert set().union(*shipped) == explained


def test_the_scanner_reads_attributes(findings):
    assert findings["weakened"] - findings["trainium"] == {"AWS-0130"}
