"""Writes sample shards: points, and the side of a plane that each lies on.

Usage: python THIS s3://BUCKET/PREFIX
"""

import sys

import numpy as np
from streaming import MDSWriter

SAMPLES = 4096
FEATURES = 32


def main(remote: str) -> None:
    points = np.random.default_rng(0).standard_normal((SAMPLES, FEATURES), dtype=np.float32)
    columns = {"point": f"ndarray:float32:{FEATURES}", "side": "int"}
    with MDSWriter(out=remote, columns=columns, size_limit="64kb") as writer:
        for point in points:
            writer.write({"point": point, "side": int(point.sum() > 0)})


if __name__ == "__main__":
    main(sys.argv[1])
