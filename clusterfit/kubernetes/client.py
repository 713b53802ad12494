"""Reads a cluster's API with GET requests, and nothing else.

kubectl carries the requests, so that every kubeconfig that works for the user works here: exec
credentials, proxies, client certificates and merged files. It also waits when it is throttled.
"""

import json
import re
import shutil
import subprocess
from typing import Any
from urllib.parse import urlencode

from clusterfit.errors import InputError

Object = dict[str, Any]

PAGE_SIZE = 500
_FRESH_STARTS = 3
_REQUEST_SECONDS = 60
# Time for a credential plugin that has the user sign in through a browser.
_SIGN_IN_SECONDS = 120
_REFUSAL = re.compile(r"^Error from server(?: \((\w+)\))?: (.*)", re.MULTILINE)
_LOG_LINE = re.compile(r"[IWE]\d{4} ")


class RefusedError(Exception):
    """The server answered, but not with what was asked for."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Api:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        program = shutil.which("kubectl")
        if not program:
            raise InputError("kubectl is not on PATH", "install it: snapshot reads through it")
        options = {"kubeconfig": kubeconfig, "context": context}
        self._command = [program, *(f"--{key}={value}" for key, value in options.items() if value)]
        self.context = self._current_context()

    def get(self, path: str) -> Object:
        result = self._run("get", "--raw", path, f"--request-timeout={_REQUEST_SECONDS}s")
        if refusal := _REFUSAL.search(result.stderr) if result.returncode else None:
            raise RefusedError(refusal[1] or "", refusal[2])
        if result.returncode:
            raise self._unreachable(_complaint(result.stderr))
        try:
            answer = json.loads(result.stdout)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise self._unreachable("the server's answer is not that of a Kubernetes API")
        return answer

    def items(self, path: str) -> list[Object]:
        """Every page of a list. A list that outlives the server's memory of it starts again."""
        for _ in range(_FRESH_STARTS):
            try:
                return self._pages(path)
            except RefusedError as refusal:
                if refusal.reason not in ("Expired", "Gone"):
                    raise
        return self._pages(path)

    def _pages(self, path: str) -> list[Object]:
        items: list[Object] = []
        query: dict[str, object] = {"limit": PAGE_SIZE}
        while True:
            page = self.get(f"{path}?{urlencode(query)}")
            items += page.get("items") or ()
            if not (token := page.get("metadata", {}).get("continue")):
                return items
            query["continue"] = token

    def _current_context(self) -> str:
        # With no usable context kubectl would quietly try localhost:8080.
        result = self._run("config", "view", "--minify", "--output=jsonpath={.current-context}")
        if result.returncode:
            cause = f"the kubeconfig names no cluster to read: {_complaint(result.stderr)}"
            fix = "use --kubeconfig, or --context with a name from `kubectl config get-contexts`"
            raise InputError(cause, fix)
        return result.stdout.strip()

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        seconds = _REQUEST_SECONDS + _SIGN_IN_SECONDS
        try:
            return subprocess.run(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or f"no answer in {seconds} seconds"
            raise InputError(
                f"kubectl failed: {cause}", "see that `kubectl version` works"
            ) from None

    def _unreachable(self, complaint: str) -> InputError:
        signed_out = re.search("logged in|credentials|Unauthorized|EOF$", complaint)
        fix = "sign in again" if signed_out else "check the server's address, and your network"
        cause = f"cannot read the cluster of context {self.context}: {complaint}"
        return InputError(cause, f"{fix}, until `kubectl version` works")


def _complaint(stderr: str) -> str:
    lines = [line.strip() for line in stderr.splitlines() if not _LOG_LINE.match(line)]
    return " ".join(line.removeprefix("error: ") for line in lines if line)[:600]
