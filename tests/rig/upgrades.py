"""For upgrade tests: a past release's Terraform, and what a plan would do to what it deployed."""

import json
import shutil

# Terraform updates these in place, and the cloud then replaces the nodes in turn.
ROLLING = {
    "aws_eks_node_group": ["launch_template", "version", "release_version"],
    "google_container_node_pool": ["node_locations", "version", "node_config"],
}


def restore(released, output, replacements):
    """Copies a release's synthesized stack to `output`, with the rig's addresses put in for the
    made-up ones. Returns its document."""
    shutil.copytree(released, output, dirs_exist_ok=True)
    file = output / "cdk.tf.json"
    text = file.read_text()
    for made_up, real in replacements.items():
        assert made_up in text
        text = text.replace(made_up, real)
    file.write_text(text)
    return json.loads(text)


def harm(plan):
    """For each address that the plan deletes, replaces or rolls, which of those it is."""
    found = {}
    for address, action in plan.changes.items():
        if action in ("delete", "replace"):
            found[address] = action
        elif action == "update":
            change = plan.change(address)
            fields = ROLLING.get(address.partition(".")[0], ())
            if any(change["before"].get(key) != change["after"].get(key) for key in fields):
                found[address] = "roll"
    return found
