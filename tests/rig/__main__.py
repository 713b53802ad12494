"""`python -m tests.rig COMMAND...` runs one command under the guards of the tests."""

import subprocess
import sys

from tests.rig.guards import guarded

with guarded() as proxy:
    status = subprocess.call(sys.argv[1:])
    if hosts := proxy.take_unexpected():
        sys.exit(f"refused calls to: {', '.join(hosts)}")
sys.exit(status)
