"""The job files under a folder."""

import os
import re
from collections.abc import Iterator

_JOB_FILE = re.compile(
    r"\.(?:ya?ml|json|sbatch|slurm)(?:[-._](?:template|tmpl|tpl|envsubst|in))?$", re.IGNORECASE
)
_SKIPPED = frozenset({"node_modules", "__pycache__", "site-packages"})


def job_files(folder: str) -> Iterator[str]:
    """Manifests, templates and batch scripts at any depth, in order. Hidden ones are left out."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name not in _SKIPPED
        )
        for name in sorted(files):
            if _JOB_FILE.search(name) and not name.startswith("."):
                yield os.path.join(parent, name)  # noqa: PTH118 (keeps the path as it was typed)
