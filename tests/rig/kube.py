"""A real Kubernetes control plane on loopback: etcd, the API server and, on demand, the rest."""

import base64
import json
import shutil
import ssl
import subprocess
import tempfile
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rig.tools import free_port, require, run, shared_folder, wait_for

# A user's token is its name. Only admin has rights until a test binds a role.
USERS = {"admin": "system:masters", "alice": "researchers", "bob": "researchers", "eve": "guests"}


class ApiError(AssertionError):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


def load_objects(*sources):
    """Objects from dicts, lists of them, YAML text, YAML files and folders of YAML files."""
    objects = []
    for source in sources:
        if isinstance(source, dict):
            objects += source["items"] if source.get("kind") == "List" else [source]
        elif isinstance(source, Path):
            files = sorted(source.rglob("*.yaml")) if source.is_dir() else [source]
            objects += load_objects(*(file.read_text(encoding="utf-8") for file in files))
        elif isinstance(source, str):
            objects += load_objects(*filter(None, yaml.load_all(source, yaml.CSafeLoader)))
        else:
            objects += load_objects(*source)
    return objects


class Kube:
    """A control plane with RBAC on and no kubelet, and an administrator's client for it."""

    token = "admin"

    def __init__(self):
        self._programs = {name: require(name) for name in ("etcd", "kube-apiserver")}
        self._processes = {}
        self._resources = {}
        self._connection = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="clusterfit-kube-"))
        self.ca_file = self.folder / "certs" / "apiserver.crt"
        try:
            self._start_api_server(self._start_etcd())
            self.kubeconfig = self.kubeconfig_for("admin")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._connection:
            self._connection.close()
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

    @property
    def ca_data(self):
        return base64.b64encode(self.ca_file.read_bytes()).decode()

    def kubeconfig_for(self, user):
        cluster = {"server": self.url, "certificate-authority-data": self.ca_data}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def start_scheduler(self):
        self._start_component("kube-scheduler")

    def start_controllers(self, controllers="job,daemonset"):
        self._start_component("kube-controller-manager", f"--controllers={controllers}")

    def kubectl(self, *arguments, **options):
        return run(require("kubectl"), "--kubeconfig", self.kubeconfig, *arguments, **options)

    def request(self, method, path, body=None, **query):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        target = f"{path}?{urlencode(query)}" if query else path
        status, text = self._send(method, target, body and json.dumps(body), headers)
        answer = json.loads(text) if text.startswith(b"{") else {"message": text.decode()}
        if status >= 300:
            raise ApiError(status, answer.get("message"))
        return answer

    def path(self, api_version, kind, namespace=None, name=None):
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        if (api_version, kind) not in self._resources:
            for resource in self.request("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        if not (resource := self._resources.get((api_version, kind))):
            raise ApiError(404, f"{api_version} has no kind {kind}")
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def get(self, api_version, kind, name, namespace="default"):
        return self.request("GET", self.path(api_version, kind, namespace, name))

    def list(self, api_version, kind, namespace=None, **query):
        return self.request("GET", self.path(api_version, kind, namespace), **query)["items"]

    def create(self, manifest, exist_ok=False, **query):
        try:
            path = self._path_of(manifest)
            return self.request("POST", path, manifest, fieldValidation="Strict", **query)
        except ApiError as error:
            if exist_ok and error.status == 409:
                return manifest
            raise

    def patch(self, manifest, changes, subresource=""):
        path = self._path_of(manifest, manifest["metadata"]["name"])
        return self.request("PATCH", f"{path}/{subresource}".rstrip("/"), changes)

    def delete(self, manifest):
        path = self._path_of(manifest, manifest["metadata"]["name"])
        self.request("DELETE", path, gracePeriodSeconds=0, propagationPolicy="Background")

    def delete_all(self, api_version, kind, namespace=None):
        self.request("DELETE", self.path(api_version, kind, namespace), gracePeriodSeconds=0)

    def ensure_namespace(self, namespace, service_account="default"):
        """Makes a namespace and a service account in it, as no controller here will."""
        for kind, name in (("Namespace", namespace), ("ServiceAccount", service_account)):
            metadata = {"name": name, "namespace": namespace}
            self.create({"apiVersion": "v1", "kind": kind, "metadata": metadata}, exist_ok=True)

    def dry_run(self, *sources):
        """A strict server-side dry run of each object. Raises ApiError at the first refusal."""
        objects = load_objects(*sources)
        assert objects, "there is nothing to judge"
        for manifest in objects:
            account = (manifest.get("spec") or {}).get("serviceAccountName", "default")
            self.ensure_namespace(manifest["metadata"].get("namespace", "default"), account)
        return [self.create(manifest, exist_ok=True, dryRun="All") for manifest in objects]

    def install_crds(self, *groups):
        """Installs the upstream schemas whose file names hold one of `groups`, or all of them."""
        files = sorted(shared_folder("crds").glob("*.yaml"))
        crds = load_objects(f for f in files if not groups or any(g in f.name for g in groups))
        for crd in crds:
            # No conversion webhook runs here.
            crd["spec"].pop("conversion", None)
            self.create(crd, exist_ok=True)
        for crd in crds:
            wait_for(lambda crd=crd: self._serves(crd["spec"]), crd["metadata"]["name"])
        return self

    def _serves(self, crd):
        version = next(version["name"] for version in crd["versions"] if version["storage"])
        try:
            self.list(f"{crd['group']}/{version}", crd["names"]["kind"])
        except ApiError:
            return False
        return True

    def _path_of(self, manifest, name=None):
        namespace = manifest["metadata"].get("namespace", "default")
        return self.path(manifest["apiVersion"], manifest["kind"], namespace, name)

    def _send(self, *request):
        if not self._connection:
            context = ssl.create_default_context(cafile=self.ca_file)
            self._connection = HTTPSConnection("127.0.0.1", self.port, context=context, timeout=180)
        for last_try in (False, True):  # The server closes a connection that sat idle.
            try:
                self._connection.request(*request)
                response = self._connection.getresponse()
                return response.status, response.read()
            except (OSError, HTTPException):
                self._connection.close()
                if last_try:
                    raise
        raise AssertionError("unreachable")

    def _spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [require(name), *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _start_component(self, name, *flags):
        if name not in self._processes:
            quiet = ("--secure-port=0", "--leader-elect=false")
            fast = ("--kube-api-qps=1000", "--kube-api-burst=1000")
            self._spawn(name, f"--kubeconfig={self.kubeconfig}", *quiet, *fast, *flags)

    def _start_etcd(self):
        url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        return url

    def _start_api_server(self, etcd_url):
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        tokens, key = self.folder / "tokens.csv", self.folder / "accounts.key"
        tokens.write_text("".join(f"{u},{u},{u},{group}\n" for u, group in USERS.items()))
        key.write_bytes(_private_key())
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--cert-dir={self.ca_file.parent}",
            f"--secure-port={self.port}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            # EKS and GKE run the first; the second would taint nodes that have no kubelet.
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for(self._ready, "kube-apiserver", seconds=300)

    def _ready(self):
        for name, process in self._processes.items():
            log = self.folder / f"{name}.log"
            assert process.poll() is None, f"{name} stopped:\n{log.read_text()[-3000:]}"
        try:
            return self.request("GET", "/readyz") and self.get("v1", "Namespace", "default")
        except (OSError, HTTPException, ApiError):
            self._connection = None
            return False


def _private_key():
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
