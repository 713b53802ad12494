"""Real Terraform or OpenTofu, with the real providers from a mirror on disk."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.rig.tools import CONDA, HOW_TO_INSTALL, require, run

MIRROR = CONDA / "plugins"
PROVIDERS = MIRROR / "registry.terraform.io"
QUIET = ("-input=false", "-no-color")


def mirror_environment(scratch):
    """Settings under which any `terraform init` links providers from the mirror."""
    config = scratch / "mirror.tfrc"
    config.write_text(_installation())
    return {
        "TF_CLI_CONFIG_FILE": str(config),
        # `cdktf deploy` runs `terraform providers lock`, which ignores the file above.
        "TF_CLI_ARGS_providers_lock": f"-fs-mirror={MIRROR}",
        "TF_IN_AUTOMATION": "1",
    }


def _installation(overrides=""):
    mirror = f"filesystem_mirror {{\npath = {json.dumps(str(MIRROR))}\n}}"
    return f"provider_installation {{\n{overrides}\n{mirror}\n}}\n"


def _overrides():
    lines = [
        f'"hashicorp/{folder.parts[-3]}" = {json.dumps(str(folder))}'
        for folder in sorted(PROVIDERS.glob("hashicorp/*/*/*"))
    ]
    return "\n".join(["dev_overrides {", *lines, "}"])


def _mirror_for_opentofu():
    """OpenTofu looks under its own registry's name, and follows no symbolic link there."""
    target = MIRROR / "registry.opentofu.org"
    if not target.exists():
        draft = CONDA / f"opentofu-mirror-{os.getpid()}"
        shutil.copytree(PROVIDERS, draft, copy_function=os.link)
        try:
            draft.rename(target)
        except OSError:  # Another worker got there first.
            shutil.rmtree(draft)


class Plan(dict):
    """The document of `terraform show -json`."""

    @property
    def changes(self):
        """Each changing address's action: create, update, delete or replace."""
        actions = {c["address"]: c["change"]["actions"] for c in self.get("resource_changes", [])}
        return {
            address: "replace" if len(action) > 1 else action[0]
            for address, action in actions.items()
            if action not in (["no-op"], ["read"])
        }

    def change(self, address):
        """One resource's `before`, `after`, `after_unknown` and `replace_paths`."""
        return next(c["change"] for c in self["resource_changes"] if c["address"] == address)


class Terraform:
    """Terraform in one folder. A command that fails raises AssertionError with its output.

    Terraform hashes every locked provider on every command, and the AWS provider is 1.3 GB. So
    providers are used in place, unlocked, which also leaves their version constraints unchecked.
    `locked=True` installs and checks them as a user's `terraform init` does.
    """

    def __init__(self, folder, program="terraform", env=None, locked=False):
        self.folder = Path(folder)
        self.program = require(program)
        self.env = dict(env or {})
        if not PROVIDERS.is_dir():
            pytest.skip(f"there is no provider mirror; {HOW_TO_INSTALL}")
        if program == "tofu":
            _mirror_for_opentofu()
        elif not locked:
            config = Path(os.environ["TF_CLI_CONFIG_FILE"]).with_name("in-place.tfrc")
            config.write_text(_installation(_overrides()))
            self.env["TF_CLI_CONFIG_FILE"] = config

    def write(self, document):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "cdk.tf.json").write_text(json.dumps(document))
        return self

    def run(self, *arguments, check=True):
        return run(self.program, *arguments, cwd=self.folder, env=self.env, check=check)

    def init(self, *arguments):
        self.run("init", *QUIET, *arguments)
        return self

    def validate(self):
        """Fails on an error, and returns the warnings."""
        report = json.loads(self.run("validate", "-json").stdout)
        return [d for d in report["diagnostics"] if "development overrides" not in d["summary"]]

    def plan(self, *arguments):
        self.run("plan", *QUIET, "-out=tfplan", *arguments)
        return Plan(json.loads(self.run("show", "-json", "tfplan").stdout))

    def apply(self, *arguments):
        return self.run("apply", *QUIET, "-auto-approve", *arguments)

    def destroy(self, *arguments):
        return self.run("destroy", *QUIET, "-auto-approve", *arguments)

    def outputs(self):
        outputs = json.loads(self.run("output", "-json").stdout)
        return {name: output["value"] for name, output in outputs.items()}
