#!/usr/bin/env python3
"""Submits a job, waits for its end, saves its logs and deletes it. Exits with 0 on success."""

import json
import signal
import subprocess
import sys
import time
import uuid
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

JOB_LABEL = "clusterfit/job"
RUN_LABEL = "clusterfit/run"
GOOD_ENDS = {"Completed", "Succeeded"}
BAD_ENDS = {"Failed", "Terminated", "Aborted"}
HOPELESS_WAITS = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
}

Manifest = dict[str, Any]


class KubectlError(Exception):
    pass


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a generated job")
    parser.add_argument("--minutes", type=float, default=60, help="the deadline")
    parser.add_argument("--poll-seconds", type=float, default=10)
    parser.add_argument("--logs", type=Path, default=Path("logs"), help="the folder for logs")
    parser.add_argument("--run-id", default=uuid.uuid4().hex, help="marks what this run creates")
    parser.add_argument("--clean-up", action="store_true", help="only delete what --run-id marks")
    return parser.parse_args()


def kubectl(*arguments: str, given: str = "") -> str:
    try:
        result = subprocess.run(
            ["kubectl", *arguments],
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=180,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KubectlError(error) from None
    if result.returncode:
        raise KubectlError(result.stderr.strip())
    return result.stdout


def read_objects(file: str, run_id: str) -> list[Manifest]:
    """The file's objects, marked, so that somebody's job of the same name is never deleted."""
    marking = ("label", "--local", "--overwrite", "-f", file, f"{RUN_LABEL}={run_id}")
    text, objects = kubectl(*marking, "-o=json"), []
    while text.strip():
        value, end = json.JSONDecoder().raw_decode(text := text.lstrip())
        objects += value.get("items", [value])
        text = text[end:]
    if not objects:
        raise KubectlError(f"{file} holds no job")
    return objects


def resource(manifest: Manifest) -> str:
    group = manifest["apiVersion"].rpartition("/")[0]
    return f"{manifest['kind']}.{group}".rstrip(".")


def pod_trouble(pod: Manifest) -> str | None:
    status = pod.get("status", {})
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting, ended = (container["state"].get(key, {}) for key in ("waiting", "terminated"))
        if waiting.get("reason") in HOPELESS_WAITS:
            return f"{waiting['reason']} {waiting.get('message', '')}".strip()
        if ended.get("exitCode"):
            return f"{ended.get('reason', 'Error')}, exit code {ended['exitCode']}"
    return status.get("reason", "Failed") if status.get("phase") == "Failed" else None


class Run:
    def __init__(self, file: str, run_id: str) -> None:
        self.objects, self.run_id = read_objects(file, run_id), run_id
        job = self.objects[-1]
        self.name, self.namespace = job["metadata"]["name"], job["metadata"].get("namespace", "")
        self.target = f"{resource(job)}/{self.name}"

    def kubectl(self, *arguments: str) -> str:
        return kubectl(f"--namespace={self.namespace}", *arguments)

    def submit(self) -> None:
        for manifest in self.objects:
            kubectl("create", "-f", "-", given=json.dumps(manifest))

    def pods(self) -> list[Manifest]:
        pods = json.loads(self.kubectl("get", "pods", f"-l={JOB_LABEL}={self.name}", "-o=json"))
        return [pod for pod in pods["items"] if "deletionTimestamp" not in pod["metadata"]]

    def outcome(self) -> tuple[bool, str] | None:
        """Whether the job succeeded, and in what words; None while it goes on."""
        job = self.kubectl("get", self.target, "--ignore-not-found", "-o=json")
        if not job.strip():
            return False, "was deleted"
        status = json.loads(job).get("status", {})
        states = {c["type"] for c in status.get("conditions", []) if c.get("status") == "True"}
        states.add(status.get("state", {}).get("phase"))
        if states & GOOD_ENDS:
            return True, "succeeded"
        for pod in self.pods():
            if trouble := pod_trouble(pod):
                return False, f"failed: pod {pod['metadata']['name']}: {trouble}"
        return (False, f"failed: it is {min(states & BAD_ENDS)}") if states & BAD_ENDS else None

    def wait(self, minutes: float, poll_seconds: float) -> tuple[bool, str]:
        deadline = time.monotonic() + minutes * 60
        while True:
            try:
                if outcome := self.outcome():
                    return outcome
            except KubectlError as error:
                print(f"{self.name}: will ask again: {error}", file=sys.stderr)
            if time.monotonic() > deadline:
                return False, f"timed out after {minutes:g} minutes"
            time.sleep(poll_seconds)

    def save_logs(self, folder: Path) -> None:
        reports = {
            f"{self.name}.txt": ("describe", self.target),
            f"{self.name}-pods.txt": ("describe", "pods", f"-l={JOB_LABEL}={self.name}"),
        }
        for name in (pod["metadata"]["name"] for pod in self.pods()):
            reports[f"{name}.log"] = ("logs", name, "--all-containers")
        folder.mkdir(parents=True, exist_ok=True)
        for file, command in reports.items():
            try:
                text = self.kubectl(*command)
            except KubectlError as error:
                text = f"{error}\n"
            (folder / file).write_text(text, encoding="utf-8")

    def clean_up(self) -> None:
        kinds = ",".join(resource(manifest) for manifest in reversed(self.objects))
        # Waits for the pods: Volcano can forget a job of this name that is made before they end.
        self.kubectl("delete", "--cascade=foreground", kinds, f"-l={RUN_LABEL}={self.run_id}")


def watch(run: Run, args: Namespace) -> bool:
    try:
        run.submit()
        try:
            succeeded, words = run.wait(args.minutes, args.poll_seconds)
            print(f"{run.name} {words}", flush=True)
        finally:
            run.save_logs(args.logs)
    finally:
        run.clean_up()
    return succeeded


def main() -> None:
    args = parse_arguments()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit("stopped"))
    try:
        run = Run(args.file, args.run_id)
        if args.clean_up:
            run.clean_up()
        elif not watch(run, args):
            sys.exit(1)
    except (KubectlError, OSError) as error:
        sys.exit(f"{args.file}: {error}")


if __name__ == "__main__":
    main()
