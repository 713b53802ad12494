"""A control plane on which controllers start, and restart when their settings change."""

import pytest

from tests.rig.controllers import kueue, volcano
from tests.rig.controllers.binaries import require_controller
from tests.rig.controllers.certificates import Authority, encoded
from tests.rig.controllers.isolation import UNSHARE
from tests.rig.controllers.launch import Place, Process
from tests.rig.controllers.operators import OPERATORS
from tests.rig.kube import Kube
from tests.rig.kube_client import Client
from tests.rig.tools import free_port, require, run

_LAUNCHES = {"volcano": volcano.launch, "kueue": kueue.launch, **OPERATORS}
_BUILT_IN = (
    "job,statefulset,deployment,replicaset,garbagecollector,serviceaccount,namespace,"
    "ttl-after-finished,resourcequota,resourceclaim-controller,clusterrole-aggregation,"
    "persistentvolume-binder,pv-protection,pvc-protection,cronjob"
)


class ControlPlane(Kube):
    def __init__(self):
        super().__init__()
        self.authority = Authority()
        self.crds = {}
        self._places = {}
        self._launches = {}
        self._controllers = {}
        self._users = {}

    def __exit__(self, *problem):
        for group in self._controllers.values():
            for process in group:
                process.stop()
        for client in self._users.values():
            client.close()
        super().__exit__(*problem)

    @property
    def running(self):
        """The names of the scheduler and the operators that have been started."""
        return list(self._controllers)

    @property
    def process_ids(self):
        controllers = [each.popen for group in self._controllers.values() for each in group]
        return [process.pid for process in (*self._processes.values(), *controllers)]

    def run_controllers(self, settings):
        """Has each named controller run with its settings. Others are left as they are."""
        launches = {name: _LAUNCHES[name](settings[name], self._place(name)) for name in settings}
        crds = {c["metadata"]["name"]: c for each in launches.values() for c in each.crds}
        if new := [crd for name, crd in crds.items() if name not in self.crds]:
            self.create_crds(new)
            self.crds |= crds
            # These look for kinds when they start, and are slow to notice more.
            self.stop("kueue")
            self._stop_component("kube-controller-manager")
        self.start_scheduler()
        self.start_controllers(_BUILT_IN)
        for name, launch in launches.items():
            if launch != self._launches.get(name):
                self.stop(name)
                self._start(name, launch)
        for group in self._controllers.values():
            for process in group:
                process.wait_until_ready()

    def stop(self, name):
        for process in self._controllers.pop(name, ()):
            process.stop()
        if launch := self._launches.pop(name, None):
            for manifest in launch.objects:
                if manifest["kind"] != "Namespace":
                    self.delete(manifest)

    def restart(self, name, binary):
        group = self._controllers[name]
        for index, process in enumerate(group):
            if process.program.binary == binary:
                process.stop()
                group[index] = Process(process.program, process.place, self.port)

    def check_controllers(self):
        self.check_processes()
        for group in self._controllers.values():
            for process in group:
                process.check()

    def controller_logs(self, lines=25):
        """The end of each controller's log."""
        logs = [process.log for group in self._controllers.values() for process in group]
        return {log.stem: "\n".join(log.read_text().splitlines()[-lines:]) for log in logs}

    def user(self, name, groups=()):
        """A client for a user, who has only the rights that roles give it and its groups."""
        key = (name, *groups)
        if key not in self._users:
            certificate, private = self.authority.identity(name, groups)
            label = f"user-{len(self._users)}"
            identity = self.folder / f"{label}.pem"
            identity.write_bytes(certificate + private)
            login = {"client-certificate-data": encoded(certificate)}
            login["client-key-data"] = encoded(private)
            kubeconfig = self.kubeconfig_for(label, login)
            self._users[key] = Client(self.port, self.ca_file, kubeconfig, identity=identity)
        return self._users[key]

    def _place(self, name):
        if name not in self._places:
            folder = self.folder / name
            folder.mkdir()
            self._places[name] = Place(folder, self.kubeconfig, self.authority, free_port())
        return self._places[name]

    def _start(self, name, launch):
        for program in launch.programs:
            require_controller(program.binary)
            if program.isolated:
                _require_isolation()
        for manifest in launch.objects:
            self.apply(manifest)
        self._launches[name] = launch
        self._controllers[name] = []
        for program in launch.programs:
            for earlier in self._controllers[name]:
                earlier.wait_until_ready()
            self._controllers[name].append(Process(program, self._places[name], self.port))

    def _stop_component(self, name):
        if process := self._processes.pop(name, None):
            process.kill()
            process.wait()

    def _more_api_server_flags(self):
        authority = self.authority.write(self.folder / "authority")
        return [f"--client-ca-file={authority / 'ca.crt'}"]


def _require_isolation():
    require("ip")
    if run(require(UNSHARE[0]), *UNSHARE[1:], "true", check=False).returncode:
        pytest.skip(f"this user may not run `{' '.join(UNSHARE)}`")
