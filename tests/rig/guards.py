"""Keeps every program that a test starts on loopback, and away from the user's own accounts."""

import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock
from urllib.parse import urlsplit

from tests.rig.terraform import mirror_environment
from tests.rig.tools import PROGRAM_FOLDERS

# The Google provider asks who the caller is whenever it starts, and carries on when refused.
ALWAYS_EXPECTED = frozenset({"openidconnect.googleapis.com"})
USERS_OWN = ("AWS_", "GOOGLE_", "CLOUDSDK_", "GCLOUD_", "GCE_", "KUBE", "HELM_", "TF_", "CDKTF_")
NOBODY_LISTENS = "127.0.0.1:9"


class RefusingProxy(ThreadingHTTPServer):
    """Answers 403 to everything, and remembers which hosts were asked for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Refusal)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hosts = []
        self.expected = set()

    def expect(self, *hosts):
        """Lets the current test ask for these hosts. They are still refused."""
        self.expected.update(hosts)

    def take_unexpected(self):
        hosts, self.hosts = self.hosts, []
        expected, self.expected = self.expected, set()
        return sorted(set(hosts) - expected - ALWAYS_EXPECTED)


class _Refusal(BaseHTTPRequestHandler):
    def refuse(self):
        target = f"//{self.path}" if self.command == "CONNECT" else self.path
        self.server.hosts.append(urlsplit(target).hostname or self.path)
        self.send_error(403, "Tests stay on loopback")

    do_CONNECT = do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = refuse

    def log_message(self, *_):
        pass


def guarded_environment(proxy_url, scratch):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(USERS_OWN)}
    proxies = {"HTTP_PROXY": proxy_url, "HTTPS_PROXY": proxy_url, "ALL_PROXY": proxy_url}
    proxies["NO_PROXY"] = "127.0.0.1,127.0.0.0/8,localhost,::1"
    folders = [Path(sys.executable).parent, *PROGRAM_FOLDERS, os.environ.get("PATH", os.defpath)]
    return {
        **kept,
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        **mirror_environment(scratch),
        "PATH": os.pathsep.join(map(str, folders)),
        "CHECKPOINT_DISABLE": "1",
        "DISABLE_VERSION_CHECK": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-west-2",
        "AWS_ENDPOINT_URL": f"http://{NOBODY_LISTENS}",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "GOOGLE_OAUTH_ACCESS_TOKEN": "testing",
        "CLOUDSDK_CONFIG": str(scratch / "gcloud"),
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": NOBODY_LISTENS,
        "GCE_METADATA_IP": NOBODY_LISTENS,
        "TPU_SKIP_MDS_QUERY": "1",
        "JAX_PLATFORMS": "cpu",
        "KUBECONFIG": str(scratch / "no-kubeconfig"),
        "KUBECACHEDIR": str(scratch / "kube-cache"),
        **{f"HELM_{kind}_HOME": str(scratch / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
    }


@contextmanager
def guarded():
    """Swaps this process's environment for the guarded one, and yields the proxy."""
    with RefusingProxy() as proxy, TemporaryDirectory(prefix="clusterfit-rig-") as scratch:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            with mock.patch.dict(
                os.environ, guarded_environment(proxy.url, Path(scratch)), clear=True
            ):
                yield proxy
        finally:
            proxy.shutdown()
