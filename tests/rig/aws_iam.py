"""Verdicts on IAM policies, from the evaluator @cloud-copilot/iam-simulate."""

import json
from pathlib import Path

import pytest

from tests.rig.tools import HOW_TO_INSTALL, require, run

_SCRIPT = """
const { runSimulation } = require(process.argv[1]);
const simulations = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(simulations.map((one) => runSimulation(one, {}))).then((answers) =>
  console.log(JSON.stringify(answers.map((one) => one.overallResult ?? one.errors))));
"""


def allowed(role_arn, policies, requests):
    """For each request, as `(action, resource, context)`, whether the policies allow it."""
    evaluator = Path(require("cdktf")).parents[1] / "@cloud-copilot/iam-simulate"
    if not evaluator.is_dir():
        pytest.skip(f"iam-simulate is not installed; {HOW_TO_INSTALL}")
    simulations = [
        {
            "identityPolicies": [{"name": "ours", "policy": policy} for policy in policies],
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
            "request": {
                "principal": role_arn,
                "action": action,
                "resource": {"resource": resource, "accountId": role_arn.split(":")[4]},
                "contextVariables": context,
            },
        }
        for action, resource, context in requests
    ]
    printed = run(require("node"), "-e", _SCRIPT, evaluator, stdin=json.dumps(simulations)).stdout
    verdicts = json.loads(printed)
    assert all(verdict in ("Allowed", "ImplicitlyDenied") for verdict in verdicts), verdicts
    return [verdict == "Allowed" for verdict in verdicts]
