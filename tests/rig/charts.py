"""A chart mirror on loopback. Its charts stand in for the upstream ones, and hold only kinds."""

import io
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.rig.tools import run, shared_folder

_KINDS = {"volcano": "*volcano.sh_*", "kueue": "kueue.*", "jobset": "jobset.*"}
_OPERATOR = """\
apiVersion: v1
kind: Namespace
metadata: {name: kubeflow}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: training-operator, namespace: kubeflow}
spec:
  replicas: 0
  selector: {matchLabels: {app: stand-in}}
  template:
    metadata: {labels: {app: stand-in}}
    spec:
      containers:
      - {name: training-operator, image: "ghcr.io/kubeflow/training-v1/training-operator:v1"}
"""


def charts_of(*stacks):
    """The name and version of each upstream chart in these synthesized stacks."""
    releases = [one for stack in stacks for one in stack["resource"]["helm_release"].values()]
    return {(one["chart"], one["version"]) for one in releases if "repository" in one}


class Mirror:
    """Give `url` as a blueprint's chart_mirror, then `stock` it with the synthesized stack."""

    def __init__(self, url):
        self.url = url
        self.files = {}
        self.entries = {}

    def stock(self, *stacks):
        for name, version in charts_of(*stacks):
            about = {"apiVersion": "v2", "name": name, "version": version}
            file = f"{name}-{version}.tgz"
            self.files[f"/{file}"] = _archive(about)
            self.entries[name] = [{**about, "urls": [f"{self.url}/{file}"]}]
        self.files["/index.yaml"] = yaml.dump(
            {"apiVersion": "v1", "entries": self.entries}
        ).encode()


def _archive(about):
    files = {"Chart.yaml": yaml.dump(about).encode()}
    if pattern := _KINDS.get(about["name"]):
        for path in shared_folder("crds").glob(pattern):
            files[f"crds/{path.name}"] = path.read_bytes()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"{about['name']}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


@contextmanager
def chart_mirror():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = mirror.files.get(self.path)
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror = Mirror(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield mirror
        finally:
            server.shutdown()


def offline_environment(folder):
    """Variables that keep Helm's caches in `folder`, and send git to a stand-in of the PyTorchJob
    operator's release there. Its Deployment needs the `deployment` controller to be rolled out."""
    overlay = folder / "trainer.git/manifests/overlays/standalone"
    overlay.mkdir(parents=True)
    kind = shared_folder("crds") / "kubeflow.org_pytorchjobs.yaml"
    (overlay / "kind.yaml").write_bytes(kind.read_bytes())
    (overlay / "operator.yaml").write_text(_OPERATOR)
    (overlay / "kustomization.yaml").write_text("resources: [kind.yaml, operator.yaml]\n")
    git = ["git", "-C", str(folder / "trainer.git"), "-c", "user.name=rig", "-c", "user.email=rig"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Stand in"], ["tag", "v1.9.4"]):
        run(*git, *command)
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{folder}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/kubeflow/",
        "HELM_CACHE_HOME": str(folder / "helm-cache"),
        "HELM_CONFIG_HOME": str(folder / "helm-config"),
    }
