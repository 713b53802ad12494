"""A small client for the Kubernetes API, which acts as one user."""

import json
import ssl
import threading
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.rig.tools import require, run

_CONTENT_TYPES = {"PATCH": "application/merge-patch+json"}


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


class Client:
    """Logs in with `token`, or with the key and certificate in the file `identity`.

    `kubeconfig` is a file that gives other programs the same rights. Threads may share a client.
    """

    def __init__(self, port, ca_file, kubeconfig, token=None, identity=None):
        self.port = port
        self.url = f"https://127.0.0.1:{port}"
        self.ca_file = ca_file
        self.kubeconfig = kubeconfig
        self.token = token
        self._identity = identity
        self._resources = {}
        self._connections = {}

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()

    def kubectl(self, *arguments, **options):
        return run(require("kubectl"), "--kubeconfig", self.kubeconfig, *arguments, **options)

    def request(self, method, path, body=None, content_type=None, **query):
        content_type = content_type or _CONTENT_TYPES.get(method, "application/json")
        headers = {**self._login(), "Content-Type": content_type}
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
        items = self.request("GET", self.path(api_version, kind, namespace), **query)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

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

    def apply(self, manifest):
        """A server-side apply: fields that an earlier call set, and this one does not, go."""
        path = self._path_of(manifest, manifest["metadata"]["name"])
        query = {"fieldManager": "rig", "force": "true", "fieldValidation": "Strict"}
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml", **query)

    def serves(self, api_version, kind):
        try:
            self.path(api_version, kind)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    def watch(self, api_version, kind):
        """Yields the type and object of each event, from the present objects on."""
        connection = self._connect(timeout=None)
        try:
            target = f"{self.path(api_version, kind)}?watch=true"
            connection.request("GET", target, headers=self._login())
            for line in connection.getresponse():
                event = json.loads(line)
                yield event["type"], event["object"]
        finally:
            connection.close()

    def _path_of(self, manifest, name=None):
        namespace = manifest["metadata"].get("namespace", "default")
        return self.path(manifest["apiVersion"], manifest["kind"], namespace, name)

    def _login(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def _connect(self, timeout=180):
        context = ssl.create_default_context(cafile=self.ca_file)
        if self._identity:
            context.load_cert_chain(self._identity)
        return HTTPSConnection("127.0.0.1", self.port, context=context, timeout=timeout)

    def _send(self, *request):
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._connect()
        connection = self._connections[thread]
        for last_try in (False, True):  # The server closes a connection that sat idle.
            try:
                connection.request(*request)
                response = connection.getresponse()
                return response.status, response.read()
            except (OSError, HTTPException):
                connection.close()
                if last_try:
                    raise
        raise AssertionError("unreachable")
