"""The API server enforces an admission policy some time after it has accepted it."""

import secrets

from tests.rig.kube import ApiError
from tests.rig.tools import wait_for

_API = "admissionregistration.k8s.io/v1"


def await_policies(client):
    """Adds one more policy, and waits for that. Earlier changes have then taken effect too."""
    name = f"rig-probe-{secrets.token_hex(4)}"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    rule |= {"operations": ["CREATE"], "resourceNames": [name]}
    policy = {"matchConstraints": {"resourceRules": [rule]}}
    policy["validations"] = [{"expression": "false"}]
    binding = {"policyName": name, "validationActions": ["Deny"]}
    specs = {"ValidatingAdmissionPolicy": policy, "ValidatingAdmissionPolicyBinding": binding}
    made = [
        client.create({"apiVersion": _API, "kind": kind, "metadata": {"name": name}, "spec": spec})
        for kind, spec in specs.items()
    ]
    wait_for(lambda: _refuses(client, name), "the admission policies")
    for manifest in made:
        client.delete(manifest)


def _refuses(client, name):
    probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    try:
        client.create(probe, dryRun="All")
    except ApiError as error:
        return "ValidatingAdmissionPolicy" in str(error)
    return False
