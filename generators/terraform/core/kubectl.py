"""Steps that Helm cannot take, run through `kubectl` on the machine that deploys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from generators.terraform.core.expressions import Expr, jsonencode


class Connection(NamedTuple):
    """How to reach the API server. Tokens last minutes, so a command fetches one for each use."""

    host: str | Expr
    certificate_base64: str | Expr
    command: str
    args: Sequence[str | Expr] = ()

    def kubeconfig(self) -> str | Expr:
        server = {"server": self.host, "certificate-authority-data": self.certificate_base64}
        login = {
            "apiVersion": EXEC_API,
            "command": self.command,
            "args": self.args,
            "interactiveMode": "Never",
        }
        return jsonencode(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "it", "cluster": server}],
                "users": [{"name": "it", "user": {"exec": login}}],
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                "current-context": "it",
            }
        )


EXEC_API = "client.authentication.k8s.io/v1beta1"

_PRELUDE = """\
set -eu
command -v kubectl >/dev/null || { echo 'kubectl is missing: install it and deploy again' >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
printf '%s' "$CLUSTER" >"$work/kubeconfig"
export KUBECONFIG="$work/kubeconfig"
"""  # noqa: E501

AWAIT_WEBHOOK = """\
tries=0
until printf '%s' "$PROBE" | kubectl create --dry-run=server --request-timeout=30s -f -; do
  tries=$((tries + 1))
  [ "$tries" -lt 120 ] || { echo 'The webhook never answered: look at its pod' >&2; exit 1; }
  sleep 5
done
"""


def step(
    script: str, kubeconfig: str | Expr, variables: Mapping[str, object], when: str | None = None
) -> dict[str, object]:
    """A provisioner. Its inputs arrive as variables, so that the shell never reads them as code."""
    environment = {"CLUSTER": kubeconfig, **variables}
    run = {"command": _PRELUDE + script, "environment": environment, "quiet": True, "when": when}
    # A cluster that is already gone must not stop a destroy.
    return {"local-exec": {**run, "on_failure": "continue" if when else None}}
