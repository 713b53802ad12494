"""Node, which CDKTF runs on. Only synthesis needs it."""

import os
import re
import subprocess

from clusterfit.errors import InputError

_OLDEST = 20
_INSTALL = "install Node 22, the one version that the CDKTF CLI also runs on"


def require_node() -> None:
    """Refuses a missing or unsuitable Node, and quiets CDKTF's banners about a suitable one."""
    try:
        command = [os.environ.get("JSII_NODE", "node"), "--version"]
        printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    except OSError:
        raise InputError(
            "synthesis needs Node 22, and there is no Node on PATH", _INSTALL
        ) from None
    version = re.match(r"v(\d+)\.\S*", printed)
    if not version or int(version[1]) < _OLDEST:
        found = f"Node {version[0]}" if version else "a node that does not run"
        raise InputError(f"synthesis needs Node 22 (or {_OLDEST}), and found {found}", _INSTALL)
    for banner in ("DEPRECATED", "END_OF_LIFE", "UNTESTED"):
        os.environ.setdefault(f"JSII_SILENCE_WARNING_{banner}_NODE_VERSION", "1")
