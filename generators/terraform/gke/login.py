"""How Helm and kubectl sign in to the cluster: as the same principal as the Google provider."""

from generators.terraform.core.expressions import join
from generators.terraform.core.kubectl import EXEC_API, Connection
from generators.terraform.core.resources import Resource

# Google's plugin knows only the application default credentials. The provider prefers these
# variables to them, in this order. Reading them here keeps tokens and keys out of the state.
SCRIPT = """\
if [ -n "$GOOGLE_OAUTH_ACCESS_TOKEN" ]; then
  printf '{"apiVersion": "%s", "kind": "ExecCredential", "status": {"token": "%s"}}' \\
    "$1" "$GOOGLE_OAUTH_ACCESS_TOKEN"
  exit
fi
for key in "$GOOGLE_CREDENTIALS" "$GOOGLE_CLOUD_KEYFILE_JSON" "$GCLOUD_KEYFILE_JSON"; do
  [ -z "$key" ] || break
done
if [ -f "$key" ]; then
  export GOOGLE_APPLICATION_CREDENTIALS="$key"
elif [ -n "$key" ]; then
  file=$(mktemp) || exit
  trap 'rm -f "$file"' EXIT
  printf '%s' "$key" >"$file"
  export GOOGLE_APPLICATION_CREDENTIALS="$file"
fi
gke-gcloud-auth-plugin --use_application_default_credentials
"""


def connection_to(cluster: Resource) -> Connection:
    return Connection(
        join("https://", cluster["endpoint"]),
        cluster["master_auth[0].cluster_ca_certificate"],
        "sh",
        ["-c", SCRIPT, "login", EXEC_API],
    )
