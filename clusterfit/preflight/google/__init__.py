"""The questions for Google Cloud. Importing this needs the extra `google`."""

import os

# Off Google's own machines, the library would look for a metadata server for over ten seconds
# before it gave up on credentials. It reads these once, when it is imported.
os.environ.setdefault("GCE_METADATA_TIMEOUT", "1")
os.environ.setdefault("GCE_METADATA_DETECT_RETRIES", "1")

from clusterfit.preflight.google.questions import checks

__all__ = ["checks"]
