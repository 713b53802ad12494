"""How to start one controller, and its processes once started."""

import json
import os
import socket
import ssl
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.rig.controllers.binaries import require_controller
from tests.rig.controllers.certificates import Authority
from tests.rig.controllers.isolation import start_isolated
from tests.rig.tools import wait_for


@dataclass
class Place:
    """What a controller is given. It keeps the same place when it restarts."""

    folder: Path
    kubeconfig: Path
    authority: Authority
    port: int
    """For its webhook."""

    @property
    def certificates(self):
        """Where controller-runtime looks, when TMPDIR is `folder`."""
        return self.folder / "k8s-webhook-server" / "serving-certs"


@dataclass
class Program:
    binary: str
    flags: list
    config: dict | None = None
    """Given as a file to `--config`."""
    files: dict = field(default_factory=dict)
    serves_webhook: bool = False
    isolated: bool = False
    """For a program that listens on every address, or calls its jobs' pods."""


@dataclass
class Launch:
    programs: list
    crds: list = field(default_factory=list)
    objects: list = field(default_factory=list)
    """Made before the programs start: namespaces, secrets and webhook configurations."""


def manager_config(api_version, place, **more):
    """The configuration that Kueue, JobSet, LeaderWorkerSet and Trainer have in common."""
    return {
        "apiVersion": api_version,
        "kind": "Configuration",
        "leaderElection": {"leaderElect": False},
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": place.port},
        **more,
    }


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


class Process:
    def __init__(self, program, place, api_port):
        self.program = program
        self.place = place
        self.log = place.folder / f"{program.binary}.log"
        command = [require_controller(program.binary), *program.flags]
        files = dict(program.files)
        if program.config:
            files["config.json"] = json.dumps(program.config)
            command.append(f"--config={place.folder / 'config.json'}")
        place.authority.write(place.certificates)
        for name, text in files.items():
            (place.folder / name).write_text(text)
        own = {"KUBECONFIG": place.kubeconfig, "TMPDIR": place.folder}
        own["DEBUG_SOCKET_DIR"] = place.folder
        with self.log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            options |= {"cwd": place.folder, "env": {**os.environ, **own}}
            if program.isolated:
                self.popen = start_isolated(command, place, api_port, **options)
            else:
                self.popen = subprocess.Popen(command, **options)

    def check(self):
        if self.popen.poll() is not None:
            raise RuntimeError(f"{self.program.binary} stopped:\n{self.log.read_text()[-3000:]}")

    def wait_until_ready(self):
        if self.program.serves_webhook:
            wait_for(self._answers, f"the webhook of {self.program.binary}", seconds=300)

    def stop(self):
        self.popen.kill()
        self.popen.wait()

    def _answers(self):
        self.check()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.place.certificates / "ca.crt")
        try:
            with socket.create_connection(("127.0.0.1", self.place.port), timeout=30) as plain:
                context.wrap_socket(plain, server_hostname="127.0.0.1").close()
        except OSError:
            return False
        return True
