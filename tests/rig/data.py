"""`python tests/rig/data.py FOLDER` downloads the third-party files that data.tsv pins."""

import csv
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

GITHUB = "https://raw.githubusercontent.com"


def sources():
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t"))


def fetch(folder, server=GITHUB):
    """Adds the files that `folder` lacks: all of them, or none."""
    missing = [row for row in sources() if not (folder / row["file"]).exists()]
    if not missing:
        return
    with TemporaryDirectory(dir=folder.parent) as draft:
        for number, row in enumerate(missing):
            url = f"{server}/{row['repository']}/{row['revision']}/{row['path']}"
            with urlopen(url, timeout=30) as response:
                Path(draft, str(number)).write_bytes(response.read())
        for number, row in enumerate(missing):
            (folder / row["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(draft, str(number)).rename(folder / row["file"])


if __name__ == "__main__":
    try:
        fetch(Path(sys.argv[1]))
    except OSError as error:
        sys.exit(f"cannot download the test data: {error}")
